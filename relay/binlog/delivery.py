"""Hands a committed transaction to the tables' handlers, in steps that a position can describe."""

from collections.abc import Generator, Iterable
from copy import copy
from dataclasses import dataclass

from zlib_ng.zlib_ng import crc32

from relay.binlog.capture import Statement, Unskippable
from relay.binlog.protocol import events
from relay.binlog.tables import Tables
from relay.binlog.transaction import statement
from relay.binlog.transaction_buffer import Change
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


@dataclass(slots=True)
class Budget:
    """What one read may still hand over."""

    size: int = 0
    rows: int = 0


class Undeliverable(Exception):
    """The stream adds the place, and the command that passes it."""

    def __init__(self, cause: str, table: TableName | None = None, *, is_skippable: bool = True) -> None:
        super().__init__(cause)
        self.table = table
        self.is_skippable = is_skippable


class Delivery:
    """`done` is the transaction's entry in the position's `partial`, and is kept up to date."""

    def __init__(self, tables: Tables, budget: Budget, origin: SourceInfo, done: Done) -> None:
        self._tables = tables
        self._budget = budget
        self._origin = origin
        self._done = done
        # What an earlier run published and this one has yet to come to.
        self._passed = {name: [0, 0] for name in done}
        self.skipped: set[TableName] = set()

    def run(
        self, changes: Iterable[Change], skip: set[str | None], *, own_offsets: bool
    ) -> Generator[Statement | None, None, None]:
        """Yields each statement, and None whenever the budget is spent."""
        for kind, offset, table_map, body in changes:
            if self._budget.size <= 0 or self._budget.rows <= 0:
                yield None
            self._budget.size -= len(body)
            if own_offsets:
                self._origin.position = offset
            if table_map:
                self._hand_over(kind, table_map, body, skip)
            elif self._rest(_STATEMENTS, b"\1"):
                note_done(self._done, _STATEMENTS, b"\1")
                yield statement(events.parse_query(kind, body), copy(self._origin))

    def _hand_over(self, kind: int, table_map: bytes, body: bytes, skip: set[str | None]) -> None:
        table = self._tables.find(table_map)
        name = ".".join(table.name)
        if not table.wanted:
            return
        if None in skip or name in skip:
            self.skipped.add(table.name)
            return
        try:
            first_row = events.rows_offset(kind, body)
            rows = body[first_row:]
            if name in self._passed:
                if not (rows := self._rest(name, rows)):
                    return
                body = body[:first_row] + rows
            handler = table.handler or self._tables.handler(table, table_map)
            self._budget.rows -= handler.append(
                kind, body, 0, len(body), self._origin, handler.keys, handler.values
            )
        except Unskippable as error:
            raise Undeliverable(str(error), table.name, is_skippable=False) from None
        except (Stop, BadRecord) as error:
            raise Undeliverable(str(error), table.name) from None
        except events.MALFORMED as error:
            raise Undeliverable(f"A rows event of {name} is damaged: {error}.", table.name) from None
        note_done(self._done, name, rows)

    def _rest(self, name: str, rows: bytes) -> bytes:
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
