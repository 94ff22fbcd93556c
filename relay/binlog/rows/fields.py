"""For each column type: its layout in a row image, and the Python expression for its record value."""

from dataclasses import dataclass, replace
from typing import Any

from relay.binlog.rows import temporal
from relay.binlog.rows.binary_json import json_writer
from relay.binlog.rows.decimals import decimal_unpacking
from relay.core.codegen import Scope
from relay.formats.modes import DEFAULT_MODES, ValueModes, mode_converter
from relay.formats.values import STRING_TYPES, UTF8, Format, from_stored
from relay.model.charsets import charset
from relay.model.schema import BLOB_TYPES, INTEGER_BYTES, TEXT_TYPES, Column

_UNSIGNED = {1: "B", 2: "H", 3: "HB", 4: "I", 8: "Q"}


@dataclass(frozen=True, slots=True)
class Field:
    layout: tuple[str, ...]
    """`struct` codes, little-endian unless marked with >. In the expressions, @0, @1… are their values."""
    value: str
    size: str | None = None
    """For a value of variable size: that size. The bytes follow the layout, and `value` calls them `raw`."""
    fallback: str | None = None
    """The value when `value` meets bytes that are not UTF-8."""
    null: str = "None"
    """What a NULL leaves in the row."""
    variable: str | None = None
    """A local variable that takes the value in place of the row."""


def _little_endian(size: int, signed: bool = False) -> tuple[tuple[str, ...], str]:
    *low, high = list(_UNSIGNED[size])
    return (*low, high.lower() if signed else high), "(@0 | @1 << 16)" if low else "@0"


def field_of(
    column: Column, format: Format, scope: Scope, raw_json: bool = False, modes: ValueModes = DEFAULT_MODES
) -> Field:
    if by_mode := mode_converter(column, modes):
        plain = field_of(column, "json", scope)
        return replace(plain, value=f"{scope.bind(by_mode)}({plain.value})")
    kind = column.type
    if kind in INTEGER_BYTES:
        return Field(*_little_endian(INTEGER_BYTES[kind], signed=not column.unsigned))
    if kind == "double":
        return Field(("d",), "@0")
    if kind == "year":
        return Field(("B",), "@0 and @0 + 1900")
    if kind == "decimal":
        return Field(*decimal_unpacking(column.length, column.scale, format, scope))
    if kind in temporal.TYPES:
        return Field(*temporal.TYPES[kind](column, format, scope))
    if kind == "json":
        return _variable(4, "raw" if raw_json else f"{scope.bind(json_writer(format).column_reader())}(raw)")
    convert: Any = from_stored(column, format)
    call = scope.bind(convert)
    if kind == "float":
        return Field(("f",), f"{call}(@0)")
    if kind == "bit":
        return Field((f"{(column.length + 7) // 8}s",), f"{call}({scope.bind(int.from_bytes)}(@0))")
    if kind in ("enum", "set"):
        layout, number = _little_endian(_label_size(column))
        # Subscripting the list or memo itself saves a call.
        return Field(layout, f"{scope.bind(convert.__self__)}[{number}]")
    if kind == "binary":
        # The binlog drops the padding.
        return _variable(1, f"{call}(raw.ljust({column.length:d}, b'\\0'))")
    if kind in STRING_TYPES and column.charset in UTF8:
        return _variable(_prefix_size(column), "raw.decode()", f"{call}(raw)")
    if kind in STRING_TYPES and column.charset in ("latin1", "ascii"):
        return _variable(_prefix_size(column), f"raw.decode() if raw.isascii() else {call}(raw)")
    return _variable(_prefix_size(column), f"{call}(raw)")


def _variable(prefix_size: int, value: str, fallback: str | None = None) -> Field:
    layout, size = _little_endian(prefix_size)
    return Field(layout, value, size, fallback)


def _label_size(column: Column) -> int:
    if column.type == "enum":
        return 1 if len(column.labels) < 256 else 2
    size = (len(column.labels) + 7) // 8
    return size if size <= 4 else 8


def _prefix_size(column: Column) -> int:
    if column.type in ("char", "varchar", "varbinary"):
        return 1 if column.length * charset(column.charset or "binary").width < 256 else 2
    for family in (TEXT_TYPES, BLOB_TYPES):
        if column.type in family:
            return family.index(column.type) + 1
    return 4
