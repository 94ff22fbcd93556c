"""Gathers one transaction's events, and works out which of its changes count."""

import re
import unicodedata
from enum import Enum, auto

from pymysqlreplication.constants.CHARSET import charset_by_id

from relay.binlog.items import LoggedStatement, TableFilter
from relay.binlog.protocol import events
from relay.binlog.protocol.events import Query
from relay.binlog.protocol.gtid import Gtid
from relay.binlog.tables import TableMaps
from relay.binlog.transaction_buffer import TransactionBuffer
from relay.formats.envelope import SourceInfo
from relay.model.charsets import charset

_TABLE_ID_SIZE = 6
_TEMPORARY_TABLE = re.compile(rb"\s*(CREATE|DROP)\s+(/\*!\d+ )?TEMPORARY\b", re.IGNORECASE)
# How CREATE TABLE ... SELECT starts, ahead of its rows.
_CREATE_TABLE = re.compile(rb"CREATE TABLE\b")
# How a table definition starts that MySQL wrote itself.
_DEFINITION = re.compile(rb"CREATE TABLE [^\n]+ \(\n  ")
# pt-table-checksum reads captured tables, and writes the result into a table of its own.
_CHECKSUM = re.compile(
    rb"REPLACE INTO `([^`]+)`\.`[^`]+` "
    rb"\(db, tbl, chunk, chunk_index, lower_boundary, upper_boundary, this_cnt, this_crc\) SELECT"
)


class TransactionOutcome(Enum):
    COMMITTED = auto()
    PREPARED = auto()
    # These two have no changes of their own.
    XA_COMMITTED = auto()
    XA_ROLLED_BACK = auto()


