"""The chunk as a task: what the scheduler asks for, and what the reader gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from pymysql.constants import ER

from relay.core.errors import Busy, Stop
from relay.formats.envelope import SourceInfo
from relay.model.schema import TableName, TableSchema
from relay.mysql.errors import Refused
from relay.mysql.scan import Chunk

CHUNK_BYTES = 3_000_000
_MOST_NOTED_KEYS = 20_000
# Past this many, a list of keys is read again, since MySQL may have to compare each with those it lacks.
_MOST_CHANGES_BESIDE_A_LIST = 5_000


class ReadDenied(Stop):
    """The account lacks SELECT on the table."""


@dataclass(frozen=True)
class KeyRange:
    """The rows after a key, in key order. The reader ends the range where the chunk is full."""

    # In `json` values. None stands for the table's start.
    after: list[Any] | None
    most_rows: int


@dataclass(frozen=True)
class KeyList:
    """At most 1,000 keys, of which one without a row is a delete. The table's cursor does not move."""

    keys: Sequence[list[Any]]


@dataclass(frozen=True)
class ChunkTask:
    table: TableName
    # The number of the generation that the rows are for. The result is dropped if that has been replaced.
    generation: int
    # None asks only for the table's columns.
    rows: KeyRange | KeyList | None
    # As the generation publishes it, if it has a schema yet.
    schema: TableSchema | None
    columns_may_have_changed: bool


@dataclass
class ChunkResult:
    """The table as it was when read, which is ahead of the stream.

    None of it may be acted on, not even the failure, until the stream has reached the high watermark without
    meeting DDL on the table.
    """

    task: ChunkTask
    # None if there is no such table.
    schema: TableSchema | None = None
    # The columns that the chunk leaves out.
    excluded: frozenset[str] = frozenset()
    # Waits for the rows that MySQL is reading. `finish` puts them in `chunk`.
    receive: Callable[[], Chunk] | None = None
    chunk: Chunk | None = None
    failure: Stop | None = None
    # Why the table cannot be read for now, as when it is locked or its tablespace is discarded.
    obstacle: str | None = None
    changed_keys: set[bytes | None] = field(default_factory=set)
    # Whether so much changed that `changed_keys` is incomplete, and the task must be read again.
    is_outrun: bool = False

    def finish(self) -> None:
        """Blocks until MySQL has sent the rows."""
        receive, self.receive = self.receive, None
        with self.deferring_failure():
            self.chunk = receive() if receive else self.chunk

    def note_changes(self, keys: Iterable[bytes | None]) -> None:
        """Takes the keys that the stream has published since the chunk was read."""
        if self.chunk and not (self.failure or self.is_outrun):
            self.changed_keys.update(keys)
            if isinstance(self.task.rows, KeyList):
                self.is_outrun = len(self.changed_keys) > _MOST_CHANGES_BESIDE_A_LIST
            elif len(self.changed_keys) > _MOST_NOTED_KEYS + self.chunk.count:
                with self.deferring_failure():
                    self.changed_keys.intersection_update(self.chunk.encoded.keys)

    def records(self, source: SourceInfo) -> tuple[Sequence[bytes | None], Sequence[bytes | None]]:
        """The keys and values of the rows that the stream has not changed. It raises the failure, if any."""
        keys: Sequence[bytes | None] = ()
        values: Sequence[bytes | None] = ()
        with self.deferring_failure():
            if self.chunk:
                keys, values = self.chunk.encoded.keys, self.chunk.encoded.values(source)
        if self.failure:
            raise self.failure
        if not self.changed_keys:
            return keys, values
        kept = [key not in self.changed_keys for key in keys]
        return list(compress(keys, kept)), list(compress(values, kept))

    @contextmanager
    def deferring_failure(self) -> Iterator[None]:
        """DDL between two statements can cause any of these errors, and the result is then dropped unused."""
        try:
            yield
        except Busy:
            self.obstacle = "It is locked, or being altered."
        except Refused as refusal:
            # A session keeps the limit that it started with, so trying again on this one cannot help.
            if refusal.code == ER.WARN_ALLOWED_PACKET_OVERFLOWED:
                self.failure = Stop(
                    f"A value in {'.'.join(self.task.table)} is too large to be read. {refusal}"
                )
            else:
                self.obstacle = str(refusal)
        except Stop as failure:
            self.failure = failure
        except (ValueError, LookupError, ArithmeticError) as error:
            self.failure = Stop(
                f"The rows of {'.'.join(self.task.table)} do not fit its columns ({type(error).__name__}). "
                "Start the relay again, or leave the table out with --exclude-table."
            )
