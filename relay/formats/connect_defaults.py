"""A column's default, as Debezium puts it into a Connect schema."""

import re
from typing import Any

from relay.formats.debezium_rows import row_converter
from relay.formats.modes import OutOfRange, ValueModes
from relay.formats.python_values import from_python, to_python
from relay.formats.values import BYTES_TYPES, STRING_TYPES, base64_text, from_wire
from relay.model.schema import GEOMETRY_TYPES, Column, TableSchema
from relay.model.sql_text import unquote

_ONLY_EXPRESSIONS = ("json", "vector", *GEOMETRY_TYPES)
_BITS = re.compile(r"b'([01]+)'")


def default_value(column: Column, sql: str, modes: ValueModes) -> Any:
    """`sql` is as SHOW CREATE TABLE prints it. None for an expression, or if the column can't hold it.

    That happens where the default was read after a later statement had changed the column's type.
    """
    try:
        return _value(column, sql, modes)
    except (ValueError, ArithmeticError, OutOfRange):
        return None


def _value(column: Column, sql: str, modes: ValueModes) -> Any:
    if sql.startswith("CURRENT_TIMESTAMP") and column.type in ("datetime", "timestamp"):
        # Debezium writes the epoch, except for a TIMESTAMP that may be NULL.
        if column.type == "timestamp":
            return None if column.nullable else "1970-01-01T00:00:00Z"
        plain: Any = "1970-01-01T00:00:00"
    else:
        plain = _json_value(column, sql)
    convert = row_converter(TableSchema("", "", (column,)), modes, is_snapshot=False)
    return convert({column.name: plain})[column.name]


def _json_value(column: Column, sql: str) -> Any:
    if column.type == "bit":
        return from_python(column, int(bits[1], 2)) if (bits := _BITS.fullmatch(sql)) else None
    if column.type in BYTES_TYPES and sql.startswith("0x"):
        return base64_text(bytes.fromhex(sql[2:]))
    if not sql.startswith("'") or column.type in _ONLY_EXPRESSIONS:
        return None
    text = unquote(sql)
    if column.type in (*STRING_TYPES, "enum", "set"):
        return text
    value = from_wire(column)(text.encode())
    # By way of Python's types, which checks the range and gives a decimal the column's scale.
    return from_python(column, (to_python(column) or (lambda same: same))(value))
