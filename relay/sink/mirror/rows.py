"""Turns change records into the statements that apply them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from confluent_kafka import Message

from relay.core.errors import BadRecord
from relay.formats.json_types import FIELD, typed_after, typed_sql
from relay.formats.values import label_number, label_texts
from relay.model.evolution import Row
from relay.model.schema import Column, TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql.json_sql import TEMPORARY_TABLE
from relay.mysql.session import quote
from relay.mysql.sql import literal, row_sql
from relay.sink.mirror.ddl import is_padded
from relay.sink.target import TargetConnection, joined

_NEW = f"{PREFIX}row"
_DELETE = f"DELETE {_NEW} FROM ".encode()
_IS_PADDED_NUMBER = re.compile(r"\d{5}").fullmatch
_UPSERTS = ("c", "u", "r")
_MOST_ROWS = 5000
# MySQL holds all of a statement's temporary tables until it ends.
_MOST_ROWS_WITH_TEMPORARY_TABLES = 16


class RowWrite(NamedTuple):
    """A statement without its table's name, since a swap may come between preparing and writing."""

    verb: bytes
    rest: bytes
    ending: bytes = b""
    # For an upsert of JSON documents: the number of rows, and the ending that `_clearing` gives.
    rows: int = 0
    clearing: bytes = b""

    @property
    def deletes(self) -> bool:
        return self.verb == _DELETE

    def apply(self, target: TargetConnection, table: str) -> None:
        start = (self.verb, quote(table).encode(), self.rest)
        target.write(statement := b"".join((*start, self.ending)))
        if self.clearing and target.session.upserted_rows() < self.rows:
            target.write(b"".join((*start, self.clearing)))
            if target.session.upserted_rows():
                target.write(statement)


class Renderer:
    def __init__(self, schema: TableSchema) -> None:
        names = [quote(column.name) for column in schema.columns]
        key = schema.key_columns
        # Under a collation or a prefix, the row that an upsert meets may spell its key another way.
        exact = {part.name for part in schema.key if not (part.prefix or schema.column(part.name).collation)}
        changing = [column for column in schema.columns if column.name not in exact] or schema.columns
        self._row = row_sql(schema.columns)
        self._values = f" ({','.join(names)}) VALUES ".encode()
        self._update = f" AS {_NEW} ON DUPLICATE KEY UPDATE {','.join(map(_assignment, changing))}".encode()
        self._key_columns = key
        self._clearing = _clearing(schema)
        # A scan would wait for rows that other members have locked.
        self._where = f" {_NEW} FORCE INDEX (PRIMARY) WHERE ".encode()
        self._listed: Callable[[Mapping[str, Any]], bytes] | None = None
        if not any(column.labels or is_padded(column) for column in key):
            self._listed = row_sql(key)
            self._where += f"({','.join(quote(column.name) for column in key)}) IN ".encode()

    def statements(
        self, records: Iterable[Message], upgrade: Callable[[Row], Row] | None = None
    ) -> list[RowWrite]:
        """No two of the records may have the same key. Those of an earlier schema need its `upgrade`."""
        rows, gone = [], []
        loads = orjson.loads
        render = (lambda row: self._row(upgrade(row))) if upgrade else self._row
        try:
            for record in records:
                if (value := record.value()) is None or (op := (change := loads(value))["op"]) == "d":
                    gone.append(loads(record.key() or b""))
                elif op in _UPSERTS:
                    rows.append(render(typed_after(change) if FIELD in change else change["after"]))
                elif op != "t":
                    raise BadRecord(f"The record's op is {op!r:.20}, not one of c, u, r and d.")
            deletions = self._deletions(gone)
        except orjson.JSONDecodeError as error:
            raise BadRecord(f"The record is not JSON: {error}.") from None
        except (LookupError, TypeError, ValueError):
            raise BadRecord(
                "The record is not a change of this table: it lacks op, after or a key."
            ) from None
        return [*(RowWrite(_DELETE, self._where + each) for each in deletions), *self._upserts(rows)]

    def _upserts(self, rows: list[bytes]) -> Iterator[RowWrite]:
        groups = [(rows, _MOST_ROWS)]
        if self._clearing and (costly := [row for row in rows if TEMPORARY_TABLE in row]):
            plain = [row for row in rows if TEMPORARY_TABLE not in row]
            groups = [(plain, _MOST_ROWS), (costly, _MOST_ROWS_WITH_TEMPORARY_TABLES)]
        for group, most in groups:
            # No row holds a line end, so these can be counted.
            for each in joined(group, most, b",\n"):
                count = each.count(b",\n") + 1 if self._clearing else 0
                yield RowWrite(b"INSERT INTO ", self._values + each, self._update, count, self._clearing)

    def _deletions(self, keys: list[Mapping[str, Any]]) -> list[bytes]:
        if self._listed:
            return [b"(%b)" % each for each in joined(list(map(self._listed, keys)))]
        terms = [" AND ".join(_equals(each, key[each.name]) for each in self._key_columns) for key in keys]
        return list(joined([term.encode() for term in terms], 500, b" OR "))


@lru_cache(maxsize=1024)
def renderer(schema: TableSchema) -> Renderer:
    return Renderer(schema)


def _assignment(column: Column) -> str:
    """MySQL would copy an ENUM or a SET by its text, and so take the 'Y' of ENUM('y', 'Y') for 'y'."""
    name = quote(column.name)
    value = f"{_NEW}.{name}"
    if column.type == "set":
        value = f"CAST({value} AS UNSIGNED)"
    elif column.type == "enum" and not any(map(_IS_PADDED_NUMBER, map(str, label_texts(column)))):
        # Strict mode refuses the number 0, but takes any label's number as a string that is no label.
        value = f"CONVERT(LPAD({value} + 0, 5, '0') USING {column.charset})"
    return f"{name}={value}"


def _clearing(schema: TableSchema) -> bytes:
    """An ending for an upsert that only empties the stored documents which are not exactly the new ones.

    MySQL leaves a row alone if its documents compare equal, as [1] and [1.0] do. Once emptied, they don't.
    """
    aliases = [f"{PREFIX}{index}" for index in range(len(schema.columns))]
    assignments = []
    for column, alias in zip(schema.columns, aliases, strict=True):
        if column.type == "json":
            # JSON_TABLE refuses a bare column of the new row.
            name, new = quote(column.name), f"COALESCE({alias})"
            assignments.append(f"{name}=IF({typed_sql(name)} <=> {typed_sql(new)},{name},JSON_ARRAY())")
    ending = f" AS {_NEW} ({','.join(aliases)}) ON DUPLICATE KEY UPDATE {','.join(assignments)}"
    return ending.encode() if assignments else b""


def _equals(column: Column, value: Any) -> str:
    name = quote(column.name)
    if column.labels:
        return f"{name} = {label_number(column)(value):d}"
    text = literal(column, value)
    if is_padded(column):
        stored = f"CAST(CONVERT({text} USING {column.charset}) AS BINARY)"
        return f"{name} = {text} AND CAST({name} AS BINARY) = {stored}"
    return f"{name} = {text}"
