"""SQLAlchemy's connections and sessions."""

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

# Shown to a session's `get_bind`, so that one which splits reads from writes picks the writer.
_A_WRITE = table.outbox.insert()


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

    def memo(self) -> dict[object, Any]:
        memo: dict[object, Any] = self.connection.info.setdefault("relay.outbox", {})
        return memo


class SessionTarget(Target):
    def __init__(self, session: Session) -> None:
        self.session = session

    def enqueue(self, rows: Sequence[Row], result: object) -> object:
        if not self.session.in_transaction():
            raise no_transaction(ConnectionTarget.how_to_begin)
        connection = self._connection()
        connection.check(rows)
        # The aggregate's row lock must come before the event's id, or two writers' events could swap.
        flush_hooks.after_flushing(self.session, lambda: connection.insert(rows))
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
        # SQLAlchemy 2.0 keeps them private.
        binds = getattr(session, "binds", None) or getattr(session, "_Session__binds", None)
        routed = _routes_to_several(session)
        if not binds and not routed:
            return {"clause": _A_WRITE}
        binds = binds or {}
        for key, bind in binds.items():
            if isinstance(key, sa.Table) and key.name == names.OUTBOX:
                return {"bind": bind}
        candidates = {*binds.values(), session.bind} - {None}
        if len(candidates) == 1 and not routed:
            return {"bind": candidates.pop()}
        raise InvalidTarget(
            "The session has several databases, and the event must go to its aggregate's. "
            "Add relay.outbox.table.outbox to the session's binds, or flush and pass "
            "session.connection(bind_arguments=...)."
        )


def _routes_to_several(session: Session) -> bool:
    """Whether the session has databases that its `binds` do not show."""
    flask_engines = getattr(getattr(session, "_db", None), "engines", ())
    return isinstance(session, ShardedSession) or len(flask_engines) > 1


def scoped_session_target(registry: scoped_session[Any]) -> SessionTarget:
    return SessionTarget(registry())
