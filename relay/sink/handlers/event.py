"""A record, as a handler sees it."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from relay.core.errors import BadRecord
from relay.outbox.names import AGGREGATE_TYPE_HEADER

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def default_aggregate_type(topic: str) -> str:
    return topic.removeprefix("outbox.event.")


class Event(NamedTuple):
    """If the record lacks a part or has a malformed one, only reading that part raises BadRecord."""

    topic: str
    key: bytes | None
    payload: bytes | None
    headers: Mapping[str, bytes | None]
    partition: int = 0
    offset: int = 0
    timestamp_ms: int = 0
    # The aggregate type that a relay's topic template sends to this topic.
    type_of_topic: str | None = None

    @property
    def id(self) -> str:
        return _text(self.headers.get("id"), "`id` header")

    @property
    def type(self) -> str:
        return _text(self.headers.get("type"), "`type` header")

    @property
    def aggregate_id(self) -> str:
        return _text(self.key, "key")

    @property
    def aggregate_type(self) -> str:
        if (named := self.headers.get(AGGREGATE_TYPE_HEADER)) is not None:
            return _text(named, f"`{AGGREGATE_TYPE_HEADER}` header")
        return self.type_of_topic or default_aggregate_type(self.topic)

    @property
    def time(self) -> datetime:
        return _EPOCH + timedelta(milliseconds=self.timestamp_ms)

    def json(self) -> Any:
        """The payload, with fractions as Decimal so that no digit is lost."""
        try:
            return json.loads(_text(self.payload, "payload"), parse_float=Decimal)
        except (ValueError, RecursionError) as error:
            raise BadRecord(f"The payload is not JSON: {error}.") from None

    def span(self) -> AbstractContextManager[object]:
        """Within it, what the handler traces or enqueues belongs to this event's trace."""
        from relay.telemetry.tracing import handling

        return handling(self.topic, self.partition, self.offset)


def _text(value: bytes | None, what: str) -> str:
    if value is None:
        raise BadRecord(f"The record has no {what}.")
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise BadRecord(f"The record's {what} is not UTF-8.") from None
