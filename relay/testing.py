"""Assertions on an application's events, without Kafka.

They read the outbox itself, so an event that was rolled back is not there.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import sqlalchemy as sa

from relay.outbox import InvalidTarget, table
from relay.outbox.event import Identifier, Name, aggregate_id_text, text_of
from relay.outbox.payloads import serialise
from relay.outbox.targets import adapt
from relay.outbox.targets.base import SqlTarget

if TYPE_CHECKING:
    from relay.outbox.api import AsyncTarget

_ANY_PAYLOAD: Any = object()
_EVENTS_SHOWN = 20


@dataclass(frozen=True)
class StoredEvent:
    event_id: str
    aggregate_type: str
    aggregate_id: str
    event_type: str
    payload: bytes | None
    headers: dict[str, str]
    topic: str | None  # None unless the caller chose one

    def json(self) -> Any:
        return None if self.payload is None else json.loads(self.payload)


@overload
def events(target: AsyncTarget) -> Coroutine[Any, Any, list[StoredEvent]]: ...  # type: ignore[overload-overlap]
@overload
def events(target: object) -> list[StoredEvent]: ...
def events(target: object) -> object:
    """The events that `target` can see, oldest first. An `Engine` sees only those that have committed."""
    return _run(target, _read)


def clear(target: object) -> Any:
    """Delete every event, in `target`'s transaction. For test databases only."""
    return _run(target, lambda connection: connection.execute(f"DELETE FROM {connection.table}"))


def create_tables(target: object) -> Any:
    """Create the outbox's tables where they are missing, in SQLite or MySQL."""

    def create(connection: SqlTarget) -> None:
        for statement in table.create_statements("sqlite" if connection.is_sqlite else "mysql"):
            connection.execute(statement)

    return _run(target, create)


def memory_outbox() -> sqlite3.Connection:
    """A target for tests that have no database. It can commit and roll back."""
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    create_tables(connection)
    return connection


def assert_enqueued(
    target: object,
    event_type: Name | None = None,
    *,
    aggregate_type: Name | None = None,
    aggregate_id: Identifier | None = None,
    payload: object = _ANY_PAYLOAD,
    headers: Mapping[str, str] | None = None,
    topic: Name | None = None,
    times: int = 1,
) -> list[StoredEvent]:
    """Require exactly `times` events that match every given argument, and return them.

    `target` may also be a list from `events`. An event may have more headers than `headers`.
    """
    __tracebackhide__ = True
    given = {"event_type": event_type, "aggregate_type": aggregate_type, "topic": topic}
    fields = {field: text_of(field, value) for field, value in given.items() if value is not None}
    if aggregate_id is not None:
        fields["aggregate_id"] = aggregate_id_text(aggregate_id)
    stored = _stored_events(target)
    matches = [
        event
        for event in stored
        if all(getattr(event, field) == value for field, value in fields.items())
        and (headers or {}).items() <= event.headers.items()
        and (payload is _ANY_PAYLOAD or _same_payload(event, payload))
    ]
    if len(matches) != times:
        wanted: dict[str, object] = {**fields, **({"headers": headers} if headers else {})}
        if payload is not _ANY_PAYLOAD:
            wanted["payload"] = serialise(payload)
        listing = "".join(f"\n  {event!r:.500}" for event in stored[-_EVENTS_SHOWN:])
        raise AssertionError(
            f"Expected {times} and found {len(matches)} matching {wanted}. "
            f"The outbox holds {len(stored)}:{listing}"
        )
    return matches


def assert_not_enqueued(target: object, event_type: Name | None = None, **criteria: Any) -> None:
    """Require that no event matches. With no criteria, that the outbox is empty."""
    __tracebackhide__ = True
    assert_enqueued(target, event_type, times=0, **criteria)


def _run(target: object, work: Callable[[SqlTarget], object]) -> object:
    if isinstance(target, sa.Engine):
        with target.begin() as connection:
            return adapt(connection).run(work)
    return adapt(target).run(work)


def _read(connection: SqlTarget) -> list[StoredEvent]:
    # Text is read as hex digits, because the connection's character set may lack some of its characters.
    rows = connection.query(
        "SELECT event_id, aggregate_type, HEX(aggregate_id), HEX(event_type), payload, HEX(headers), topic"
        f" FROM {connection.table} ORDER BY id"
    )
    return [
        StoredEvent(
            event_id,
            kind,
            _from_hex(key),
            _from_hex(name),
            payload,
            json.loads(_from_hex(headers) or "{}"),
            topic,
        )
        for event_id, kind, key, name, payload, headers, topic in rows
    ]


def _from_hex(digits: str | None) -> str:
    return bytes.fromhex(digits or "").decode()


def _stored_events(target: object) -> list[StoredEvent]:
    if isinstance(target, list):
        return target
    stored: Any = events(target)
    if isinstance(stored, Coroutine):
        # An assertion that had to be awaited would pass whenever the await was forgotten.
        stored.close()
        raise InvalidTarget(
            "An assertion cannot take an async target. Pass it `await relay.testing.events(target)`."
        )
    return list(stored)


def _same_payload(event: StoredEvent, expected: object) -> bool:
    encoded = serialise(expected)
    if encoded is None or event.payload is None or isinstance(expected, (str, bytes, bytearray, memoryview)):
        return encoded == event.payload
    try:
        return _canonical(encoded) == _canonical(event.payload)
    except ValueError:
        return False


def _canonical(payload: bytes) -> str:
    # Compared as text, because in Python True equals 1.
    return json.dumps(json.loads(payload), sort_keys=True)
