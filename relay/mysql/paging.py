"""Finds the keys that cut a table into chunks, whatever order its index has."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from relay.mysql.session import Session, quote
from relay.records.schema import Column, TableSchema
from relay.records.sql import exact_sql, key_up_to, order_by
from relay.records.values import from_wire

# Collations that give each character one weight.
_PLAIN_COLLATIONS = ("_bin", "_general_ci", "latin1_swedish_ci")


class Pager:
    """For one pass over a table. Its rows are read with `SELECT /*+ {hint} */ ... FROM {table}`."""

    def __init__(self, session: Session, schema: TableSchema) -> None:
        self._schema = schema
        self._key = schema.key_columns
        self.table = quote(schema.database, schema.table) + " scanned"
        if self._index_misses_rows(session):
            self.hint, self._in_order = "", len(self._key)
            self.table += " USE INDEX ()"
        else:
            # MySQL may otherwise read a long range from the table's first row. Unlike FORCE INDEX, a hint
            # does not fail where the key has another name.
            self.hint, self._in_order = "INDEX(scanned PRIMARY)", self._ordered_parts(session)

    def end(self, session: Session, start: str, count: int) -> list[Any] | None:
        """Ends a chunk of at most `count` of the rows that `start` selects. None if fewer are left."""
        key = self._key
        bound = self._nth(session, start, count, key[: self._in_order])
        if bound is None or self._in_order == len(key):
            return bound
        # Any value can end a chunk, and MySQL seeks only to text that fits the index's prefix.
        short = [
            value[: part.prefix] if part.prefix and column.collation and type(value) is str else value
            for part, column, value in zip(self._schema.key, key, bound, strict=True)
        ]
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
            f"CHAR_LENGTH({quote(part.name)}) > {part.prefix:d}"
            for part, column in zip(self._schema.key, self._key, strict=True)
            if part.prefix and column.collation and not column.collation.endswith(_PLAIN_COLLATIONS)
        ]
        return bool(cut and session.row(f"SELECT 1 FROM {self.table} WHERE {' OR '.join(cut)} LIMIT 1"))

    def _ordered_parts(self, session: Session) -> int:
        """How many of the key's columns its index sorts by: up to a prefix or a change of direction."""
        whole = len(list(takewhile(lambda part: not part.prefix, self._schema.key)))
        if whole < 2:
            return whole
        listed = session.rows(f"SHOW INDEX FROM {quote(self._schema.database, self._schema.table)}")
        return len(list(takewhile(lambda row: row[5] == listed[0][5], listed[:whole])))
