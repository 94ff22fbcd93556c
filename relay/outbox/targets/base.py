"""How rows are checked against the database and inserted, whatever the library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from relay.core.advice import command
from relay.outbox import names
from relay.outbox.event import Row
from relay.outbox.limits import Limits, limits_query
from relay.outbox.refusals import InvalidEvent, InvalidTarget, NoTransaction

_COLUMNS = "event_id, aggregate_type, aggregate_id, event_type, payload, headers, topic"

_HEX_TEXT = "CONVERT(UNHEX(?) USING utf8mb4)"

_STATEMENT_BYTES = 1024 * 1024
_STATEMENT_ROWS = 1000
_SQL_BYTES_PER_ROW = 400  # quotes, commas, and the statement's own words

_NO_SUCH_TABLE = 1146
_NO_SUCH_SAVEPOINT = 1305
_CHECK_VIOLATED = 3819


class Target(ABC):
    """The caller's session or connection. Async targets return their results as coroutines."""

    @abstractmethod
    def enqueue(self, rows: Sequence[Row], result: object) -> object:
        """Insert `rows` in the open transaction, and return `result`. It never commits.

        Raises NoTransaction, InvalidTarget or InvalidEvent. The driver's errors pass through unchanged.
        """

    @abstractmethod
    def run(self, work: Callable[["SqlTarget"], object]) -> object:
        """Call `work` with the connection behind this target."""


