"""Inserts events after a session's changes, also when `enqueue` is called from one of its flush hooks.

Such an insert is held until `after_flush`. That event never comes if a `before_flush` hook raises, which
must discard the insert, or if the hooks leave nothing to flush, which must keep it. SQLAlchemy reports
neither. Where a commit or `enqueue` ran the flush, we see it succeed. Elsewhere we refuse to guess.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import cache

import sqlalchemy as sa
from sqlalchemy.orm import Session, SessionTransaction

from relay.outbox.refusals import InvalidTarget

# Keys in `Session.info`.
_FLUSH = "relay.outbox.flush"
_WATCHED_CONNECTION = "relay.outbox.connection"


class _Flush:
    def __init__(self, transaction: SessionTransaction | None) -> None:
        self.transaction = transaction
        self.caller = _caller()
        self.changes_are_written = False
        self.held: list[Callable[[], None]] = []


@cache
def listen() -> None:
    """Call at start-up. A listener that is added during a flush, in any thread, can break that flush."""
    sa.event.listen(Session, "before_flush", _before_flush, insert=True)
    sa.event.listen(Session, "after_flush", _after_flush, insert=True)
    sa.event.listen(Session, "before_commit", _before_commit)
    sa.event.listen(Session, "after_commit", _after_commit, insert=True)
    sa.event.listen(Session, "after_transaction_end", _after_transaction_end)


def after_flushing(session: Session, connection: sa.Connection, insert: Callable[[], None]) -> None:
    flush: _Flush | None = session.info.get(_FLUSH)
    try:
        session.flush()
    except sa.exc.InvalidRequestError as error:
        if "already flushing" not in str(error) or session.info.get(_FLUSH) is not flush:
            raise
    else:
        _refuse_if_held(flush)
        _insert_held(session)
        insert()
        return

    if flush is None or flush.transaction is None:
        raise InvalidTarget(
            "enqueue was called during a flush whose start it did not see. Call outbox.enable_flush_hooks() "
            "once at start-up, and register your before_flush hooks without insert=True."
        )
    if flush.caller != _caller():
        raise InvalidTarget(
            "Another thread or task is flushing this session. "
            "Give each its own session, and await one call at a time."
        )
    if flush.changes_are_written:
        insert()
    else:
        flush.held.append(insert)
        _insert_held_at_commit(session, connection)


def _before_flush(session: Session, *_: object) -> None:
    _refuse_if_held(session.info.get(_FLUSH))
    session.info[_FLUSH] = _Flush(_innermost_transaction(session))


def _after_flush(session: Session, _: object) -> None:
    if flush := session.info.get(_FLUSH):
        flush.changes_are_written = True
        _insert_held(session)


def _before_commit(session: Session) -> None:
    # A hook may commit a savepoint of its own while inserts are held.
    if (flush := session.info.get(_FLUSH)) and flush.transaction is _innermost_transaction(session):
        _refuse_if_held(flush)


def _after_commit(session: Session) -> None:
    # Inserts are still held only if no COMMIT was sent: this was a savepoint, or joined an outer transaction.
    if (flush := session.info.get(_FLUSH)) and flush.transaction is _innermost_transaction(session):
        _insert_held(session)


def _after_transaction_end(session: Session, transaction: SessionTransaction) -> None:
    if flush := session.info.get(_FLUSH):
        succeeded = flush.changes_are_written and not transaction.nested
        if succeeded or not (flush.transaction and flush.transaction.is_active):
            del session.info[_FLUSH]


def _insert_held_at_commit(session: Session, connection: sa.Connection) -> None:
    """A commit flushes after `before_commit`, so only the connection has an event that is late enough."""

    def insert_held(connection: sa.Connection, *_: object) -> None:
        try:
            if session.is_active and not session.twophase:  # The connection commits without the session.
                _refuse_if_held(session.info.get(_FLUSH))
            _insert_held(session)
        except BaseException:
            connection.invalidate()  # SQLAlchemy sends no ROLLBACK after a failed commit.
            raise

    if session.info.get(_WATCHED_CONNECTION) is not connection:
        session.info[_WATCHED_CONNECTION] = connection
        sa.event.listen(connection, "prepare_twophase" if session.twophase else "commit", insert_held)


def _insert_held(session: Session) -> None:
    if (flush := session.info.get(_FLUSH)) and flush.held:
        for insert in flush.held:
            insert()
        flush.held.clear()


def _refuse_if_held(flush: _Flush | None) -> None:
    if flush and flush.held:
        raise InvalidTarget(
            "A hook enqueued an event in a flush that then failed or had nothing to write. Roll back. "
            "To go on after such a flush, enqueue in after_flush instead of before_flush, "
            "or pass session.connection() for an event that needs no change."
        )


def _innermost_transaction(session: Session) -> SessionTransaction | None:
    return session.get_nested_transaction() or session.get_transaction()


def _caller() -> object:
    try:
        return asyncio.current_task() or threading.get_ident()
    except RuntimeError:  # This thread runs no event loop.
        return threading.get_ident()
