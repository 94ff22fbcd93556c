"""Hands each batch to the user's function, with the open transaction."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import pymysql
import sqlalchemy as sa

from relay.core import advice
from relay.core.errors import BadInput, BadRecord, RelayError, Retry, Stop
from relay.core.imports import load_function
from relay.core.redact import may_quote_record
from relay.kafka.headers import record_headers
from relay.mysql.errors import Refused, translate
from relay.mysql.session import Session
from relay.sink.applier import Applier, Runs, Write
from relay.sink.errors import Unexplained, blame
from relay.sink.handlers.aggregate_types import AggregateTypes
from relay.sink.handlers.event import Event
from relay.sink.target import TargetConnection

_NO_SUCH_SAVEPOINT = 1305
# The mirror's mode lets zero dates and the like through, which a handler's author would not expect.
_MYSQL_DEFAULT_MODE = (
    "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,"
    "ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION"
)


@dataclass(frozen=True)
class Handler:
    name: str
    function: Callable[[list[Event], sa.Connection], object]
    # Whether an exception that is neither a Retry nor a BadRecord makes a dead letter, or stops the sink.
    errors_are_bad_records: bool = False

    @classmethod
    def load(cls, name: str, errors_are_bad_records: bool = False) -> Self:
        function = load_function(name, "--handler")
        try:
            inspect.signature(function).bind([], None)
        except (TypeError, ValueError):
            raise BadInput(
                f"--handler {name} has other parameters. Give it two: events, connection."
            ) from None
        return cls(name, function, errors_are_bad_records)


class _Borrowed:
    """The sink's connection, without the calls that would end its transaction."""

    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self._connection = connection
        self.was_misused = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def commit(self) -> None:
        self.was_misused = True

    rollback = begin = close = commit


class HandlerApplier(Applier):
    def __init__(self, target: TargetConnection, handler: Handler, types: AggregateTypes) -> None:
        self.description = f"handler {handler.name}"
        self._target = target
        self._handler = handler
        self._types = types
        self._lent: tuple[Session, _Borrowed, sa.Connection] | None = None

    def prepare(self, runs: Runs) -> Write:
        events = [
            Event(
                topic,
                r.key(),
                r.value(),
                dict(record_headers(r)),
                partition,
                r.offset() or 0,
                r.timestamp()[1],
                kind,
            )
            for (topic, partition), run in runs.items()
            for kind in [self._types.of(topic)]
            for r in run
        ]
        return lambda: self._handle(events)

    def _handle(self, events: list[Event]) -> None:
        session, borrowed, connection = self._lend()
        session.execute("SAVEPOINT relay_handler")
        try:
            result = self._handler.function(events, connection)
        except (Exception, SystemExit) as error:
            failure = self._classify(error)
            may_quote_record(str(failure))
            # A deadlock takes the savepoint with it, which is not the handler's doing.
            if not isinstance(failure, Retry):
                self._require_transaction(session)
            if not connection.in_transaction() or connection.in_nested_transaction():
                self._lent = None
            raise failure from None
        if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
            getattr(result, "close", lambda: None)()
            raise Stop(f"The handler {self._handler.name} is async or yields. Make it a plain function.")
        if borrowed.was_misused:
            self._refuse_ending()
        self._require_transaction(session)

    def _lend(self) -> tuple[Session, _Borrowed, sa.Connection]:
        session = self._target.session
        if self._lent is None or self._lent[0] is not session:
            session.execute("SET sql_mode = %s", [_MYSQL_DEFAULT_MODE])
            borrowed = _Borrowed(session.connection)
            engine = sa.create_engine("mysql+pymysql://", creator=lambda: borrowed, poolclass=sa.StaticPool)
            try:
                connection = engine.connect()
            except (sa.exc.DBAPIError, pymysql.Error) as error:
                raise self._from_mysql(error, session.place) or error from None
            connection.begin()
            self._lent = session, borrowed, connection
        self._lent[1].was_misused = False
        return self._lent

    def _require_transaction(self, session: Session) -> None:
        try:
            session.execute("RELEASE SAVEPOINT relay_handler")
        except Refused as error:
            if error.code != _NO_SUCH_SAVEPOINT:
                raise
            self._refuse_ending()

    def _refuse_ending(self) -> NoReturn:
        raise Stop(
            f"The handler {self._handler.name} ended the sink's transaction. It must not commit, roll back, "
            "run DDL or swallow a deadlock; the sink commits its writes together with the offsets."
        )

    def _classify(self, error: BaseException) -> RelayError:
        if isinstance(error, RelayError):
            return error
        # Cleaning up can hide a transient error: after a deadlock, ROLLBACK TO fails as well.
        for each in _with_contexts(error):
            if isinstance(earlier := self._from_mysql(each), Retry):
                return earlier
        if refusal := self._from_mysql(error):
            return blame(refusal)
        # SQLAlchemy's own text would quote the statement's values.
        cause = (error.orig or error) if isinstance(error, sa.exc.StatementError) else error
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if "site-packages" not in each.filename), frames[-1])
        text = (
            f"The handler {self._handler.name} raised {type(cause).__name__}: {str(cause).rstrip('.')} "
            f"({frame.filename}, line {frame.lineno})."
        )
        if isinstance(cause, ConnectionError | TimeoutError | pymysql.InterfaceError):
            return Retry(text)
        if self._handler.errors_are_bad_records:
            return BadRecord(text)
        return Unexplained(
            f"{text} Fix it, have it raise relay.sink.BadRecord or Retry, "
            f"or make dead letters of such events with {advice.again(on_handler_error='dead-letter')}."
        )

    def _from_mysql(self, error: BaseException, place: str = "") -> RelayError | None:
        cause = error.orig if isinstance(error, sa.exc.DBAPIError) else error
        if isinstance(cause, pymysql.Error) and cause.args and isinstance(cause.args[0], int):
            return translate(cause, place or f"The handler {self._handler.name}")
        return None


def _with_contexts(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__
