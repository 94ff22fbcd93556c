"""`enqueue` and `enqueue_many`."""

from __future__ import annotations

from collections.abc import Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload
from uuid import UUID

from relay.outbox.event import Event, Identifier, Name, Row, to_row
from relay.outbox.refusals import InvalidEvent
from relay.outbox.targets import adapt

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session

    AsyncTarget = AsyncSession | AsyncConnection | async_scoped_session[Any]


@overload
def enqueue(  # type: ignore[overload-overlap]
    target: AsyncTarget,
    aggregate_type: Name,
    aggregate_id: Identifier,
    event_type: Name,
    payload: object,
    *,
    headers: Mapping[str, str] | None = None,
    topic: Name | None = None,
    event_id: str | UUID | None = None,
) -> Coroutine[Any, Any, str]: ...
@overload
def enqueue(
    target: object,
    aggregate_type: Name,
    aggregate_id: Identifier,
    event_type: Name,
    payload: object,
    *,
    headers: Mapping[str, str] | None = None,
    topic: Name | None = None,
    event_id: str | UUID | None = None,
) -> str: ...
def enqueue(
    target: object,
    aggregate_type: Name,
    aggregate_id: Identifier,
    event_type: Name,
    payload: object,
    *,
    headers: Mapping[str, str] | None = None,
    topic: Name | None = None,
    event_id: str | UUID | None = None,
) -> object:
    """Store an event in `target`'s open transaction, and return the event's id.

    The event is published if, and only if, that transaction commits. Events of one aggregate keep
    their order when each writer changes or locks the aggregate first.

    `target` is a SQLAlchemy session or connection, a Django connection, or a PyMySQL, mysqlclient or
    sqlite3 connection. With an async target, await the call.

    A `payload` of bytes or str is stored as it is, None is a tombstone, and anything else becomes JSON.
    """
    row = to_row(aggregate_type, aggregate_id, event_type, payload, headers, topic, event_id)
    return adapt(target).enqueue([row], row.event_id)


@overload
def enqueue_many(  # type: ignore[overload-overlap]
    target: AsyncTarget, events: Iterable[Event]
) -> Coroutine[Any, Any, list[str]]: ...
@overload
def enqueue_many(target: object, events: Iterable[Event]) -> list[str]: ...
def enqueue_many(target: object, events: Iterable[Event]) -> object:
    """Store events in their order, with few statements, and return their ids.

    Every event is checked before the first is written.
    """
    rows = [_row_of_event(index, event) for index, event in enumerate(events)]
    return adapt(target).enqueue(rows, [row.event_id for row in rows])


def _row_of_event(index: int, event: Event) -> Row:
    if not isinstance(event, Event):
        raise InvalidEvent(f"events[{index}] is of type {type(event).__name__}. Pass an outbox.Event.")
    try:
        return to_row(
            event.aggregate_type,
            event.aggregate_id,
            event.event_type,
            event.payload,
            event.headers,
            event.topic,
            event.event_id,
        )
    except InvalidEvent as refusal:
        raise InvalidEvent(f"events[{index}]: {refusal}") from None
