"""Carries out chunk tasks. It is the only part of a snapshot that talks to MySQL."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pymysql.constants import ER

from relay.binlog.position import End, server_end
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.chunk_task import CHUNK_BYTES, ChunkResult, ChunkTask, KeyList, ReadDenied
from relay.cdc.snapshot.commits import await_commits, why_commits_are_hidden
from relay.cdc.snapshot.pace import SnapshotPace
from relay.cdc.snapshot.table_view import TableView
from relay.core.errors import Busy
from relay.formats.envelope import RecordOptions
from relay.formats.modes import Declared
from relay.model.schema import TableName, TableSchema
from relay.mysql.catalog import estimated_rows, read_probe, read_schema
from relay.mysql.database import Database
from relay.mysql.equal_keys import equal_to_any
from relay.mysql.errors import Refused
from relay.mysql.metadata_locks import LocksHidden
from relay.mysql.scan import TableScan
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote
from relay.mysql.sql import SESSION_SETTINGS

log = logging.getLogger(__name__)

_MISSING = {ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR}
_DENIED = {ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR}
# The wait for a locked table is short, because the stream stands still meanwhile.
_LOCK_WAIT_MS = 200
# The stream shows DDL, so the catalog is asked again only for what was kept out of the binlog.
_SCHEMA_TRUST_SECONDS = 1.0
_COMMIT_WAIT_SECONDS = 0.1
_COMMIT_WAITS_BEFORE_WARNING = 10
# More than take turns at once. A scan has learned how many rows fit, and starting anew may cost queries.
_MOST_OPEN_TABLES = 64


@dataclass
class _OpenTable:
    schema: TableSchema
    excluded: frozenset[str]
    declared: Declared
    scan: TableScan
    trusted_until: float = 0.0


class ChunkReader:
    """For each round, call `await_commits`, then `start` for each task, then `high_watermark`.

    Every method blocks on MySQL, and raises `Retry` if the connection is lost. No transaction spans two
    statements, since a paused relay would then hold up DDL and every query that queues behind it.
    """

    def __init__(
        self, session: Session, database: Database, settings: CaptureSettings, exclusions: Exclusions
    ) -> None:
        self._database = database
        self._exclusions = exclusions
        self._session = session
        self._settings = settings
        self._published = settings.privacy.published
        # The least recently used comes first.
        self._open: dict[TableName, _OpenTable] = {}
        self._failed_waits = 0
        session.execute(SESSION_SETTINGS)
        # The server's default might lock rows, or show uncommitted ones.
        session.execute("SET SESSION transaction_isolation = 'READ-COMMITTED'")
        # A statement holds its table until its answer has been read.
        session.execute("SET SESSION lock_wait_timeout = 1, net_write_timeout = 10")

    def await_commits(self, position: dict[str, Any]) -> bool:
        """Whether a SELECT now sees all that the stream has read. That position is the low watermark."""
        are_visible = await_commits(self._session, position, _COMMIT_WAIT_SECONDS)
        self._failed_waits = 0 if are_visible else self._failed_waits + 1
        if self._failed_waits == _COMMIT_WAITS_BEFORE_WARNING:
            log.warning("The snapshot waits for commits in flight on %s.", self._session.place)
        return are_visible

    def start(self, task: ChunkTask) -> ChunkResult:
        """Reads the columns, and sets MySQL to work on the rows. Trouble with the table goes in the result.

        Call the result's `finish` before any other use of the session. It has no chunk if the table has no
        key, if the key has changed, or if a part of the key is excluded.
        """
        result = ChunkResult(task)
        with result.deferring_failure():
            schema = result.schema = self._schema(task) if self._exists(task.table) else None
            if schema is None or task.rows is None or not schema.key:
                return result
            excluded = result.excluded = self._exclusions.of(schema)
            if any(part.name in excluded for part in schema.key):
                return result
            if task.schema and task.schema.key_columns != self._published(schema, excluded).key_columns:
                return result
            scan = self._scan(task.table, schema, excluded)
            if isinstance(task.rows, KeyList):
                result.chunk = scan.read_keys(self._session, task.rows.keys)
            else:
                result.receive = scan.start(self._session, task.rows.after, task.rows.most_rows, CHUNK_BYTES)
        return result

    def high_watermark(self) -> End:
        """The binlog's end. Every change that the chunks read so far can show lies before it."""
        return server_end(self._session)

    def why_commits_are_hidden(self) -> LocksHidden | None:
        return why_commits_are_hidden(self._session)

    def equal_to_any(
        self, schema: TableSchema, keys: Sequence[list[Any]], others: Sequence[list[Any]]
    ) -> set[int]:
        return equal_to_any(self._session, schema.key_columns, keys, others)

    def estimated_rows(self, table: TableName) -> int:
        return estimated_rows(self._session, [table]).get(table, 0)

    @contextmanager
    def view(self, schema: TableSchema, options: RecordOptions, pace: SnapshotPace) -> Iterator[TableView]:
        """For a table without a key. It has a connection of its own, whose transaction spans statements."""
        with self._database.connect() as session:
            yield TableView(session, schema, options, self._settings, self.high_watermark, pace)

    def is_locked(self, name: TableName) -> bool:
        """Whether a query on the table would wait, as it does behind DDL that is itself waiting."""
        try:
            self._session.execute(read_probe(name, _LOCK_WAIT_MS))
        except Busy:
            return True
        return False

    def _scan(self, name: TableName, schema: TableSchema, excluded: frozenset[str]) -> TableScan:
        table = self._open.pop(name, None)
        declared = self._settings.declared(name)
        if table is None or (table.schema, table.excluded, table.declared) != (schema, excluded, declared):
            scan = TableScan(schema, self._settings.record_options(schema, excluded))
            table = _OpenTable(schema, excluded, declared, scan)
        self._open[name] = table
        if len(self._open) > _MOST_OPEN_TABLES:
            del self._open[next(iter(self._open))]
        return table.scan

    def _schema(self, task: ChunkTask) -> TableSchema | None:
        if table := self._open.get(task.table):
            is_trusted = not task.columns_may_have_changed and time.monotonic() < table.trusted_until
            if task.rows and is_trusted and self._published(table.schema, table.excluded) == task.schema:
                return table.schema
            table.trusted_until = time.monotonic() + _SCHEMA_TRUST_SECONDS
        return read_schema(self._session, *task.table)

    def _exists(self, name: TableName) -> bool:
        """Unlike information_schema, this tells a missing table from a forbidden one, and waits for DDL."""
        try:
            self._session.execute(read_probe(name, _LOCK_WAIT_MS))
        except Refused as refusal:
            if refusal.code in _DENIED:
                raise ReadDenied(
                    f"{self._session.place} does not let the relay read {'.'.join(name)}. "
                    f"Run: GRANT SELECT ON {quote(*name)} TO {current_account(self._session)}; "
                    "Or leave the table out with --exclude-table."
                ) from None
            # A view fails in ways of its own, and is no table.
            if refusal.code in _MISSING or read_schema(self._session, *name) is None:
                return False
            raise
        return True
