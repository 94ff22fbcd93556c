"""Cuts a table into chunks in the order of its index, where ranges of keys would miss rows.

An index on a text prefix sorts by the prefix alone. Where ß weighs as ss, 'ssz' follows 'ßa' although its
prefix 'ss' does not, so a seek for a range passes rows by. HANDLER reads such an index entry by entry.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from relay.core.errors import RelayError
from relay.formats.values import from_wire
from relay.model.schema import Column, TableSchema
from relay.mysql import catalog
from relay.mysql.errors import Refused
from relay.mysql.paging import ChunkBounds, prefixes_of, unordered_prefixes
from relay.mysql.session import Session, quote
from relay.mysql.sql import key_in, literal

# Ends a cursor, since one in the order of values means another place.
_IN_INDEX_ORDER = "in index order"
# HANDLER selects no expressions, and these types print in a way that may not identify the value.
_INEXACT_TYPES = ("bit", "double", "enum", "float", "set")
# The optimizer gives up on an index when a list of keys is too long for its memory.
_MOST_KEYS = 1000
_MOST_KEY_BYTES = 256 * 1024


def needs_index_walk(schema: TableSchema, after: list[Any] | None) -> bool:
    """A pass that has begun goes on in the order that its cursor has."""
    key = schema.key_columns
    if after is not None:
        return after[len(key) :] == [_IN_INDEX_ORDER]
    is_readable = not any(column.invisible or column.type in _INEXACT_TYPES for column in key)
    return is_readable and bool(unordered_prefixes(schema))


def has_key_among(schema: TableSchema, keys: Sequence[Sequence[Any]]) -> str:
    """A condition that MySQL answers from the key's index, whatever kind that is."""
    key = schema.key_columns
    if not keys:
        return "FALSE"
    if not needs_index_walk(schema, None):
        return key_in(key, keys)
    # MySQL scans the table for a plain list of VARCHAR values that are longer than their prefix.
    rows = ",".join(f"ROW({','.join(map(typed_literal, key, values))})" for values in keys)
    pairs = [(quote(column.name), f"listed.column_{number}") for number, column in enumerate(key)]
    # 'ßa' and 'ssa' are equal, but their prefixes differ, so they can be two rows.
    texts = [pair for pair, column in zip(pairs, key, strict=True) if column.collation]
    pairs += [(f"CAST({stored} AS BINARY)", f"CAST({listed} AS BINARY)") for stored, listed in texts]
    stored_sql, listed_sql = map(", ".join, zip(*pairs, strict=True))
    return f"({stored_sql}) IN (SELECT {listed_sql} FROM (VALUES {rows}) listed)"


def typed_literal(column: Column, value: Any) -> str:
    sql = literal(column, value)
    return (
        f"CONVERT({sql} USING {column.charset}) COLLATE {quote(column.collation)}"
        if column.collation
        else sql
    )


class IndexWalk:
    """For one pass over a table, in the place of a `Pager`."""

    def __init__(self, session: Session, schema: TableSchema) -> None:
        self._schema = schema
        self._key = schema.key_columns
        self._name = quote(schema.database, schema.table)
        index = catalog.ordered_indexes(session, schema.database, schema.table)[0]
        self._index, self._indexed_columns = quote(index.name), [part.column for part in index.parts]
        self.table, self.hint = f"{self._name} scanned FORCE INDEX ({self._index})", ""

    def finds_keys_quickly(self, session: Session) -> bool:
        """Whether the walk can run, and a lookup of the keys that it lists will use the index."""
        if self._indexed_columns != [column.name for column in self._key]:
            return False
        try:
            self.next_keys(session, None, 1)
        except Refused:
            return False  # HANDLER needs SELECT on the whole table.
        return True

    def page(self, session: Session, after: list[Any] | None, count: int) -> ChunkBounds:
        keys, has_more = self.next_keys(session, after and after[:-1], count)
        where = has_key_among(self._schema, keys)
        return ChunkBounds(where, [*keys[-1], _IN_INDEX_ORDER] if has_more else None)

    def next_keys(
        self, session: Session, after: list[Any] | None, count: int
    ) -> tuple[list[list[Any]], bool]:
        """At most `count` keys that follow the key `after` in the index, and whether more may follow."""
        start, count = "FIRST", min(count, _MOST_KEYS)
        if after is not None:
            start = f"> ({', '.join(map(literal, self._key, prefixes_of(self._schema, after)))})"
        readers = {column.name: from_wire(column) for column in self._key}
        keys: list[list[Any]] = []
        size = 0
        session.execute(f"HANDLER {self._name} OPEN AS walked")
        try:
            with closing(
                session.raw_rows(f"HANDLER walked READ {self._index} {start} LIMIT {count:d}")
            ) as rows:
                for row in rows:
                    keys.append([read(row[name]) for name, read in readers.items()])
                    if (size := size + sum(len(row[name]) for name in readers)) > _MOST_KEY_BYTES:
                        return keys, True
        finally:
            # An open handler would hold up DDL.
            with suppress(RelayError):
                session.execute("HANDLER walked CLOSE")
        return keys, len(keys) == count
