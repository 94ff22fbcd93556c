"""Reads one chunk of one table, as the table is now."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from pymysql.constants import ER

from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.settings import CaptureSettings
from relay.core.errors import Busy, Stop
from relay.model.schema import TableName, TableSchema
from relay.mysql.catalog import read_probe, read_schema
from relay.mysql.errors import Refused
from relay.mysql.scan import Chunk, TableScan
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote
from relay.mysql.sql import SESSION_SETTINGS

CHUNK_BYTES = 3_000_000
_MISSING = {ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR}
_DENIED = {ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR}
# The stream waits while this waits for a table that someone has locked.
_LOCK_WAIT_MS = 200
# The stream shows DDL, so the catalog is asked again only for what was kept out of the binlog.
_SCHEMA_TRUST_SECONDS = 1.0
_MOST_NOTED_KEYS = 20_000


class Denied(Stop):
    pass


@dataclass
class Reading:
    """It holds for the stream only once the stream has come this far without meeting DDL on the table."""

    name: TableName
    # None if there is no such table.
    schema: TableSchema | None = None
    # What the chunk leaves out.
    excluded: frozenset[str] = frozenset()
    scan: TableScan | None = None
    chunk: Chunk | None = None
    failure: Stop | None = None
    # Why the table cannot be read for now, as when it is locked or its tablespace is discarded.
    obstacle: str | None = None
    # Keys that the stream has changed since.
    _changed: set[bytes | None] = field(default_factory=set)
    _receive: Callable[[], Chunk] | None = None

    def finish(self) -> None:
        receive, self._receive = self._receive, None
        with self.deferring_failure():
            self.chunk = receive() if receive else self.chunk

    def note(self, keys: Iterable[bytes | None]) -> None:
        if self.chunk and not self.failure:
            self._changed.update(keys)
            if len(self._changed) > _MOST_NOTED_KEYS + self.chunk.count:
                with self.deferring_failure():
                    self._changed.intersection_update(self.chunk.keys)

    def unchanged(self) -> tuple[list[bytes], list[bytes]]:
        """The keys and rows for which the stream has not published something newer."""
        with self.deferring_failure():
            keys, rows = (self.chunk.keys, self.chunk.rows) if self.chunk else ([], [])
        if self.failure:
            raise self.failure
        if not self._changed:
            return keys, rows
        kept = [key not in self._changed for key in keys]
        return list(compress(keys, kept)), list(compress(rows, kept))

    @contextmanager
    def deferring_failure(self) -> Iterator[None]:
        """DDL between two statements can cause any of these, and then the stream discards the reading."""
        try:
            yield
        except Busy:
            self.obstacle = "It is locked, or being altered."
        except Refused as refusal:
            # A session keeps the limit that it started with, so trying again on this one cannot help.
            if refusal.code == ER.WARN_ALLOWED_PACKET_OVERFLOWED:
                self.failure = Stop(f"A value in {'.'.join(self.name)} is too large to be read. {refusal}")
            else:
                self.obstacle = str(refusal)
        except Stop as failure:
            self.failure = failure
        except (ValueError, LookupError, ArithmeticError) as error:
            self.failure = Stop(
                f"The rows of {'.'.join(self.name)} do not fit its columns ({type(error).__name__}). "
                "Start the relay again, or leave the table out with --exclude-table."
            )


@dataclass(frozen=True)
class Wanted:
    """The rows after a key."""

    after: list[Any] | None
    # As the generation publishes it, if it has a schema yet.
    schema: TableSchema | None
    may_have_changed: bool


class ChunkReader:
    """No transaction spans its statements: a paused relay would hold up DDL, and all behind that."""

    def __init__(self, session: Session, settings: CaptureSettings, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self._session = session
        self._settings = settings
        self._last: tuple[TableSchema, frozenset[str], TableScan] | None = None
        self._trusted_until = 0.0
        session.execute(SESSION_SETTINGS)
        # The server's default might lock rows, or show uncommitted ones.
        session.execute("SET SESSION transaction_isolation = 'READ-COMMITTED'")
        # A statement holds its table until its answer has been read.
        session.execute("SET SESSION lock_wait_timeout = 1, net_write_timeout = 10")

    def start(self, name: TableName, wanted: Wanted | None) -> Reading:
        """Finish the reading before any other use of the session. Without `wanted` it has only columns."""
        reading = Reading(name)
        with reading.deferring_failure():
            schema = reading.schema = self._schema(name, wanted) if self._exists(name) else None
            if schema is None or wanted is None or not schema.key:
                return reading
            if wanted.schema and wanted.schema.key_columns != schema.key_columns:
                return reading
            excluded = reading.excluded = self._exclusions.of(schema)
            if any(part.name in excluded for part in schema.key):
                return reading
            if self._last is None or self._last[:2] != (schema, excluded):
                self._last = schema, excluded, TableScan(schema, self._settings.record_options(excluded))
            reading.scan = self._last[2]
            reading._receive = reading.scan.start(
                self._session, wanted.after, self._settings.chunk_rows, CHUNK_BYTES
            )
        return reading

    def _schema(self, name: TableName, wanted: Wanted | None) -> TableSchema | None:
        if self._last and wanted and not wanted.may_have_changed and time.monotonic() < self._trusted_until:
            last, excluded, _ = self._last
            if last.without(excluded) == wanted.schema:
                return last
        self._trusted_until = time.monotonic() + _SCHEMA_TRUST_SECONDS
        return read_schema(self._session, *name)

    def _exists(self, name: TableName) -> bool:
        """Unlike information_schema, this tells a missing table from a forbidden one, and waits for DDL."""
        try:
            self._session.execute(read_probe(name, _LOCK_WAIT_MS))
        except Refused as refusal:
            if refusal.code in _DENIED:
                raise Denied(
                    f"{self._session.place} does not let the relay read {'.'.join(name)}. "
                    f"Run: GRANT SELECT ON {quote(*name)} TO {current_account(self._session)}; "
                    "Or leave the table out with --exclude-table."
                ) from None
            # A view fails in ways of its own, and is no table.
            if refusal.code in _MISSING or read_schema(self._session, *name) is None:
                return False
            raise
        return True
