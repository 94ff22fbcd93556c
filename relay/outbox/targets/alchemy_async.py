"""SQLAlchemy's async forms. A transaction cannot commit while an `enqueue` in it has not been awaited."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session

from relay.outbox.event import Row
from relay.outbox.refusals import NotAwaited, NoTransaction
from relay.outbox.targets import adapt
from relay.outbox.targets.alchemy import ConnectionTarget
from relay.outbox.targets.base import SqlTarget, Target, no_transaction

_unfinished_calls: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # by transaction
_guarded_connections: WeakSet[sa.Connection] = WeakSet()


class _AsyncTarget(Target):
    def __init__(self, target: AsyncSession | AsyncConnection, inner: Session | sa.Connection) -> None:
        self.target = target
        self.inner = inner

    def enqueue(self, rows: Sequence[Row], result: object) -> object:
        transaction = self.inner.get_transaction()
        if transaction is None:
            raise no_transaction(ConnectionTarget.how_to_begin)
        _unfinished_calls[transaction] = _unfinished_calls.get(transaction, 0) + 1

        def write(inner: Session | sa.Connection) -> object:
            try:
                if inner.get_transaction() is not transaction:
                    raise NoTransaction("The transaction ended before enqueue was awaited. Await it at once.")
                return adapt(inner).enqueue(rows, result)
            finally:
                _unfinished_calls[transaction] -= 1

        return self.target.run_sync(write)

    def run(self, work: Callable[[SqlTarget], object]) -> object:
        return self.target.run_sync(lambda inner: adapt(inner).run(work))


class AsyncSessionTarget(_AsyncTarget):
    def __init__(self, session: AsyncSession) -> None:
        super().__init__(session, session.sync_session)


class AsyncConnectionTarget(_AsyncTarget):
    def __init__(self, connection: AsyncConnection) -> None:
        inner = connection.sync_connection
        if inner is None:
            raise no_transaction(ConnectionTarget.how_to_begin)
        super().__init__(connection, inner)
        # Listen on the connection: a listener on the engine would slow down all the engine's statements.
        if inner not in _guarded_connections:
            _guarded_connections.add(inner)
            sa.event.listen(inner, "commit", _guard_connection)


def scoped_session_target(registry: async_scoped_session[Any]) -> AsyncSessionTarget:
    return AsyncSessionTarget(registry())


def _has_unfinished_call(inner: Session | sa.Connection) -> bool:
    transaction = inner.get_transaction()
    return transaction is not None and _unfinished_calls.get(transaction, 0) > 0


def _not_awaited() -> NotAwaited:
    return NotAwaited(
        "An enqueue in this transaction was not awaited, so nothing was committed. "
        "Write `await outbox.enqueue(...)`."
    )


@sa.event.listens_for(Session, "before_commit")
def _guard_session(session: Session) -> None:
    if _has_unfinished_call(session):
        raise _not_awaited()


def _guard_connection(connection: sa.Connection) -> None:
    if _has_unfinished_call(connection):
        # After a failed commit SQLAlchemy sends no ROLLBACK, and the next commit would keep the change.
        connection.connection.rollback()
        raise _not_awaited()
