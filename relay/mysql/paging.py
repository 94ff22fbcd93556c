"""Finds the keys that cut a table into chunks, whatever order its index has."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from relay.formats.values import from_wire
from relay.model.schema import Column, KeyPart, TableSchema
from relay.mysql import catalog
from relay.mysql.session import Session, quote
from relay.mysql.sql import exact_sql, key_after, key_up_to, order_by

# Collations that give each character one weight.
_PLAIN_COLLATIONS = ("_bin", "_general_ci", "latin1_swedish_ci")


class ChunkBounds(NamedTuple):
    where: str
    # Where the next page starts. None if this one is the last.
    last_key: list[Any] | None


def unordered_prefixes(schema: TableSchema) -> list[KeyPart]:
    """The key's text prefixes that may sort otherwise than their whole values."""
    return [
        part
        for part, column in zip(schema.key, schema.key_columns, strict=True)
        if part.prefix and column.collation and not column.collation.endswith(_PLAIN_COLLATIONS)
    ]


def prefixes_of(schema: TableSchema, key: list[Any]) -> list[Any]:
    """MySQL seeks only to text that fits the index's prefix."""
    return [
        value[: part.prefix] if part.prefix and column.collation and type(value) is str else value
        for part, column, value in zip(schema.key, schema.key_columns, key, strict=True)
    ]


class Pager:
    """For one pass over a table. Its rows are read with `SELECT /*+ {hint} */ ... FROM {table}`."""

    def __init__(self, session: Session, schema: TableSchema) -> None:
        self._schema = schema
        self._key = schema.key_columns
        self.table = quote(schema.database, schema.table) + " scanned"
        self.scans_whole_table = self._index_misses_rows(session)
        if self.scans_whole_table:
            self.hint, self._in_order = "", len(self._key)
            self.table += " USE INDEX ()"
        else:
            # MySQL may otherwise read a long range from the table's first row. Unlike FORCE INDEX, a hint
            # does not fail where the key has another name.
            self.hint, self._in_order = "INDEX(scanned PRIMARY)", self._ordered_parts(session)

    def page(self, session: Session, after: list[Any] | None, count: int) -> ChunkBounds:
        start = "TRUE" if after is None else key_after(self._key, after)
        last_key = self.end(session, start, count)
        return ChunkBounds(
            start if last_key is None else f"{start} AND {key_up_to(self._key, last_key)}", last_key
        )

    def end(self, session: Session, start: str, count: int) -> list[Any] | None:
        """Ends a chunk of at most `count` of the rows that `start` selects. None if fewer are left."""
        key = self._key
        bound = self._nth(session, start, count, key[: self._in_order])
        if bound is None or self._in_order == len(key):
            return bound
        # Any value can end a chunk.
        short = prefixes_of(self._schema, bound)
        if short != bound and self._nth(session, f"{start} AND {key_up_to(key, short)}", 1, ()):
            bound = short
        # The bound spares MySQL a sort of all the remaining rows.
        return self._nth(session, f"{start} AND {key_up_to(key, bound)}", count, key) or bound

    def _nth(self, session: Session, where: str, count: int, order: Sequence[Column]) -> list[Any] | None:
        key = self._key
        found = session.row(
            f"SELECT {', '.join(f'CAST({exact_sql(column)} AS BINARY)' for column in key)} FROM "
            f"(SELECT /*+ {self.hint} */ {order_by(key)} FROM {self.table} WHERE {where} "
            f"ORDER BY {order_by(order) or 'NULL'} LIMIT 1 OFFSET {count - 1}) nth"
        )
        return None if found is None else [from_wire(c)(cell) for c, cell in zip(key, found, strict=True)]

    def _index_misses_rows(self, session: Session) -> bool:
        """Where ß weighs as ss, 'ssz' follows 'ßa' but its prefix 'ss' does not, and a seek passes it."""
        cut = [
            f"CHAR_LENGTH({quote(part.name)}) > {part.prefix:d}" for part in unordered_prefixes(self._schema)
        ]
        return bool(cut and session.row(f"SELECT 1 FROM {self.table} WHERE {' OR '.join(cut)} LIMIT 1"))

    def _ordered_parts(self, session: Session) -> int:
        """How many of the key's columns its index sorts by: up to a prefix or a change of direction."""
        whole = len(list(takewhile(lambda part: not part.prefix, self._schema.key)))
        if whole < 2:
            return whole
        parts = catalog.ordered_indexes(session, self._schema.database, self._schema.table)[0].parts
        return len(list(takewhile(lambda part: part.descending == parts[0].descending, parts[:whole])))
