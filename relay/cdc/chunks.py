"""Reads one chunk of one table, as the table is now."""

from dataclasses import dataclass, field
from typing import Any

import pymysql
from pymysql.constants import ER

from relay.binlog.capture import TableName
from relay.cdc.settings import Settings
from relay.errors import Stop
from relay.mysql.catalog import read_schema
from relay.mysql.errors import translate
from relay.mysql.scan import Chunk, TableScan
from relay.mysql.session import Session, quote
from relay.records.schema import Column, TableSchema
from relay.records.sql import SESSION_SETTINGS

_ER_QUERY_TIMEOUT = 3024
_BUSY = {ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.TABLE_DEF_CHANGED, _ER_QUERY_TIMEOUT}
_MISSING = {ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR}
_DENIED = {ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR}
# The stream waits while this waits for a table that someone has locked.
_LOCK_WAIT_MS = 200


class Busy(Exception):
    """The table is locked or being altered."""


class Denied(Stop):
    pass


@dataclass
class Reading:
    """It holds for the stream only once the stream has come this far without meeting DDL on the table."""

    name: TableName
    # None if there is no such table.
    schema: TableSchema | None = None
    scan: TableScan | None = None
    chunk: Chunk | None = None
    failure: Stop | None = None
    # The keys that the stream has changed since, as far as the chunk has them.
    changed: set[bytes | None] = field(default_factory=set)
    _keys: set[bytes | None] | None = None

    def note(self, keys: Any) -> None:
        if self.chunk:
            self._keys = self._keys or set(self.chunk.keys)
            self.changed |= self._keys.intersection(keys)

    def unchanged(self) -> tuple[list[bytes], list[bytes]]:
        """The keys and rows for which the stream has not published something newer."""
        keys, rows = (self.chunk.keys, self.chunk.rows) if self.chunk else ([], [])
        if not self.changed:
            return keys, rows
        kept = [index for index, key in enumerate(keys) if key not in self.changed]
        return [keys[index] for index in kept], [rows[index] for index in kept]


@dataclass(frozen=True)
class Wanted:
    """The rows after this key, if the table's key still has these columns."""

    key: tuple[Column, ...] | None
    after: list[Any] | None
    max_rows: int
    max_bytes: int


class ChunkReader:
    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._settings = settings
        self._last: tuple[TableSchema, TableScan] | None = None
        session.execute(SESSION_SETTINGS)
        # The server's default might lock rows, or show uncommitted ones.
        session.execute("SET SESSION transaction_isolation = 'READ-COMMITTED'")
        # A statement holds its table until its answer has been read.
        session.execute("SET SESSION lock_wait_timeout = 1, net_write_timeout = 10")

    def read(self, name: TableName, wanted: Wanted | None) -> Reading:
        """Without `wanted` it only looks at the columns."""
        reading = Reading(name)
        # No transaction spans these statements: a paused relay would hold up DDL, and all that queues
        # behind it. So DDL may come between them, and then its place in the stream discards the reading.
        try:
            if self._exists(name):
                self._fill(reading, wanted)
        except Stop as failure:
            reading.failure = failure
        except (ValueError, LookupError, ArithmeticError) as error:
            reading.failure = Stop(
                f"The rows of {'.'.join(name)} do not fit its columns ({type(error).__name__}). "
                "Start the relay again, or leave the table out with --exclude-table."
            )
        return reading

    def _exists(self, name: TableName) -> bool:
        """Unlike information_schema, this tells a missing table from a forbidden one, and waits for DDL."""
        statement = f"SELECT /*+ MAX_EXECUTION_TIME({_LOCK_WAIT_MS}) */ * FROM {quote(*name)} LIMIT 0"
        try:
            self._session.connection.query(statement)
        except pymysql.Error as error:
            code = error.args[0] if error.args else 0
            if code in _MISSING:
                return False
            if code in _BUSY:
                raise Busy from None
            if code in _DENIED:
                raise Denied(
                    f"{self._session.place} does not let the relay read {'.'.join(name)}. Run GRANT "
                    f"SELECT ON {quote(*name)} TO its user, or leave the table out with --exclude-table."
                ) from None
            raise translate(error, f"{self._session.place}, reading {'.'.join(name)}") from None
        return True

    def _fill(self, reading: Reading, wanted: Wanted | None) -> None:
        schema = reading.schema = read_schema(self._session, *reading.name)
        if schema is None or wanted is None or not schema.key or wanted.key not in (None, schema.key_columns):
            return
        if self._last is None or self._last[0] != schema:
            self._last = schema, TableScan(schema, self._settings.record_options(schema))
        reading.scan = self._last[1]
        reading.chunk = reading.scan.read(self._session, wanted.after, wanted.max_rows, wanted.max_bytes)
