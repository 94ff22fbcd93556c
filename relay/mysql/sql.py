"""`json`-format values and column types as exact SQL."""

import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import orjson
from orjson import Fragment

from relay.core.codegen import Scope
from relay.core.errors import BadRecord
from relay.formats.values import (
    STRING_TYPES,
    UTF8,
    as_float32,
    base64_text,
    column_bytes,
    label_number,
    label_texts,
)
from relay.model.schema import INTEGER_BYTES, Column
from relay.mysql.json_sql import json_literal
from relay.mysql.session import quote

# The literals below are double-quoted and use backslash escapes, so the mode is set in full.
SESSION_SETTINGS = (
    "SET NAMES utf8mb4, time_zone = '+00:00', "
    "sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
)

_ILL_TYPED = (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError, struct.error)
_IS_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch
_ESCAPE = re.compile(rb"\\(?:u00(..)|(f)|.)")
# Hex doubles a value, which brings a large one over max_allowed_packet sooner than base64 does.
_LONGEST_HEX = 65_535
_PLAIN_INTEGERS = (*INTEGER_BYTES, "year", "bit")
_PLAIN_STRINGS = ("date", "datetime", "time")


def type_sql(column: Column) -> str:
    sql = column.type
    if column.labels:
        sql += "(" + ",".join(f"x'{label.hex()}'" for label in column.labels) + ")"
    elif column.type == "decimal":
        sql += f"({column.length:d},{column.scale:d})"
    elif column.type in ("char", "varchar", "binary", "varbinary", "bit", "vector"):
        sql += f"({column.length:d})"
    elif column.scale:
        sql += f"({column.scale:d})"
    if column.unsigned:
        sql += " unsigned"
    if column.collation:
        sql += f" CHARACTER SET {column.charset} COLLATE {quote(column.collation)}"
    return sql


def exact_sql(column: Column) -> str:
    """An expression whose bytes identify the stored value. `values.from_wire` reads them."""
    name = quote(column.name)
    if column.type in INTEGER_BYTES or column.type == "decimal":
        # ZEROFILL, which implies UNSIGNED, pads the bare column.
        return f"({name} + 0)" if column.unsigned else name
    if column.type in ("year", "bit", "enum", "set"):
        return f"CAST({name} AS UNSIGNED)"
    if column.type in ("float", "double"):
        # A FLOAT prints six digits, and CONCAT or CAST cuts a DOUBLE to 22 characters. JSON keeps them all.
        return f"CAST(CAST({name} AS JSON) AS BINARY)"
    if column.type in (*_PLAIN_STRINGS, "timestamp"):
        return name
    return f"CAST({name} AS BINARY)"


