"""Reads the rows of a table that refer to given parents, as a read view shows them."""

import hashlib
from collections.abc import Generator, Iterable, Sequence
from itertools import count
from typing import Any

import orjson

from relay.cdc.cascades.reach import Cascades, ForeignKey
from relay.cdc.cascades.views import Doubt, ReadView
from relay.formats.json_types import typed_sql
from relay.formats.values import STRING_TYPES, column_bytes, from_wire
from relay.model.changes import Row
from relay.model.names import fold_name
from relay.model.schema import INTEGER_BYTES, Column, TableName, TableSchema
from relay.mysql import catalog
from relay.mysql.row_source import RowSource
from relay.mysql.session import Session, quote
from relay.mysql.sql import exact_sql, key_in

# The values of a foreign key's columns, in the order of its `pairs`.
Reference = Sequence[Any]

# Their collations give equal text equal weights, apart from padding.
_COMPARABLE_CHARSETS = ("utf8mb4", "utf8mb3", "latin1", "ascii")
_WEIGHTS_PER_QUERY = 500
_numbers = count()


class ChildTable:
    """A table as it was defined when a view was opened. Making one raises `Doubt` if it has changed since.

    Its rows have the published columns, if any, and those that keys are made of.
    """

    def __init__(
        self,
        session: Session,
        view: ReadView,
        name: TableName,
        whole: TableSchema,
        cascades: Cascades,
        unpublished: frozenset[str],
    ) -> None:
        self._session = session
        self.name = name
        self.number = next(_numbers)
        self.whole = whole
        self.keys = cascades.by_child[name]
        # In a view, information_schema also shows the past.
        self.definition = set(view.select(_definitions_sql(session, [name])))
        if changed_tables(session, [self]):
            raise Doubt("the table has been altered since")
        needed = cascades.columns_of(name) | {fold_name(part.name) for part in whole.key}
        self.schema = whole.without(frozenset(each for each in unpublished if fold_name(each) not in needed))
        self.columns = {fold_name(column.name): column for column in self.schema.columns}
        if not needed <= self.columns.keys():
            raise Doubt("the relay cannot see a column of its keys")
        if any(map(catalog.may_hide_characters, self.schema.columns)):
            raise Doubt("information_schema may hide part of a label")
        self._expressions = [
            fold_name(column.expression)
            for column in catalog.columns(session, name[0], [name[1]])
            if column.expression
        ]
        self._source = RowSource(session, self.schema, quote(*name), "")
        self._readers = [(column.name, from_wire(column)) for column in self.schema.columns]
        self._selected = ", ".join(
            f"CAST({typed_sql(quote(column.name)) if column.type == 'json' else exact_sql(column)} AS BINARY)"
            for column in self.schema.columns
        )
        self._key_names = [part.name for part in whole.key]

    def identity(self, row: Row) -> bytes:
        """The same for all versions of a row that have the same key. Without a key, for equal rows."""
        if self._key_names:
            return orjson.dumps([row[name] for name in self._key_names])
        return hashlib.sha256(orjson.dumps(row)).digest()

    def require_like(self, key: ForeignKey, parent: dict[str, Column], *, copies_values: bool) -> None:
        """Raises `Doubt` unless a parent's value means the same in the child's column as in its own."""
        for name, referenced in key.pairs:
            column = self.columns[name]
            is_odd = column.type in ("float", "double") or (
                column.type in STRING_TYPES and column.charset not in _COMPARABLE_CHARSETS
            )
            if is_odd or _kind(column, copies_values) != _kind(parent[referenced], copies_values):
                raise Doubt(f"the relay cannot match the type of {column.name} with its parent's")

    def require_no_dependants(self, names: Iterable[str]) -> None:
        if any(quote(name) in expression for name in names for expression in self._expressions):
            raise Doubt("a generated column depends on the foreign key")

    def select(
        self, view: ReadView, key: ForeignKey, references: list[Reference]
    ) -> Generator[Any, None, None]:
        """Each row's undecoded cells, for `row`. The table is closed to DDL until the last has been taken."""
        where = key_in([self.columns[name] for name, _ in key.pairs], references)
        hint = f"/*+ {self._source.hint} */" if self._source.hint else ""
        return view.select(f"SELECT {hint} {self._selected} {self._source.clauses(where, [])}")

    def row(self, cells: Sequence[bytes | None]) -> Row:
        pairs = zip(self._readers, cells, strict=True)
        return {name: None if cell is None else read(cell) for (name, read), cell in pairs}

    def references(self, key: ForeignKey, rows: Iterable[Row]) -> list[Reference]:
        names = [self.columns[name].name for name, _ in key.pairs]
        return [[row[name] for name in names] for row in rows]

    def telltales(self, key: ForeignKey, references: list[Reference]) -> list[bytes] | None:
        """Bytes of which a rows event must hold some to concern these parents. None if there are no such."""
        for index, (name, _) in enumerate(key.pairs):
            column = self.columns[name]
            if size := INTEGER_BYTES.get(column.type):
                return [
                    each[index].to_bytes(size, "little", signed=not column.unsigned) for each in references
                ]
        return None

    def comparable(self, key: ForeignKey, references: list[Reference]) -> list[bytes | None]:
        """Bytes that are equal where MySQL takes the references for equal. None for one with a NULL."""
        parts = []
        for index, (name, _) in enumerate(key.pairs):
            column, values = self.columns[name], [reference[index] for reference in references]
            parts.append(self._weights(column, values) if column.type in STRING_TYPES else values)
        return [None if None in values else orjson.dumps(values) for values in zip(*parts, strict=True)]

    def _weights(self, column: Column, values: list[Any]) -> list[str | None]:
        texts = [None if value is None else column_bytes(column, value) for value in values]
        distinct = list({text for text in texts if text is not None})
        weights: dict[bytes | None, str | None] = {None: None}
        for start in range(0, len(distinct), _WEIGHTS_PER_QUERY):
            part = distinct[start : start + _WEIGHTS_PER_QUERY]
            calls = (
                f"WEIGHT_STRING(_{column.charset} x'{text.hex()}' COLLATE {column.collation})"
                for text in (b" ", *part)
            )
            [(space, *found)] = self._session.rows(f"SELECT {', '.join(calls)}")
            for text, weight in zip(part, found, strict=True):
                while space and _ignores_padding(column) and weight.endswith(space):
                    weight = weight.removesuffix(space)
                weights[text] = weight.hex()
        return [weights[text] for text in texts]


