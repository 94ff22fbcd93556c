"""The record in which a relay keeps its position."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import orjson
from confluent_kafka import Message

from relay.core.errors import Retry, Stop
from relay.core.kafka_names import position_topic
from relay.core.stored import Damaged, parse, validate, versioned
from relay.kafka.admin import COMPACTED_CONFIG, Admin
from relay.kafka.reader import offset_range, read_committed
from relay.kafka.records import Run
from relay.kafka.topic_admin import require_compacted
from relay.publish.source import Position

FORMAT_VERSION = 1
_KEY = b"position"
_FIRST_WINDOW = 16
# Each kind of source registers its decoder, so that a damaged position is noticed wherever it is read.
DECODERS_BY_KIND: dict[str, Callable[[Position], object]] = {}


@dataclass(frozen=True)
class Stored:
    kind: str
    exactly_once: bool
    # The source's settings, for commands that act in the relay's place.
    settings: dict[str, Any]
    position: Position

    def run(self, name: str) -> Run:
        value = orjson.dumps({"version": FORMAT_VERSION, **vars(self)})
        return Run(position_topic(name), [_KEY], [value], partitions=[0])

    @classmethod
    def decode(cls, value: bytes | None, topic: str) -> Self:
        stored = validate(cls, versioned(parse(value), FORMAT_VERSION, f"The position in {topic}"))
        if decoder := DECODERS_BY_KIND.get(stored.kind):
            decoder(stored.position)
        return stored


def ensure_position_topic(admin: Admin, name: str) -> None:
    topic = position_topic(name)
    if (found := admin.describe(topic)) is None:
        admin.ensure_all([topic], partitions=1, config=COMPACTED_CONFIG)
    elif len(found.partitions) > 1 and not offset_range(admin, topic, settled=False):
        # The lead could move whenever a relay joins. That is safe, so a topic with a position may stay.
        raise Stop(
            f"{topic} has {len(found.partitions)} partitions, and holds nothing yet. "
            f"Run {admin.cluster.command('topics delete', topic)}, and let the relay create it."
        )
    else:
        require_compacted(admin, topic)


def read_position(admin: Admin, name: str, kind: str | None, *, fenced: bool = False) -> Stored | None:
    """The latest committed position. It is final only once the caller has `fenced` every other writer."""
    topic = position_topic(name)
    if admin.describe(topic) is None:
        if fenced:
            # It was there a moment ago, and a broker's stale answer must not pass for a first start.
            raise Retry(f"{admin.cluster} does not list the topic {topic}.")
        return None
    # A fenced writer's last transaction may still be ending, and must be waited for.
    records = _newest_first(admin, topic, offset_range(admin, topic, settled=not fenced))
    if (last := next(records, None)) is None:
        return None
    try:
        stored = Stored.decode(last.value(), topic)
    except Damaged as damage:
        raise Stop(
            f"The last record in {topic} is not a relay's position: {damage}. "
            f"Keep other producers off that topic. {_repair(admin, topic, records)}"
        ) from None
    if kind not in (None, stored.kind):
        raise Stop(f"The name {name} belongs to a `relay {stored.kind}`. Choose another --name.")
    return stored


def _newest_first(admin: Admin, topic: str, offsets: range) -> Iterator[Message]:
    window = _FIRST_WINDOW
    while offsets:
        yield from reversed(list(read_committed(admin, topic, offsets[-window:])))
        offsets, window = offsets[:-window], window * 16


def _repair(admin: Admin, topic: str, earlier: Iterator[Message]) -> str:
    """How to restore the last valid record, which is the last that the relay committed."""
    for record in earlier:
        with suppress(Damaged):
            Stored.decode(record.value(), topic)
            read = admin.cluster.command_line(
                "consume", topic, partition=0, offset=record.offset(), count=1, json=True
            )
            write = admin.cluster.command_line("produce", topic, partition=0, json=True)
            return f"To put the last real position back, run `{read} | {write}`."
    return (
        f"It holds no earlier position. Run {admin.cluster.command('topics delete', topic)}, "
        "and start the relay, which then says how to go on without one."
    )