def _only(kind: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise TypeError
        return value

    return check


def _double(value: float) -> Any:
    # SQL reads -0.0 as a DECIMAL, which has no negative zero.
    return Fragment(b"-0e0") if not value and math.copysign(1, value) < 0 else value + 0.0


def _decimal(value: str) -> Fragment:
    # Quoted, it would be compared as a double.
    if not _IS_DECIMAL(value):
        raise ValueError
    return Fragment(value)


def _enum(column: Column) -> Callable[[Any], Any]:
    number, labels = label_number(column), label_texts(column)
    # Strict mode refuses the number 0, but takes a string of zeros that is no label.
    zero = next((zeros for zeros in ("0", "00", "000", "0000") if zeros not in labels), "00000")
    no_label = Fragment(f"CONVERT('{zero}' USING {column.charset})")
    return lambda value: number(value) or no_label


def _converter(column: Column) -> Callable[[Any], Any]:
    """A value that is not null -> what orjson will write as its SQL literal."""
    if column.type in _PLAIN_INTEGERS:
        return _only(int)
    if column.type in _PLAIN_STRINGS:
        return _only(str)
    if column.type == "enum":
        return _enum(column)
    if column.type == "set":
        return label_number(column)
    simple: dict[str, Callable[[Any], Any]] = {
        "double": _double,
        "float": lambda value: _double(as_float32(value)),
        "decimal": _decimal,
        "timestamp": lambda value: value.removesuffix("Z"),
        "json": json_literal,
    }
    if column.type in simple:
        return simple[column.type]
    introducer = f"_{column.charset} " if column.type in STRING_TYPES else ""
    keeps_ascii = column.type in STRING_TYPES and column.charset != "swe7"

    def as_bytes(value: Any) -> Any:
        if keeps_ascii and type(value) is str and (column.charset in UTF8 or value.isascii()):
            return value
        raw = column_bytes(column, value)
        if len(raw) > _LONGEST_HEX and not introducer:
            return Fragment(f"FROM_BASE64('{base64_text(raw)}')")
        # Bytes that are no text go in as binary, which MySQL copies without a warning.
        return Fragment(f"{introducer if type(value) is str else ''}x'{raw.hex()}'")

    return as_bytes


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return bytes.fromhex(escape[1].decode())
    return b"\f" if escape[2] else escape[0]


def _listed(values: list[Any]) -> bytes:
    """A JSON array's items are SQL literals already, but for two escapes that MySQL lacks."""
    sql = orjson.dumps(values)[1:-1]
    if 0x5C in sql and (b"\\u" in sql or b"\\f" in sql):
        return _ESCAPE.sub(_unescape, sql)
    return sql


def literal(column: Column, value: Any) -> str:
    try:
        return _listed([None if value is None else _converter(column)(value)]).decode()
    except _ILL_TYPED:
        raise BadRecord(f"Column {column.name} has a value that is no {column.type}.") from None


def row_sql(columns: Sequence[Column]) -> Callable[[Mapping[str, Any]], bytes]:
    """A function from a row to its parenthesised SQL values, in the order of `columns`."""
    return _row_sql(tuple(columns))


@lru_cache(maxsize=1024)
def _row_sql(columns: tuple[Column, ...]) -> Callable[[Mapping[str, Any]], bytes]:
    def blame(row: Mapping[str, Any]) -> BadRecord:
        for column in columns:
            if not isinstance(row, Mapping) or column.name not in row:
                return BadRecord(f"The row has no column {column.name}.")
            literal(column, row[column.name])
        return BadRecord("The row can't be written as SQL.")

    scope = Scope()
    items = []
    for column in columns:
        fetch = f"(v := row[{scope.bind(column.name)}])"
        ready = f"{fetch} is None"
        if column.type in _PLAIN_INTEGERS:
            ready = f"type({fetch}) is int or v is None"
        elif column.type in _PLAIN_STRINGS or (column.type in STRING_TYPES and column.charset in UTF8):
            ready = f"type({fetch}) is str or v is None"
        items.append(f"v if {ready} else {scope.bind(_converter(column))}(v)")
    return scope.function(
        "row_sql",
        "row",
        [
            f"try: return b'(%b)' % {scope.bind(_listed)}([{', '.join(items)}])",
            f"except {scope.bind(_ILL_TYPED)}: raise {scope.bind(blame)}(row) from None",
        ],
    )


def order_by(key: Sequence[Column]) -> str:
    return ", ".join(quote(column.name) for column in key)


def _compare(column: Column, operator: str, value: Any) -> str:
    name = quote(column.name)
    if column.type == "set":
        return f"CAST({name} AS UNSIGNED) {operator} {literal(column, value)}"
    if column.type != "enum":
        return f"{name} {operator} {literal(column, value)}"
    # An index orders an ENUM by number, and serves only equality on it.
    number = label_number(column)(value)
    first = {">": number + 1, "=": number}.get(operator, 0)
    last = {">": len(column.labels), "<": number - 1}.get(operator, number)
    # One number is listed twice: MySQL sorts all the rows if it takes the column for a constant.
    numbers = ",".join(map(str, [*range(first, last + 1), last]))
    return f"{name} IN ({numbers})" if first <= last else "FALSE"


def _expanded(key: Sequence[Column], values: Sequence[Any], operator: str, final: str) -> str:
    """MySQL scans for (a, b) > (1, 2), and seeks for a > 1 OR (a = 1 AND b > 2)."""
    terms: list[str] = []
    equal: list[str] = []
    for column, value in zip(key, values, strict=True):
        terms.append(
            " AND ".join([*equal, _compare(column, final if column is key[-1] else operator, value)])
        )
        equal.append(_compare(column, "=", value))
    return "(" + " OR ".join(terms) + ")"


def key_in(key: Sequence[Column], keys: Sequence[Sequence[Any]]) -> str:
    if any(column.type in ("enum", "set") for column in key):
        terms = (
            " AND ".join(_compare(c, "=", v) for c, v in zip(key, values, strict=True)) for values in keys
        )
        return "(" + " OR ".join(terms) + ")"
    names, as_sql = [column.name for column in key], row_sql(key)
    listed = b",".join(as_sql(dict(zip(names, values, strict=True))) for values in keys)
    return f"({order_by(key)}) IN ({listed.decode()})"


def key_after(key: Sequence[Column], values: Sequence[Any]) -> str:
    return _expanded(key, values, ">", ">")


def key_up_to(key: Sequence[Column], values: Sequence[Any]) -> str:
    """Includes the given key."""
    return _expanded(key, values, "<", "<=")