class Transaction:
    def __init__(self, file: str, start: int, server_id: int, tables: TableMaps) -> None:
        self.file = file
        self.start = self.end = start
        self.server_id = server_id
        self.gtid: Gtid | None = None
        self.commit_us = 0
        self.thread: int | None = None
        self.xid = ""
        self.changes = TransactionBuffer()
        # None until its last event.
        self.outcome: TransactionOutcome | None = None
        # Why it cannot be published, with the fix where there is one besides skipping.
        self.problem: str | None = None
        # Its events cannot be trusted, so not even its tables are known.
        self.is_damaged = False
        # False for DDL, which has no BEGIN.
        self.has_begun = False
        self.may_be_temporary = False
        self._tables = tables
        # By table id. None for a table that is not wanted.
        self._maps: dict[bytes, bytes | None] = {}
        self._savepoints: dict[str, int] = {}

    def origin(self) -> SourceInfo:
        return SourceInfo(
            commit_us=self.commit_us,
            server_id=self.server_id,
            gtid=self.gtid and str(self.gtid),
            file=self.file,
            position=self.start,
            thread=self.thread,
        )

    def add(self, kind: int, flags: int, body: bytes, offset: int) -> None:
        """Raises one of `events.MALFORMED` for an event that makes no sense here."""
        if self.outcome:
            raise ValueError("an event follows its end")
        if kind in events.ROWS or kind in events.OLD_ROWS:
            self._add_rows(kind, body, offset)
        elif kind == events.TABLE_MAP:
            self._maps[body[:_TABLE_ID_SIZE]] = body if self._tables.find(body).is_wanted else None
        elif kind == events.XID:
            self.outcome = TransactionOutcome.COMMITTED
        elif kind in (events.QUERY, events.LOAD_QUERY):
            self.may_be_temporary = bool(flags & events.THREAD_SPECIFIC_FLAG)
            self._add_query(events.parse_query(kind, body), body, offset)
        elif kind == events.XA_PREPARE:
            is_one_phase = body[0]
            self.outcome = TransactionOutcome.COMMITTED if is_one_phase else TransactionOutcome.PREPARED
        elif kind == events.INCIDENT:
            cause = body[3:].decode(errors="replace").rstrip(".")
            self.problem = f"MySQL noted an incident, so changes may be missing from its binlog: {cause}."
            self.outcome = None if self.has_begun else TransactionOutcome.COMMITTED
        elif kind not in events.INERT and not flags & events.IGNORABLE_FLAG:
            self.problem = f"It has an event of the unknown type {kind}. Upgrade outbox-relay."
            self.outcome = None if self.has_begun else TransactionOutcome.COMMITTED

    def _add_rows(self, kind: int, body: bytes, offset: int) -> None:
        if (table_id := body[:_TABLE_ID_SIZE]) not in self._maps:
            # MySQL may end a statement with an event of no table and no rows.
            if len(body) <= events.rows_offset(kind, body):
                return
            raise ValueError("it has rows without a table map")
        if (table_map := self._maps[table_id]) is None:
            return
        if not self.has_begun:
            raise ValueError("it has rows without a BEGIN")
        if kind in events.OLD_ROWS:
            self.problem = "Its rows have an old format. Run: SET PERSIST log_bin_use_v1_row_events = OFF;"
        else:
            self.changes.add((kind, offset, table_map, body))

    def _add_query(self, query: Query, body: bytes, offset: int) -> None:
        text = query.text
        self.thread = query.thread
        if text == b"BEGIN":
            self.has_begun = True
        elif text == b"COMMIT":
            self.outcome = TransactionOutcome.COMMITTED
        elif text == b"ROLLBACK":
            # Logged when something in it could not be undone. In row format that has its own transaction.
            self.changes.roll_back_to(0)
            self.outcome = TransactionOutcome.COMMITTED
        elif text.startswith(b"XA "):
            self._add_xa(*text.decode().split(" ")[1:3])
        elif not self.has_begun:
            self.changes.add((events.QUERY, offset, b"", body))
            self.outcome = TransactionOutcome.COMMITTED
        elif text.startswith(b"SAVEPOINT "):
            self._savepoints[_savepoint(text.removeprefix(b"SAVEPOINT "))] = self.changes.mark()
        elif text.startswith(b"ROLLBACK TO "):
            # MySQL logs a savepoint only once the transaction has something in the binlog's cache.
            self.changes.roll_back_to(self._savepoints.get(_savepoint(text.removeprefix(b"ROLLBACK TO ")), 0))
        elif _CREATE_TABLE.match(text):
            self.changes.add((events.QUERY, offset, b"", body))
        elif not self.problem and not _TEMPORARY_TABLE.match(text):
            self._judge_write(query)

    def _add_xa(self, verb: str, xid: str = "") -> None:
        self.xid = xid
        if verb == "START":
            self.has_begun = True
        elif verb != "END":
            self.outcome = (
                TransactionOutcome.XA_COMMITTED if verb == "COMMIT" else TransactionOutcome.XA_ROLLED_BACK
            )

    def _judge_write(self, query: Query) -> None:
        if _may_change_captured_rows(query, self._tables.filter):
            # The text is not quoted, because it holds the users' data.
            self.problem = (
                f"Connection {query.thread} logged a write as a statement, which may have reached a captured "
                "table. Its rows are not in the binlog. Keep binlog_format=ROW in every session."
            )


def statement(query: Query, origin: SourceInfo) -> LoggedStatement:
    session = query.session()
    collation = charset_by_id(session.collation_id)
    # For CREATE TABLE ... SELECT, and LIKE a temporary table, MySQL writes a definition itself, in UTF-8.
    # A client may send the same text, but then its database is listed.
    is_servers = session.databases is None and _DEFINITION.match(query.text)
    name = collation.collation.partition("_")[0] if collation and not is_servers else "utf8mb4"
    return LoggedStatement(charset(name).decode(query.text), query.database, session.sql_mode, origin)


def _may_change_captured_rows(query: Query, tables: TableFilter) -> bool:
    """A trigger, a function or a view can write to a table that the text does not name.

    MySQL lists the databases that a statement opened, but not whether it read them or wrote to them.
    """
    if checksum := _CHECKSUM.match(query.text):
        return tables.wants_database(checksum[1].decode(errors="replace"))
    opened = query.session().databases
    # There is no list for more than 16 databases, or where a foreign key refers to one of the tables.
    return opened is None or any(map(tables.wants_database, opened))


def _savepoint(quoted: bytes) -> str:
    """Equal for names that MySQL takes as equal: it ignores quotes, case and accents."""
    name = quoted.decode()
    if name[0] in '`"':
        name = name[1:-1].replace(name[0] * 2, name[0])
    return "".join(c for c in unicodedata.normalize("NFD", name.lower()) if not unicodedata.combining(c))
