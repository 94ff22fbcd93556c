"""Reads a topic for `relay consume`."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from confluent_kafka import Message

from relay.core.errors import BadInput, Retry
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.offsets import Offsets, Partitions, partitions_of
from relay.kafka.reader import LARGEST_BATCH, Reader
from relay.tools.fetch_size import fitting_fetch
from relay.tools.group_reader import GroupReader

log = logging.getLogger(__name__)

_WAIT = 0.1
_LOOK_INTERVAL = 5.0


@dataclass(frozen=True)
class ConsumeOptions:
    partition: int | None
    from_beginning: bool
    offset: int | None
    time: datetime | None
    group: str | None
    count: int | None
    idle_timeout: float | None
    drain: bool

    def __post_init__(self) -> None:
        if self.from_beginning + (self.offset is not None) + (self.time is not None) > 1:
            raise BadInput("--from-beginning, --offset and --time each say where to start. Give one of them.")
        if self.group is not None and self.partition is not None:
            raise BadInput(
                "A group shares out all partitions among its members. Leave out --partition or --group."
            )


def consume(
    admin: Admin,
    topic: str,
    options: ConsumeOptions,
    handle: Callable[[list[Message]], None],
    shutdown: Shutdown,
) -> bool:
    """A group's offsets pass only what `handle` has returned from. False if a signal kept it from its end."""
    partitions = partitions_of(admin, topic, options.partition)
    left = options.count
    idle_timeout = math.inf if options.idle_timeout is None else options.idle_timeout
    looked_at = time.monotonic()
    with _reader(partitions, options) as reader:
        while not (reader.done or left == 0 or shutdown.requested):
            if messages := reader.read(left or LARGEST_BATCH, _WAIT):
                handle(messages)
                left = None if left is None else left - len(messages)
            if isinstance(reader, GroupReader):
                reader.acknowledge()
            timed_out = not messages and reader.idle_seconds > idle_timeout
            if timed_out or time.monotonic() > looked_at + _LOOK_INTERVAL:
                caught_up = _has_caught_up(reader, partitions, options, waits_out_outage=not timed_out)
                looked_at = time.monotonic()
                if timed_out and caught_up:
                    break
        if isinstance(reader, GroupReader):
            reader.acknowledge(last=True)
        has_end = options.drain or options.count is not None
        return not (shutdown.requested and has_end) or reader.done or left == 0


def _has_caught_up(
    reader: Reader, partitions: Partitions, options: ConsumeOptions, *, waits_out_outage: bool
) -> bool:
    """Also notices new partitions, an outage and a deleted topic, about which the reader is silent."""
    try:
        partitions.admin.renew()
        now = partitions_of(partitions.admin, partitions.topic, options.partition)
        offsets, ends = reader.offsets[now.topic], now.end(settled=True)
        if options.group is None:
            reader.add(now.topic, dict.fromkeys(set(now.numbers) - offsets.keys(), 0))
        return all(offset >= ends.get(number, 0) for number, offset in offsets.items())
    except Retry as outage:
        if not waits_out_outage:
            raise
        log.warning("%s Waiting for it.", outage)
        return False


def _reader(partitions: Partitions, options: ConsumeOptions) -> Reader:
    starts = _starts(partitions, options)
    cluster, topic, end = partitions.admin.cluster, partitions.topic, partitions.end()
    ends = end if options.drain else None
    sampled = starts if options.group is None else partitions.first()
    settings = {"auto.offset.reset": "earliest", **fitting_fetch(cluster, topic, sampled, end)}
    if options.group is not None:
        forced = options.offset is not None or options.time is not None
        return GroupReader(partitions, options.group, starts, ends, settings, forced=forced)
    reader = Reader(cluster, settings)
    reader.add(topic, starts, ends)
    return reader


def _starts(partitions: Partitions, options: ConsumeOptions) -> Offsets:
    if options.offset is not None:
        return partitions.at_offset(options.offset)
    if options.time is not None:
        return partitions.at_time(options.time)
    return partitions.first() if options.from_beginning or options.drain else partitions.end(settled=True)
