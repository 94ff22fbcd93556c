"""Reads a table, a bounded chunk at a time, as records or typed rows."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pymysql.constants import ER

from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions
from relay.formats.json_types import typed_sql
from relay.formats.snapshot import EncodedChunk, SnapshotEncoder
from relay.formats.values import BYTES_TYPES, STRING_TYPES, UTF8
from relay.model.changes import Row
from relay.model.charsets import charset
from relay.model.schema import GEOMETRY_TYPES, Column, TableSchema
from relay.mysql.catalog import may_hide_characters
from relay.mysql.index_walk import IndexWalk, has_key_among, needs_index_walk
from relay.mysql.packing import Packer, size_limit
from relay.mysql.paging import Pager
from relay.mysql.row_source import RowSource
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote
from relay.mysql.sql import exact_sql

# Each cell is a Python object for a moment, so narrow cells count for more than their bytes.
_CELL_OVERHEAD = 16
# MySQL reads all the rows that it is asked for, also once they no longer fit, so these start small.
_UNBOUNDED = ("mediumtext", "longtext", "mediumblob", "longblob", "json")
_FIRST_UNBOUNDED_ROWS = 200
_BINARY = (*BYTES_TYPES, *GEOMETRY_TYPES, "vector")


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table. They are split and encoded on first use, while MySQL reads the next chunk."""

    encoder: SnapshotEncoder
    cells: Callable[[], list[bytes]]
    null: bytes
    """The cell that stands for NULL."""
    count: int
    size: int
    """The bytes of the selected values."""
    last_key: list[Any] | None = None
    """Where the next chunk starts, in `json` values. None once the table has ended."""

    @property
    def done(self) -> bool:
        return self.last_key is None

    @cached_property
    def encoded(self) -> EncodedChunk:
        """The records, after any transforms."""
        return self.encoder.encode(self.cells(), self.null)

    def typed_rows(self) -> list[Row]:
        """The rows, before any transform."""
        return self.encoder.rows(self.cells(), self.null)