class SqlTarget(Target):
    """A target that is one connection."""

    is_sqlite = False
    is_mysqlclient = False
    placeholder = "%s"
    schema: str | None = None
    table = names.OUTBOX
    how_to_begin: str

    @abstractmethod
    def execute(self, sql: str, parameters: tuple[object, ...] = ()) -> None: ...

    @abstractmethod
    def query(self, sql: str, parameters: tuple[object, ...] = ()) -> Sequence[Sequence[Any]]: ...

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def cache(self) -> dict[object, Any]:
        """Facts about the database, such as its size limits, kept for as long as the connection lasts."""

    def run(self, work: Callable[["SqlTarget"], object]) -> object:
        return work(self)

    def enqueue(self, rows: Sequence[Row], result: object) -> object:
        self.check(rows)
        self.insert(rows)
        return result

    def check(self, rows: Sequence[Row]) -> None:
        if not self.in_transaction():
            raise no_transaction(self.how_to_begin)
        for row in rows:
            # Small events fit under every limit, and cost no query.
            if row.size > names.LOWEST_MAX_EVENT_BYTES and _why_too_large(row, self._limits()):
                self._refuse_if_too_large([row])

    def insert(self, rows: Sequence[Row]) -> None:
        for batch in (rows,) if len(rows) == 1 else self._batches(rows):
            parameters: list[object] = []
            values = ", ".join([self._bind(row, parameters) for row in batch])
            sql = f"INSERT INTO {self.table} ({_COLUMNS}) VALUES {values.replace('?', self.placeholder)}"
            try:
                self.execute(sql, tuple(parameters))
            except Exception as error:
                self._raise_if_recognised(error, batch)
                raise

    def driver_in_transaction(self, driver_connection: Any) -> bool:
        """Whether the next statement would be part of a transaction, and not commit by itself."""
        if self.is_sqlite:
            autocommit = getattr(driver_connection, "autocommit", None) is True
            begins_itself = driver_connection.isolation_level is not None and not autocommit
            return bool(begins_itself or driver_connection.in_transaction)
        if hasattr(driver_connection, "get_autocommit") and not driver_connection.get_autocommit():
            return True
        # Ask the server whether a BEGIN is still open: the driver's flag is stale after a deadlock.
        self.execute("SAVEPOINT relay_probe")
        try:
            self.execute("RELEASE SAVEPOINT relay_probe")
        except Exception as error:
            if _driver_error_code(error) == _NO_SUCH_SAVEPOINT:
                return False
            raise
        return True

    def _bind(self, row: Row, parameters: list[object]) -> str:
        """Add the row's values to `parameters`, and return their placeholders."""
        if self.is_sqlite:
            parameters += row[:-1]
            return "(?, ?, ?, ?, ?, ?, ?)"
        event_id, aggregate_type, key, event_type, payload, headers, topic, _ = row
        text_mark = payload_mark = "?"
        if not (key.isascii() and event_type.isascii() and (headers is None or headers.isascii())):
            # The connection's character set may lack these characters: mysqlclient's default does.
            key, event_type = key.encode().hex(), event_type.encode().hex()
            headers = headers and headers.encode().hex()
            text_mark = _HEX_TEXT
        value: str | bytes | None = payload
        # Some drivers corrupt bound bytes, so the payload is sent as hex digits.
        # mysqlclient escapes in C, which makes it faster to send an ASCII payload as it is.
        if payload is not None and not (self.is_mysqlclient and payload.isascii()):
            value, payload_mark = payload.hex(), "UNHEX(?)"
        parameters += (event_id, aggregate_type, key, event_type, value, headers, topic)
        return f"(?, ?, {text_mark}, {text_mark}, {payload_mark}, {text_mark}, ?)"

    def _batches(self, rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
        start = used = 0
        room = min(_STATEMENT_BYTES, self._limits().packet_bytes) if rows else 0
        for index, row in enumerate(rows):
            needed = _statement_bytes(row)
            if index > start and (used + needed > room or index - start == _STATEMENT_ROWS):
                yield rows[start:index]
                start, used = index, 0
            used += needed
        if rows:
            yield rows[start:]

    def _limits(self) -> Limits:
        if self.is_sqlite:
            return Limits(names.DEFAULT_MAX_EVENT_BYTES, 4 * names.DEFAULT_MAX_EVENT_BYTES)
        cache, key = self.cache(), ("limits", self.schema)
        if key not in cache:
            sql = limits_query(f"COALESCE({self.placeholder}, DATABASE())")
            cache[key] = Limits.from_row(self.query(sql, (self.schema,))[0])
        limits: Limits = cache[key]
        return limits

    def _refuse_if_too_large(self, rows: Sequence[Row]) -> None:
        self.cache().clear()  # `relay migrate` may have changed the limit.
        for row in rows:
            if reason := _why_too_large(row, self._limits()):
                raise InvalidEvent(
                    f"The {row.event_type} event of {row.aggregate_type} {row.aggregate_id!r} "
                    f"has {row.size:,} bytes, {reason}"
                ) from None

    def _raise_if_recognised(self, error: Exception, rows: Sequence[Row]) -> None:
        code = _driver_error_code(error)
        if code == _CHECK_VIOLATED:
            self._refuse_if_too_large(rows)
        elif code == _NO_SUCH_TABLE:
            raise InvalidTarget(
                f"This database has no outbox. Give its URL to {command('migrate')}."
            ) from None
        elif code == f"no such table: {self.table}":
            raise InvalidTarget("This database has no outbox. Call relay.testing.create_tables().") from None


def no_transaction(how_to_begin: str) -> NoTransaction:
    return NoTransaction(
        "No transaction is open, so the event would not commit together with your change. "
        f"Make the change and call enqueue {how_to_begin}."
    )


def _statement_bytes(row: Row) -> int:
    return 2 * row.size + _SQL_BYTES_PER_ROW  # Hex digits and escapes take two bytes for one.


def _why_too_large(row: Row, limits: Limits) -> str | None:
    if limits.event_bytes is not None and row.size > limits.event_bytes:
        return (
            f"and the outbox takes at most {limits.event_bytes:,}. Send a reference to the data, "
            f"or raise the limit with {command('migrate', max_event_bytes=row.size)}."
        )
    if _statement_bytes(row) > limits.packet_bytes:
        # The server would close the connection, and the transaction with it.
        return (
            f"too many for MySQL's max_allowed_packet of {limits.packet_bytes:,}. "
            f"Raise that to {_statement_bytes(row):,} or more."
        )
    return None


def _driver_error_code(error: Exception) -> object:
    """MySQL's error number or SQLite's message, also from inside SQLAlchemy's wrapper."""
    arguments = (getattr(error, "orig", None) or error).args
    return arguments[0] if arguments else None
