"""What the stream returns: rows events, statements and skips. Also the filter that it is opened with."""

from dataclasses import dataclass
from typing import Protocol

from relay.core import advice
from relay.core.errors import Stop
from relay.formats.envelope import SourceInfo
from relay.model.schema import TableName


class TableFilter(Protocol):
    """Says which tables' rows the stream keeps. Its methods do not block, raise or change anything.

    The stream remembers the answers until it returns a statement or a skip.
    """

    def wants(self, database: str, table: str) -> bool: ...

    def wants_database(self, database: str) -> bool:
        """Whether it could want any table of this database."""


@dataclass(frozen=True, slots=True, eq=False)
class MappedTable:
    """A table as one table map describes it. It compares by identity, so that it is a cheap dict key."""

    name: TableName
    # The body of the table map event, which holds the columns.
    table_map: bytes
    is_wanted: bool


# A rows event's type, its body, and the fields of its `SourceInfo`.
EventData = tuple[int, bytes, int, int, str | None, str, int, int | None]
# The table, whether this is the first event of its source transaction, and the event with its rows undecoded.
# These are plain tuples because an object for each would slow a stream of single-row transactions.
RowsEvent = tuple[MappedTable, bool, EventData]


@dataclass(frozen=True)
class LoggedStatement:
    """A committed statement that is neither a write of rows nor transaction control: DDL, mostly."""

    sql: str
    # The session's default database, or "".
    database: str
    sql_mode: int
    origin: SourceInfo
    # A session that logs statements also logs those about a temporary table, which may hide a real one.
    may_be_temporary: bool = False

    @property
    def ansi_quotes(self) -> bool:
        return bool(self.sql_mode & 1 << 2)

    @property
    def no_backslash_escapes(self) -> bool:
        return bool(self.sql_mode & 1 << 20)


@dataclass(frozen=True)
class Skipped:
    """An operator had the stream pass changes, so the topics of these tables no longer add up."""

    place: str
    # None where any table may be affected.
    tables: frozenset[TableName] | None


# Anything but rows. It is the last item of its read.
Notice = LoggedStatement | Skipped


class Unskippable(Stop):
    """A reason to refuse an event that names its own remedy, because `relay skip --at` would not help."""


class PositionLost(Stop):
    """The server cannot go on from the position. Only a new snapshot, or a new position, helps."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Correct --db if it names the wrong server. Otherwise, to start again from the "
            f"server's current state, run {advice.command('resnapshot', all=True)}."
        )
        self.cause = cause
