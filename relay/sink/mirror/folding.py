"""Sorts a partition's records by their stamps, and leaves out those that a later one replaces."""

from collections.abc import Collection, Sequence

from confluent_kafka import Message

from relay.kafka.headers import by_headers
from relay.model.generation import HEADER, Stamp

# Records that follow each other, and their `cdc` header.
Stretch = tuple[bytes | None, Sequence[Message]]


def stretches(run: Sequence[Message]) -> list[Stretch]:
    found: list[tuple[bytes | None, list[Message]]] = []
    for headers, records in by_headers(run):
        header = dict(headers).get(HEADER)
        if not found or found[-1][0] != header:
            found.append((header, []))
        found[-1][1].extend(records)
    return [*found]


def last_of_each_key(records: Sequence[Message]) -> Collection[Message]:
    """Those without a key all stay, in their order."""
    last = dict(zip(map(Message.key, records), records, strict=True))
    if last.pop(None, None) is None:
        return last.values()
    return [*last.values(), *(record for record in records if record.key() is None)]


def folded(stamped: Sequence[tuple[Stamp, Sequence[Message]]]) -> list[tuple[Stamp, Collection[Message]]]:
    """Each generation is folded by itself, since each has a table of its own."""
    kept: list[tuple[Stamp, Collection[Message]]] = []
    replaced: dict[int, set[bytes | None]] = {}
    for stamp, records in reversed(stamped):
        last = last_of_each_key(records)
        if len(stamped) > 1:
            later = replaced.setdefault(stamp.generation, set())
            last = [record for record in last if record.key() not in later]
            later.update(filter(None, map(Message.key, last)))
        kept.append((stamp, last))
    return kept[::-1]
