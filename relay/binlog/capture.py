"""What the stream asks of its user, and what it reports besides rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from relay.core import advice
from relay.core.errors import Stop
from relay.formats.envelope import SourceInfo
from relay.model.schema import TableName

# Event type, buffer, start and end of the event's body, origin, keys, values. Returns the number of rows.
Append = Callable[[int, bytes, int, int, SourceInfo, Any, Any], int]


class TableHandler(Protocol):
    """Takes a table's committed rows events. The attributes are read anew for each event.

    `append` is called with the handler's own `keys` and `values`, so it can be a row encoder's.
    It takes the whole event or raises, and the stream adds the place to a Stop.
    """

    @property
    def append(self) -> Append: ...
    @property
    def keys(self) -> Any: ...
    @property
    def values(self) -> Any: ...


class Capture(Protocol):
    """The stream remembers the answers until a statement, a skip or `forget_tables`."""

    def wants(self, database: str, table: str) -> bool: ...

    def wants_database(self, database: str) -> bool:
        """Whether it could want any table of this database."""

    def handler(self, table_map: bytes) -> TableHandler:
        """Called just before the first committed rows of a wanted table, with its table map's body.

        The table's earlier handler gets no more rows, unless it is returned again.
        """


@dataclass(frozen=True)
class Statement:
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


class Unskippable(Stop):
    """A handler's stop that names its own remedy, since to skip the transaction would not end it."""


class PositionLost(Stop):
    """The server cannot go on from the position. Only a new snapshot, or a new position, helps."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Correct --db if it names the wrong server. Otherwise, to start again from the "
            f"server's current state, run {advice.command('resnapshot', all=True)}."
        )
        self.cause = cause
