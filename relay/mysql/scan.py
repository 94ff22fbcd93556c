"""Reads a table in key order, a bounded chunk at a time, as record keys and rows."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pymysql.constants import ER

from relay.core.errors import Stop
from relay.formats.chunk import ChunkEncoder
from relay.formats.envelope import Envelope, RecordOptions
from relay.formats.json_types import typed_sql
from relay.formats.values import BYTES_TYPES, STRING_TYPES, UTF8
from relay.model.charsets import charset
from relay.model.schema import GEOMETRY_TYPES, Column, TableSchema
from relay.mysql.catalog import may_hide_characters
from relay.mysql.index_walk import IndexWalk, needs_index_walk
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
    """Its keys and rows are encoded on first use, which can be while MySQL reads the next chunk."""

    encode: Callable[[], tuple[list[bytes], list[bytes]]]
    last_key: list[Any] | None
    """Where the next chunk starts, in `json` values. None once the table has ended."""
    count: int
    size: int
    """The bytes of the selected values."""

    @property
    def done(self) -> bool:
        return self.last_key is None

    @property
    def keys(self) -> list[bytes]:
        return self._encoded[0]

    @property
    def rows(self) -> list[bytes]:
        return self._encoded[1]

    @cached_property
    def _encoded(self) -> tuple[list[bytes], list[bytes]]:
        return self.encode()


class TableScan:
    """The session must have run `SESSION_SETTINGS`.

    One query finds the key that ends the chunk. In another, MySQL packs the rows up to it into
    one value, which Python splits several times faster than PyMySQL parses rows.
    """

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self.envelope = Envelope(schema, options)
        self._schema = schema.without(options.excluded)
        self._format = options.format
        self._encoder = ChunkEncoder(self._schema, options.format)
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
        # No UTF-8 text holds the first byte, and other data would have to guess the rest.
        separator = b"\xfe" + (secrets.token_hex(2).encode() if self._has_other_data else b"")
        null = b"\xff" + secrets.token_hex(12).encode()
        if after is None or self._pager is None:
            self._pager = (IndexWalk if needs_index_walk(self._schema, after) else Pager)(
                session, self._schema
            )
            self._source = RowSource(session, self._schema, self._pager.table, self._pager.hint)
        pager = self._pager
        where, last_key = pager.page(session, after, count)
        if after is not None and last_key == after:
            raise Stop(
                f"MySQL finds a key of {self._schema} greater than itself, so the table can't be read in "
                "chunks. Exclude it, or rebuild its indexes: "
                f"ALTER TABLE {quote(self._schema.database, self._schema.table)} FORCE;"
            )
        source = self._source.clauses(where, [(after, last_key)] if isinstance(pager, Pager) else [])
        if count > 1:
            session.send(self._packing(self._source.hint, source, max_bytes, separator, null))

        def finish() -> Chunk:
            split: Callable[[], list[bytes]]
            if count == 1:
                cells = self._plain(session, source, null)
                rows, size, split = len(cells) // width, sum(map(len, cells)), cells.copy
            else:
                ((found, packed),) = session.receive()
                rows, size = int(found), len(packed or b"")
                # The rows did not fit, or one of them holds the separator.
                packed_cells = 0 if packed is None else packed.count(separator) + 1
                if size >= max_bytes or self._was_cut(session) or packed_cells != rows * width:
                    return self.read(session, after, count // 4, max_bytes)
                split = list if packed is None else partial(packed.split, separator)
            for column in filter(may_hide_characters, self._schema.columns):
                self._check_labels(session, column, source)
            self._fitting_rows = max(1, rows * max_bytes * 3 // (4 * size)) if size else None
            return Chunk(lambda: self._encoder.encode(split(), null), last_key, rows, size)

        return finish

    def _selected(self, column: Column) -> str:
        if column.type == "json" and self._format == "json":
            return typed_sql(quote(column.name))
        return exact_sql(column)

    def _packing(self, hint: str, source: str, max_bytes: int, separator: bytes, null: bytes) -> str:
        columns = self._schema.columns
        between = f"x'{separator.hex()}'"

        def value(column: Column) -> str:
            if column.nullable:
                return f"IFNULL({self._selected(column)}, x'{null.hex()}')"
            # Beside a separator that is cast to binary, text is not converted, so it needs no cast.
            return quote(column.name) if column.type in STRING_TYPES else self._selected(column)

        return (
            f"SELECT /*+ {hint} SET_VAR(group_concat_max_len = {max_bytes:d}) */ COUNT(*), "
            f"GROUP_CONCAT(CONCAT_WS(CAST({between} AS BINARY), {', '.join(map(value, columns))}) "
            f"SEPARATOR {between}) {source}"
        )

    def _plain(self, session: Session, source: str, null: bytes) -> list[bytes]:
        values = (f"CAST({self._selected(column)} AS BINARY)" for column in self._schema.columns)
        rows = session.rows(f"SELECT /*+ {self._source.hint} */ {', '.join(values)} {source}")
        cells = [null if cell is None else cell for row in rows for cell in row]
        if self._was_cut(session):
            raise Stop(
                f"A value in {self._schema} is larger than the server's max_allowed_packet, so it can't be "
                "read. Exclude the column, or run: SET PERSIST max_allowed_packet = 1073741824;"
            )
        return cells

    def _check_labels(self, session: Session, column: Column, source: str) -> None:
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
