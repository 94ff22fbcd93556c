"""A record's headers, which the client cannot read if a name is not UTF-8."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import methodcaller
from typing import cast

from confluent_kafka import Message

from relay.core.errors import BadRecord, Stop

HeaderList = list[tuple[str, bytes | None]]

_NOT_UTF8 = "The record has a header whose name is not UTF-8."
_ERRORS = (UnicodeDecodeError, SystemError)
# After an error the client keeps a broken list, and hands that to whoever asks next. This takes its place.
_UNREADABLE: HeaderList = [("relay.unreadable-headers", b"")]
# The client returns that list together with its error, which an optimised direct call overlooks.
_ask = methodcaller("headers")


def kept_headers(record: Message) -> HeaderList:
    """Never fails: unreadable headers become one that says so."""
    try:
        return cast(HeaderList, _ask(record) or [])
    except _ERRORS:
        record.set_headers(list(_UNREADABLE))
        return _UNREADABLE


def record_headers(record: Message) -> HeaderList:
    if (headers := kept_headers(record)) == _UNREADABLE:
        raise BadRecord(_NOT_UTF8)
    return headers


def headers_of(messages: Sequence[Message]) -> list[HeaderList | None]:
    try:
        return list(map(Message.headers, messages))  # type: ignore[arg-type]
    except _ERRORS:
        raise Stop(
            f"A record of {messages[0].topic()}, at or after offset {messages[0].offset()} of partition "
            f"{messages[0].partition()}, has a header whose name is not UTF-8. Choose a range without it."
        ) from None


def by_headers(records: Sequence[Message]) -> Iterator[tuple[HeaderList, Sequence[Message]]]:
    """Groups neighbours that have equal headers. Only C code runs for each record."""
    found: list[object] = []
    try:
        found.extend(map(Message.headers, records))
    except _ERRORS:
        records[len(found)].set_headers(list(_UNREADABLE))
        raise BadRecord(_NOT_UTF8) from None
    start = 0
    for _, equal in groupby(found):
        end = start + len(list(equal))
        yield record_headers(records[start]), records[start:end]
        start = end
