"""SQLAlchemy's connections and sessions."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.horizontal_shard import ShardedSession
from sqlalchemy.orm import Session, scoped_session

from relay.outbox import names, table
from relay.outbox.event import Row
from relay.outbox.refusals import InvalidTarget
from relay.outbox.targets import flush_hooks
from relay.outbox.targets.base import SqlTarget, Target, no_transaction

# Passed to `get_bind`, so that a session that splits reads from writes picks the writer.
_OUTBOX_INSERT = table.outbox.insert()


class ConnectionTarget(SqlTarget):
    how_to_begin = "inside `with engine.begin():` or `with session.begin():`, and without AUTOCOMMIT"

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        dialect = connection.dialect
        if dialect.name not in ("mysql", "sqlite"):
            raise InvalidTarget(f"The target leads to {dialect.name}. Pass a connection to MySQL.")
        self.is_sqlite = dialect.name == "sqlite"
        self.is_mysqlclient = dialect.driver == "mysqldb"
        if dialect.paramstyle == "qmark":
            self.placeholder = "?"
        tenants = connection.get_execution_options().get("schema_translate_map")
        if tenants and (schema := tenants.get(None)):
            self.schema = schema
            self.table = f"{dialect.identifier_preparer.quote_identifier(schema)}.{names.OUTBOX}"

    def execute(self, sql: str, parameters: tuple[object, ...] = ()) -> None:
        self.connection.exec_driver_sql(sql, parameters)

    def query(self, sql: str, parameters: tuple[object, ...] = ()) -> Sequence[Sequence[Any]]:
        return self.connection.exec_driver_sql(sql, parameters).all()

    def in_transaction(self) -> bool:
        return self.connection.in_transaction() and self.driver_in_transaction(
            self.connection.connection.driver_connection
        )

    def cache(self) -> dict[object, Any]:
        cache: dict[object, Any] = self.connection.info.setdefault("relay.outbox", {})
        return cache


class SessionTarget(Target):
    def __init__(self, session: Session) -> None:
        self.session = session

    def enqueue(self, rows: Sequence[Row], result: object) -> object:
        if not self.session.in_transaction():
            raise no_transaction(ConnectionTarget.how_to_begin)
        target = self._connection()
        target.check(rows)
        # The aggregate's row lock must come before the event's id, or two writers' events could swap.
        flush_hooks.after_flushing(self.session, target.connection, lambda: target.insert(rows))
        return result

    def run(self, work: Callable[[SqlTarget], object]) -> object:
        return work(self._connection())

    def _connection(self) -> ConnectionTarget:
        try:
            return ConnectionTarget(self.session.connection(self._bind_arguments()))
        except sa.exc.UnboundExecutionError:
            raise InvalidTarget("The session is bound to no database. Create it with an engine.") from None

    def _bind_arguments(self) -> dict[str, Any]:
        session = self.session
        # `binds` is public from SQLAlchemy 2.1. No public call of 2.0 lists them: see `make test-lowest`.
        binds = getattr(session, "binds" if hasattr(session, "binds") else "_Session__binds")
        unlisted = _has_unlisted_binds(session)
        if not binds and not unlisted:
            return {"clause": _OUTBOX_INSERT}
        for key, bind in binds.items():
            if isinstance(key, sa.Table) and key.name == names.OUTBOX:
                return {"bind": bind}
        candidates = {*binds.values(), session.bind} - {None}
        if len(candidates) == 1 and not unlisted:
            return {"bind": candidates.pop()}
        raise InvalidTarget(
            "The session has several databases, and the event must go to its aggregate's. "
            "Add relay.outbox.table.outbox to the session's binds, or flush and pass "
            "session.connection(bind_arguments=...)."
        )


def _has_unlisted_binds(session: Session) -> bool:
    """Whether the session has databases that its `binds` do not show."""
    if (flask := sys.modules.get("flask_sqlalchemy.session")) and isinstance(session, flask.Session):
        return len(sys.modules["flask"].current_app.extensions["sqlalchemy"].engines) > 1
    return isinstance(session, ShardedSession)


def scoped_session_target(registry: scoped_session[Any]) -> SessionTarget:
    return SessionTarget(registry())
