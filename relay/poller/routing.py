"""Turns events into Kafka records, whether they were polled or read from the binlog."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import orjson

from relay.core.errors import BadInput, BadRecord
from relay.core.kafka_names import is_legal_topic, is_reserved_topic
from relay.kafka.records import Headers, Run
from relay.outbox.names import AGGREGATE_TYPE_HEADER

DEFAULT_TEMPLATE = "outbox.event.{aggregate_type}"
_PLACEHOLDER = "{aggregate_type}"


class Events(NamedTuple):
    """Events as columns. Text is UTF-8, and an event without a topic or headers has empty bytes there."""

    event_ids: Sequence[bytes]
    aggregate_types: Sequence[bytes]
    aggregate_ids: Sequence[bytes]
    event_types: Sequence[bytes]
    topics: Sequence[bytes]
    headers: Sequence[bytes]
    payloads: Sequence[bytes | None]


class Unroutable(BadRecord):
    """The event at `index` has no topic that it may go to."""

    def __init__(self, topic: str, index: int) -> None:
        super().__init__(f"An event is addressed to {topic!r}, which is not a topic that events may go to.")
        self.index = index


class Router:
    def __init__(self, template: str = DEFAULT_TEMPLATE) -> None:
        sample = template.replace(_PLACEHOLDER, "a")
        if not is_legal_topic(sample) or is_reserved_topic(sample):
            raise BadInput(
                f"{template!r} cannot be a topic template. Use letters, digits, dots, dashes, underscores "
                f"and {_PLACEHOLDER}, and do not start with `relay.` or `__`."
            )
        self.template = template

    def topic(self, aggregate_type: bytes, own_topic: bytes) -> str:
        return own_topic.decode() or self.template.replace(_PLACEHOLDER, aggregate_type.decode())

    def aggregate_type(self, topic: str) -> str | None:
        """The type that the template sends to this topic. None if there is none, or if it sends all there."""
        first, *others = map(re.escape, self.template.split(_PLACEHOLDER))
        found = others and re.fullmatch(f"{first}(?P<type>.+){'(?P=type)'.join(others)}", topic)
        return found["type"] if found else None

    def runs(self, events: Events) -> list[Run]:
        """One run for each topic, in which the events keep their order."""
        types, topics = events.aggregate_types, events.topics
        if types and types.count(types[0]) == len(types) and topics.count(topics[0]) == len(topics):
            return [_run(self._checked_topic(events, 0), events)]
        by_topic: dict[str, list[int]] = defaultdict(list)
        by_address: dict[tuple[bytes, bytes], list[int]] = {}
        for index, address in enumerate(zip(types, topics, strict=True)):
            if (indexes := by_address.get(address)) is None:
                indexes = by_address[address] = by_topic[self._checked_topic(events, index)]
            indexes.append(index)
        return [
            _run(topic, Events._make([column[index] for index in indexes] for column in events))
            for topic, indexes in by_topic.items()
        ]

    def _checked_topic(self, events: Events, index: int) -> str:
        topic = self.topic(events.aggregate_types[index], events.topics[index])
        if not is_legal_topic(topic) or is_reserved_topic(topic):
            raise Unroutable(topic, index)
        return topic


_DEFAULT_ROUTER = Router()


def _run(topic: str, events: Events) -> Run:
    columns = [zip(repeat("id"), events.event_ids), zip(repeat("type"), events.event_types)]
    types = events.aggregate_types
    # Only an event whose topic does not show its type needs the header.
    shown = (_DEFAULT_ROUTER.aggregate_type(topic) or "").encode()
    shown_count = types.count(shown)
    if shown_count < len(types):
        columns.append(zip(repeat(AGGREGATE_TYPE_HEADER), types))
    ours: Iterable[Sequence[tuple[str, bytes]]] = zip(*columns, strict=True)
    if 0 < shown_count < len(types):
        ours = (each[:-1] if each[-1][1] == shown else each for each in ours)
    # Lazy, so that each list is freed before the next is made and the garbage collector stays asleep.
    headers: Iterable[Headers] = (
        map(_with_own_headers, ours, events.headers) if any(events.headers) else map(list, ours)
    )
    return Run(topic, events.aggregate_ids, events.payloads, headers)


def _with_own_headers(ours: Iterable[tuple[str, bytes]], stored: bytes) -> Headers:
    if not stored:
        return [*ours]
    own = orjson.loads(stored)
    # An application that passes on an earlier event's headers must not change this event's type.
    own.pop(AGGREGATE_TYPE_HEADER, None)
    return [*ours, *own.items()]