class TableScan:
    """Reads chunks of one table: the next range of keys, a list of keys, or all its rows in turn.

    The session must have run `SESSION_SETTINGS`. Every read blocks, raises the session's errors, and raises
    `Stop` for a table that can't be read exactly. No read opens a transaction or takes a row lock.
    """

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._encoder = SnapshotEncoder(schema, options)
        self._schema = self._encoder.schema
        self._null = b"\xff" + secrets.token_hex(12).encode()
        self._pager: Pager | IndexWalk | None = None
        self._source: RowSource
        self._has_other_data = any(
            column.type in _BINARY or (column.type in STRING_TYPES and column.charset not in UTF8)
            for column in self._schema.columns
        )
        # Rows differ in size, so the count that fits is learned from the last chunk.
        self._fitting_rows: int | None = None
        if any(column.type in _UNBOUNDED for column in self._schema.columns):
            self._fitting_rows = _FIRST_UNBOUNDED_ROWS

    def read(self, session: Session, after: list[Any] | None, max_rows: int, max_bytes: int) -> Chunk:
        """About `max_rows` rows or `max_bytes` of values, whichever is less, and a larger row alone."""
        return self.start(session, after, max_rows, max_bytes)()

    def start(
        self, session: Session, after: list[Any] | None, max_rows: int, max_bytes: int
    ) -> Callable[[], Chunk]:
        """Sets MySQL to work on what `read` gives. Call the result before any other use of the session."""
        width = len(self._schema.columns)
        count = max(1, min(max_rows, max_bytes // (_CELL_OVERHEAD * width), self._fitting_rows or max_rows))
        pager = self._begin_pass(session, after) if after is None or self._pager is None else self._pager
        # One query finds the key that ends the chunk, and a second one reads the rows up to it.
        where, last_key = pager.page(session, after, count)
        if after is not None and last_key == after:
            raise Stop(
                f"MySQL finds a key of {self._schema} greater than itself, so the table can't be read in "
                "chunks. Exclude it, or rebuild its indexes: "
                f"ALTER TABLE {quote(self._schema.database, self._schema.table)} FORCE;"
            )
        source = self._source.clauses(where, [(after, last_key)] if isinstance(pager, Pager) else [])
        packer = self._packer()
        if count > 1:
            hints = f"{self._source.hint} {size_limit(max_bytes)}"
            session.send(f"SELECT /*+ {hints} */ COUNT(*), {packer.sql} {source}")

        def finish() -> Chunk:
            chunk = (
                self._receive(session, packer, max_bytes)
                if count > 1
                else self._read_unpacked(session, source)
            )
            if chunk is None:
                return self.read(session, after, count // 4, max_bytes)
            self._check_labels(session, source)
            self._fitting_rows = (
                max(1, chunk.count * max_bytes * 3 // (4 * chunk.size)) if chunk.size else None
            )
            return replace(chunk, last_key=last_key)

        return finish

    def read_keys(self, session: Session, keys: Sequence[list[Any]]) -> Chunk:
        """The rows that exist among these keys. Each key is a list of `json` values, as `last_key` is.

        All the rows are held in memory, so pass at most 1,000 keys, and fewer where rows are large.
        """
        if self._pager is None:
            self._begin_pass(session, None)
        where = has_key_among(self._schema, keys)
        source = self._source.clauses(where, [(key, key) for key in keys])
        chunk = self._read_unpacked(session, source)
        self._check_labels(session, source)
        return chunk

    def start_all(self, session: Session, max_rows: int, max_bytes: int) -> Iterator[Chunk]:
        """Reads a table that needs no key, with one SELECT that holds the table until its last row is sent.

        The session must allow several statements, and is busy until the last chunk. Its transaction ends as
        soon as MySQL has sent that, even if the caller has frozen. No chunk has a `last_key`.
        """
        columns = self._schema.columns
        table = RowSource(session, self._schema, quote(self._schema.database, self._schema.table), "")
        source = table.clauses("TRUE", [])
        self._check_labels(session, source)
        # The driver is slow for each cell, so a row is one. It is NULL if it exceeds max_allowed_packet.
        end = b"\xfe" + secrets.token_hex(8).encode() * self._has_other_data
        row = "".join(
            f"IF({quote(column.name)} <=> NULL, x'{self._null.hex()}', "
            f"CAST({self._selected(column)} AS BINARY)), x'{end.hex()}', "
            for column in columns
        )
        rows = session.stream(f"SELECT /*+ {table.hint} */ CONCAT({row}x'') {source}; ROLLBACK")

        def chunk(packed: list[bytes]) -> Chunk:
            joined = b"".join(packed)
            return Chunk(self._encoder, lambda: joined.split(end)[:-1], self._null, len(packed), len(joined))

        def chunks() -> Iterator[Chunk]:
            packed, size = [], 0
            for (value,) in rows:
                if value is None:
                    raise self._too_large()
                packed.append(value)
                size += len(value) + _CELL_OVERHEAD * len(columns)
                if len(packed) >= max_rows or size >= max_bytes:
                    yield chunk(packed)
                    packed, size = [], 0
            yield chunk(packed)

        return chunks()

    def _begin_pass(self, session: Session, after: list[Any] | None) -> Pager | IndexWalk:
        pager = (IndexWalk if needs_index_walk(self._schema, after) else Pager)(session, self._schema)
        self._pager, self._source = pager, RowSource(session, self._schema, pager.table, pager.hint)
        return pager

    def _selected(self, column: Column) -> str:
        if column.type == "json" and self._encoder.needs_json_types:
            return typed_sql(quote(column.name))
        return exact_sql(column)

    def _packer(self) -> Packer:
        def field(column: Column) -> str:
            if column.nullable:
                return f"IFNULL({self._selected(column)}, x'{self._null.hex()}')"
            # The packer converts no text, so text needs no cast.
            return quote(column.name) if column.type in STRING_TYPES else self._selected(column)

        # No UTF-8 text holds the first byte, and other data would have to guess the rest.
        end = b"\xfe" + (secrets.token_hex(2).encode() if self._has_other_data else b"")
        return Packer(list(map(field, self._schema.columns)), end)

    def _receive(self, session: Session, packer: Packer, max_bytes: int) -> Chunk | None:
        """None if the rows did not fit, or if one of them holds the packer's end mark."""
        ((found, value),) = session.receive()
        rows, packed = int(found), value or b""
        if len(packed) >= max_bytes or self._was_cut(session) or not packer.is_whole(packed, rows):
            return None
        return Chunk(self._encoder, lambda: packer.split(packed, rows) or [], self._null, rows, len(packed))

    def _read_unpacked(self, session: Session, source: str) -> Chunk:
        values = (f"CAST({self._selected(column)} AS BINARY)" for column in self._schema.columns)
        rows = session.rows(f"SELECT /*+ {self._source.hint} */ {', '.join(values)} {source}")
        if self._was_cut(session):
            raise self._too_large()
        cells = [self._null if cell is None else cell for row in rows for cell in row]
        return Chunk(self._encoder, cells.copy, self._null, len(rows), sum(map(len, cells)))

    def _too_large(self) -> Stop:
        return Stop(
            f"A value in {self._schema} is larger than the server's max_allowed_packet, so it can't be "
            "read. Exclude the column, or run: SET PERSIST max_allowed_packet = 1073741824;"
        )

    def _check_labels(self, session: Session, source: str) -> None:
        for column in filter(may_hide_characters, self._schema.columns):
            self._check_column_labels(session, column, source)

    def _check_column_labels(self, session: Session, column: Column, source: str) -> None:
        """Rows are read by number, so a label that the catalog got wrong would give wrong values."""
        comma = charset(column.charset or "binary").encode(",")
        both = f"{exact_sql(column)}, CAST({quote(column.name)} AS BINARY)"
        source += f" AND {quote(column.name)} IS NOT NULL"
        for number, text in session.rows(f"SELECT DISTINCT {both} {source}"):
            bits = int(number) if column.type == "set" else 1 << int(number) >> 1
            labels = b"".join(label for bit, label in enumerate(column.labels) if bits >> bit & 1)
            if text.replace(comma, b"") != labels.replace(comma, b""):
                raise Stop(
                    f"information_schema hides part of a label of {self._schema}.{column.name}. To let the "
                    "relay read the real labels, run: GRANT CREATE TEMPORARY TABLES "
                    f"ON {quote(self._schema.database)}.* TO {current_account(session)};"
                )

    @staticmethod
    def _was_cut(session: Session) -> bool:
        """MySQL answers with a shortened value or NULL, and only warns."""
        return session.may_have_warned(ER.CUT_VALUE_GROUP_CONCAT, ER.WARN_ALLOWED_PACKET_OVERFLOWED)