def changed_tables(session: Session, tables: Sequence[ChildTable]) -> list[ChildTable]:
    """MySQL refuses an old view most tables that have been altered, but not a swap of two names."""
    now: dict[Any, set[Any]] = {}
    for row in session.rows(_definitions_sql(session, [table.name for table in tables])):
        now.setdefault(row[:2], set()).add(row)
    found = list(now.values())
    return [table for table in tables if table.definition not in found]


def _definitions_sql(session: Session, names: Sequence[TableName]) -> str:
    by_database: dict[str, list[str]] = {}
    for database, table in names:
        by_database.setdefault(database, []).append(table)
    escape = session.connection.escape
    return " UNION ALL ".join(
        f"SELECT table_schema, table_name, {fields} FROM information_schema.{source}"
        f" WHERE table_schema = {escape(database)} AND table_name IN {escape(tables)}"
        for database, tables in by_database.items()
        for source, fields in (
            ("tables", "'', CAST(create_time AS CHAR)"),
            ("columns", "column_name, CONCAT(ordinal_position, ' ', column_type)"),
        )
    )


def _ignores_padding(column: Column) -> bool:
    return "_0900_" not in (column.collation or "")


def _kind(column: Column, copies_values: bool) -> object:
    if column.type in STRING_TYPES and _ignores_padding(column) and not copies_values:
        return column.collation
    length = 0 if column.type in ("varchar", "varbinary") else column.length
    return column.type, column.unsigned, length, column.scale, column.collation, column.labels
