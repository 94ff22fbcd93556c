"""Cuts a table into chunks in the order of its index, where ranges of keys would miss rows.

An index on a text prefix sorts by the prefix alone. Where ß weighs as ss, 'ssz' follows 'ßa' although its
prefix 'ss' does not, so a seek for a range passes rows by. HANDLER reads such an index entry by entry.
"""

from contextlib import closing, suppress
from typing import Any

from relay.core.errors import RelayError
from relay.formats.values import from_wire
from relay.model.schema import TableSchema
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
        # For a list of CHAR or VARCHAR values that are longer than their prefix, MySQL scans the table.
        if any(
            p.prefix and c.type in ("char", "varchar")
            for p, c in zip(self._schema.key, self._key, strict=True)
        ):
            return False
        try:
            self.next_keys(session, None, 1)
        except Refused:
            return False  # HANDLER needs SELECT on the whole table.
        return True

    def page(self, session: Session, after: list[Any] | None, count: int) -> ChunkBounds:
        keys, has_more = self.next_keys(session, after and after[:-1], count)
        where = key_in(self._key, keys) if keys else "FALSE"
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
