"""Goes through a committed transaction, and leaves out what is skipped or already published."""

from collections.abc import Generator, Iterable
from dataclasses import replace

from zlib_ng.zlib_ng import crc32

from relay.binlog.items import LoggedStatement, RowsEvent, Unskippable
from relay.binlog.protocol import events
from relay.binlog.tables import TableMaps
from relay.binlog.transaction import statement
from relay.binlog.transaction_buffer import BufferedEvent
from relay.core.errors import BadRecord, Stop
from relay.formats.envelope import SourceInfo
from relay.model.schema import TableName

# Stands where a table's name would, for statements that share a transaction with rows.
_STATEMENTS = ""

# By table, the bytes of a transaction's rows that are published, and their CRC-32.
Done = dict[str, list[int]]


def transaction_key(gtid: object, file: str, start: int) -> str:
    return str(gtid or f"{file}:{start}")


def note_done(done: Done, name: str, rows: bytes) -> None:
    size, checksum = done.get(name, (0, 0))
    done[name] = [size + len(rows), crc32(rows, checksum)]


class Undeliverable(Exception):
    """A transaction cannot be published. The stream adds its place, and the command that skips it."""

    def __init__(self, cause: str, table: TableName | None = None, *, is_skippable: bool = True) -> None:
        super().__init__(cause)
        self.table = table
        self.is_skippable = is_skippable


class TransactionCursor:
    """`done` is the transaction's entry in the position's `partial`. The cursor keeps it up to date."""

    def __init__(self, tables: TableMaps, origin: SourceInfo, done: Done) -> None:
        self._tables = tables
        self._origin = origin
        self._done = done
        # By table, how far the cursor has come through the rows that were published before it started.
        self._passed = {name: [0, 0] for name in done}
        self.skipped: set[TableName] = set()

    def items(
        self, buffered: Iterable[BufferedEvent], skip: set[str | None], *, own_offsets: bool
    ) -> Generator[RowsEvent | LoggedStatement | None, None, None]:
        """Yields None for an event that it leaves out, so that the caller can look at the clock.

        A rows event is noted as done when the generator resumes. An error thrown in refuses the event.
        """
        at = self._origin
        for kind, offset, table_map, body in buffered:
            position = offset if own_offsets else at.position
            if not table_map:
                if self._unpublished(_STATEMENTS, b"\1"):
                    note_done(self._done, _STATEMENTS, b"\1")
                    yield statement(events.parse_query(kind, body), replace(at, position=position))
                continue
            table = self._tables.find(table_map)
            name = ".".join(table.name)
            if table.is_wanted and (None in skip or name in skip):
                self.skipped.add(table.name)
            if not table.is_wanted or table.name in self.skipped:
                yield None
                continue
            try:
                first_row = events.rows_offset(kind, body)
                rows = body[first_row:]
                if name in self._passed:
                    if not (rows := self._unpublished(name, rows)):
                        yield None
                        continue
                    body = body[:first_row] + rows
                event = kind, body, at.commit_us, at.server_id, at.gtid, at.file, position, at.thread
                yield table, not self._done, event
            except Unskippable as error:
                raise Undeliverable(str(error), table.name, is_skippable=False) from None
            except (Stop, BadRecord) as error:
                raise Undeliverable(str(error), table.name) from None
            except events.MALFORMED as error:
                raise Undeliverable(f"A rows event of {name} is damaged: {error}.", table.name) from None
            note_done(self._done, name, rows)

    def _unpublished(self, name: str, rows: bytes) -> bytes:
        """The rows, less those that are already published."""
        if (passed := self._passed.get(name)) is None:
            return rows
        size, checksum = self._done[name]
        old = rows[: size - passed[0]]
        passed[:] = passed[0] + len(old), crc32(old, passed[1])
        if passed[0] == size:
            if passed[1] != checksum:
                raise Stop(f"It is published in part, but this server logged other bytes for {name}.")
            del self._passed[name]
        return rows[len(old) :]
