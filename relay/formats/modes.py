"""Debezium's modes: other ways to write decimals, times, binary values, BIGINT UNSIGNED and BOOLEAN."""

from base64 import urlsafe_b64encode
from binascii import a2b_base64
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from relay.core.errors import Stop
from relay.formats import debezium
from relay.formats.values import BYTES_TYPES
from relay.model.names import fold_name
from relay.model.schema import Column, TableName

DecimalMode = Literal["precise", "double", "string"]
TimeMode = Literal["adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"]
BinaryMode = Literal["bytes", "base64", "base64-url-safe", "hex"]
UnsignedBigintMode = Literal["long", "precise"]
BooleanMode = Literal["never", "ddl", "tinyint1"]

FORMATS_WITH_SCHEMAS = ("debezium-schemas", "avro")

_Converter = Callable[[Any], Any]
_DAY_US = 86_400_000_000
_PER_MILLISECOND = {"connect": 1, "microseconds": 1000, "nanoseconds": 1_000_000}


@dataclass(frozen=True, slots=True)
class ValueModes:
    """The `json` format has no modes."""

    decimal: DecimalMode = "precise"
    time: TimeMode = "adaptive_time_microseconds"
    binary: BinaryMode = "bytes"
    unsigned_bigint: UnsignedBigintMode = "long"
    boolean: BooleanMode = "never"
    boolean_columns: frozenset[str] = frozenset()
    """What `boolean` comes to for one table, in lower case."""

    def is_boolean(self, column: Column) -> bool:
        return column.type == "tinyint" and fold_name(column.name) in self.boolean_columns

    def shared(self) -> dict[str, Any]:
        return {
            f"{name.replace('_', '-')}-mode": getattr(self, name)
            for name in ("decimal", "time", "binary", "unsigned_bigint", "boolean")
            if getattr(self, name) != getattr(DEFAULT_MODES, name)
        }

    def of_table(self, name: TableName) -> dict[str, Any]:
        return self.shared()


DEFAULT_MODES = ValueModes()


@dataclass(frozen=True, slots=True)
class Declared:
    """What a table's DDL says and the binlog does not. Columns are named in lower case."""

    defaults: tuple[tuple[str, str], ...] = ()
    booleans: frozenset[str] = frozenset()


class OutOfRange(Stop):
    def __init__(self, column: Column, value: str, mode: TimeMode) -> None:
        super().__init__(
            f"Column {column.name} holds {value}, which --time-mode {mode} can't write. "
            "Leave that option out, or exclude the column."
        )


def mode_converter(column: Column, modes: ValueModes) -> _Converter | None:
    """A `json` value that is not NULL -> the mode's value. None where the modes leave the column alone."""
    if column.type == "decimal":
        return {"double": float, "string": str}.get(modes.decimal)
    if column.type in BYTES_TYPES:
        return {"hex": _hex, "base64-url-safe": _url_safe}.get(modes.binary)
    if column.type == "bigint" and column.unsigned and modes.unsigned_bigint == "precise":
        return debezium.decimal
    if column.type in ("date", "time", "datetime") and modes.time != DEFAULT_MODES.time:
        return _iso_text(column) if modes.time == "isostring" else _count(column, modes.time)
    return bool if modes.is_boolean(column) else None


def _hex(base64: str) -> str:
    return a2b_base64(base64).hex()


def _url_safe(base64: str) -> str:
    return urlsafe_b64encode(a2b_base64(base64)).decode()


def _count(column: Column, mode: TimeMode) -> _Converter | None:
    usual = 1000 if column.type == "time" or column.scale > 3 else 1
    if column.type == "date" or (wanted := _PER_MILLISECOND[mode]) == usual:
        return None
    read = debezium.from_text(column, keeps_zeros=True)
    is_time_of_day = column.type == "time" and mode == "connect"

    def convert(text: str) -> int | None:
        if (count := read(text.encode())) is None:
            return None
        if is_time_of_day and not 0 <= count <= _DAY_US:
            raise OutOfRange(column, "a TIME that is negative or above 24 hours", mode)
        scaled: int = count * wanted // usual
        if scaled.bit_length() > 63:
            raise OutOfRange(column, "a DATETIME outside the years 1678 to 2261", mode)
        return scaled

    return convert


def _iso_text(column: Column) -> _Converter:
    if column.type == "time":
        microseconds = debezium.from_text(column, keeps_zeros=True)

        def time_of_day(text: str) -> str:
            if not 0 <= microseconds(text.encode()) < _DAY_US:
                raise OutOfRange(column, "a TIME that is negative, or of 24 hours or more", "isostring")
            return debezium.without_trailing_zeros(text) + "Z"

        return time_of_day
    days = debezium.from_text(replace(column, type="date", nullable=True), keeps_zeros=True)
    epoch = "1970-01-01Z" if column.type == "date" else "1970-01-01T00:00:00Z"
    no_date = None if column.nullable else epoch
    return lambda text: (
        no_date if days(text[:10].encode()) is None else debezium.without_trailing_zeros(text) + "Z"
    )
