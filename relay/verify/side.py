"""The questions that are put to one table. Each is one short statement that takes no row lock."""

from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import orjson
from pymysql.constants import ER

from relay.core.errors import Stop
from relay.formats.values import from_wire
from relay.model.schema import TableSchema
from relay.mysql.index_walk import IndexWalk, has_key_among, needs_index_walk
from relay.mysql.paging import Pager
from relay.mysql.row_source import Bounds, RowSource
from relay.mysql.session import Row, Session
from relay.mysql.sql import exact_sql, key_after, key_up_to
from relay.verify import digest

# A key's values as a JSON array, which is the same on both sides only for the very same key.
Key = bytes
# After the first key, up to and with the second. None leaves that end open.
Range = tuple[Key | None, Key | None]
_Answer = TypeVar("_Answer")

EVERYTHING: Range = (None, None)
# The optimizer gives up on an index when a list is too long for its memory.
_KEYS_IN_A_STATEMENT = 1000
_BYTES_IN_A_STATEMENT = 256 * 1024


class Side:
    def __init__(
        self, session: Session, schema: TableSchema, cells: Sequence[str], where: str = "TRUE"
    ) -> None:
        """`cells` has each column's `digest.cell_sql`. Only the rows that meet `where` count."""
        self.schema = schema
        self._where = where
        self._session = session
        self._key = key = schema.key_columns
        self._key_sql = ", ".join(f"CAST({exact_sql(column)} AS BINARY)" for column in key)
        self._readers = [from_wire(column) for column in key]
        self._cells = cells

    @cached_property
    def _pager(self) -> Pager:
        return Pager(self._session, self.schema)

    @cached_property
    def index_walk(self) -> IndexWalk | None:
        """Set where each range of keys would cost a scan of the whole table, and a list of keys would not."""
        if not (self._pager.scans_whole_table and needs_index_walk(self.schema, None)):
            return None
        walk = IndexWalk(self._session, self.schema)
        return walk if walk.finds_keys_quickly(self._session) else None

    @cached_property
    def _source(self) -> RowSource:
        pager = self.index_walk or self._pager
        return RowSource(self._session, self.schema, pager.table, pager.hint)

    def key_lists(self, walk: IndexWalk, rows: int) -> Iterator[list[Key]]:
        """All the table's keys, at most so many at a time."""
        keys: list[list[Any]] = []
        has_more = True
        while has_more:
            keys, has_more = walk.next_keys(self._session, keys[-1] if keys else None, rows)
            yield list(map(_as_key, keys))

    def chunk_end(self, keys: Range, rows: int) -> Key | None:
        """Ends a chunk of at most so many rows. None if the range has fewer."""
        end = self._pager.end(self._session, self._within(keys), rows)
        return None if end is None else orjson.dumps(end)

    def total(self, keys: Range) -> tuple[int, int]:
        """The number of rows, and their hash."""
        [(count, total)] = self._select_range(f"COUNT(*), {digest.total(self._cells)}", keys)
        return count, int.from_bytes(total) if isinstance(total, bytes) else int(total or 0)

    def bucket_totals(self) -> dict[int, tuple[int, int]]:
        """For a table without a key. A row's values choose its bucket, so a change touches two at most."""
        # MySQL refuses GROUP BY beside the subquery that lists the types inside a JSON document.
        in_one = any("JSON_TABLE(" in cell for cell in self._cells)
        rows = self._select(
            digest.bucket_totals(self._cells, in_one=in_one), "TRUE", [], "" if in_one else "GROUP BY 1"
        )
        return {bucket: (count, int(total)) for bucket, count, total in rows if count}

    def row_hashes(self, keys: Range) -> dict[bytes, Row]:
        """Each row's hash, with its key as `decode` takes it."""
        return {
            row[0]: row[1:]
            for row in self._select_range(f"{digest.row_hash(self._cells)}, {self._key_sql}", keys)
        }

    def keys(self, keys: Range) -> list[Key]:
        return list(map(self.decode, self._select_range(self._key_sql, keys)))

    def present(self, keys: Sequence[Key]) -> Container[Key]:
        return self._look_up("''", keys)

    def row_hashes_of(self, keys: Sequence[Key]) -> dict[Key, bytes]:
        return self._look_up(digest.row_hash(self._cells), keys)

    def cell_digests_of(self, keys: Sequence[Key]) -> dict[Key, bytes]:
        return self._look_up(digest.cell_digests(self._cells), keys)

    def decode(self, cells: Row) -> Key:
        return _as_key([read(cell) for read, cell in zip(self._readers, cells, strict=True)])

    def named(self, key: Key) -> dict[str, Any]:
        return {column.name: value for column, value in zip(self._key, orjson.loads(key), strict=True)}

    def _within(self, keys: Range) -> str:
        after, up_to = keys
        terms = [key_after(self._key, orjson.loads(after))] if after else []
        terms += [key_up_to(self._key, orjson.loads(up_to))] if up_to else []
        return " AND ".join(terms) or "TRUE"

    def _look_up(self, hash_sql: str, keys: Sequence[Key]) -> dict[Key, bytes]:
        """A case-insensitive side may answer with another key than was asked for, which is then absent."""
        found: dict[Key, bytes] = {}
        step = max(min(_KEYS_IN_A_STATEMENT, _BYTES_IN_A_STATEMENT // max(map(len, keys), default=1)), 1)
        for start in range(0, len(keys), step):
            some = list(map(orjson.loads, keys[start : start + step]))
            ranges = [(key, key) for key in some]
            rows = self._select(f"{hash_sql}, {self._key_sql}", has_key_among(self.schema, some), ranges)
            found |= {self.decode(row[1:]): row[0] for row in rows}
        return found

    def _select_range(self, selected: str, keys: Range) -> Sequence[Row]:
        after, up_to = (orjson.loads(key) if key else None for key in keys)
        return self._select(selected, self._within(keys), [(after, up_to)])

    def _select(self, selected: str, where: str, ranges: Sequence[Bounds], rest: str = "") -> Sequence[Row]:
        source, where = self._source, f"({where}) AND {self._where}"
        rows = self._session.rows(
            f"SELECT /*+ {source.hint} */ {selected} {source.clauses(where, ranges)} {rest}"
        )
        # MySQL only warns, and hashes NULL in the value's place.
        if self._session.may_have_warned(ER.WARN_ALLOWED_PACKET_OVERFLOWED):
            raise Stop(
                f"{self._session.place}: a row of {self.schema} does not fit into max_allowed_packet, "
                "so it cannot be compared. Raise that setting, or use --exclude-column."
            )
        return rows


def _as_key(values: list[Any]) -> Key:
    # A copy, because orjson leaves much spare room behind a short result.
    return bytes(memoryview(orjson.dumps(values)))


@dataclass(frozen=True)
class Sides:
    source: Side
    target: Side
    helper: Executor

    def ask(self, question: Callable[[Side], _Answer]) -> tuple[_Answer, _Answer]:
        """Both servers work at once, which also leaves the least time for a row to change in between."""
        theirs = self.helper.submit(question, self.target)
        try:
            ours = question(self.source)
        finally:
            # The target's connection must be free again before anyone else uses it.
            theirs.exception()
        return ours, theirs.result()
