"""Converts between a row's values, which are the `json` format's, and Python's own types.

| Column                    | Python                                                        |
|---------------------------|---------------------------------------------------------------|
| Integers, YEAR, BIT       | int                                                           |
| FLOAT, DOUBLE; DECIMAL    | float; Decimal                                                |
| DATE; DATETIME; TIMESTAMP | date; naive datetime; datetime in UTC. A zero date stays text |
| TIME                      | timedelta                                                     |
| Text, ENUM; SET           | str; frozenset of str                                         |
| Binary, blobs             | bytes                                                         |
| JSON                      | what `json.loads` gives                                       |
| Geometry; VECTOR          | Geometry; list of float                                       |
"""

import json
import math
import re
import struct
from binascii import a2b_base64
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any, NamedTuple

import orjson

from relay.formats.values import (
    BYTES_TYPES,
    STRING_TYPES,
    Converter,
    as_float32,
    base64_text,
    from_stored,
    label_texts,
    short_float,
)
from relay.model.changes import Row
from relay.model.charsets import charset
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, INTEGER_BYTES, TEXT_TYPES, Column, TableSchema

_DECIMALS = Context(prec=100)
_DATE_TEXT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,6})?Z?)?")
_LONGEST_TIME = timedelta(hours=838, minutes=59, seconds=59)


class Geometry(NamedTuple):
    wkb: bytes
    srid: int = 0


class Unfit(ValueError):
    """The column cannot hold the value. The message says what it takes, and never quotes the value."""


def python_row(schema: TableSchema) -> Callable[[Row], dict[str, Any]]:
    """The result makes a new dict, and also takes part of a row, such as its key."""
    converters = {each.name: convert for each in schema.columns if (convert := to_python(each))}
    return lambda row: {
        name: value if value is None or name not in converters else converters[name](value)
        for name, value in row.items()
    }


def to_python(column: Column) -> Converter | None:
    """For a value that is not NULL. None where the row's value is Python's already."""
    kind = column.type
    if kind in (*STRING_TYPES, "enum"):
        return as_text(column)
    if kind in BYTES_TYPES:
        return a2b_base64
    if kind in GEOMETRY_TYPES:
        return lambda shape: Geometry(a2b_base64(shape["wkb"]), shape["srid"])
    if kind == "set":
        text = as_text(column)
        return lambda value: frozenset(filter(None, text(value).split(",")))
    return _TO_PYTHON.get(kind)


def as_text(column: Column) -> Callable[[Any], str]:
    """A value as a string, also where the row has text as bytes or labels as a number."""
    if column.type in ("enum", "set"):
        labels = from_stored(column, "debezium")
        return lambda value: labels(value) if isinstance(value, int) else value
    if column.type in STRING_TYPES:
        return lambda value: value if type(value) is str else value["text"]
    return str


def _or_text(parse: Converter) -> Converter:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError:
            return text

    return convert


def _duration(text: str) -> timedelta:
    clock, _, fraction = text.lstrip("-").partition(".")
    hours, minutes, seconds = map(int, clock.split(":"))
    size = timedelta(0, (hours * 60 + minutes) * 60 + seconds, int(fraction.ljust(6, "0")))
    return -size if text.startswith("-") else size


def _floats(value: list[float] | str) -> list[float]:
    if isinstance(value, list):
        return value.copy()
    raw = a2b_base64(value)
    return list(struct.unpack(f"<{len(raw) // 4}f", raw))


_TO_PYTHON: dict[str, Converter] = {
    "decimal": Decimal,
    "date": _or_text(date.fromisoformat),
    "datetime": _or_text(datetime.fromisoformat),
    "timestamp": _or_text(datetime.fromisoformat),
    "time": _duration,
    "json": lambda text: orjson.loads(str(text)),
    "vector": _floats,
}


def from_python(column: Column, value: Any) -> Any:
    """The row's value. It rounds as the column's type demands, and raises `Unfit` for all else."""
    if value is None:
        _require(column.nullable or column.type == "json", "a value other than None")
        return None if column.nullable else "null"
    kind = column.type
    if kind in STRING_TYPES:
        _require(isinstance(value, str), "a str")
        try:
            raw = charset(column.charset or "binary").encode(value)
        except UnicodeError:
            raise Unfit(f"characters that {column.charset} has") from None
        _require_size(column, len(raw if kind in TEXT_TYPES else value))
        return str(value.rstrip(" ") if kind == "char" else value)
    if kind in BYTES_TYPES:
        _require(isinstance(value, bytes | bytearray), "bytes")
        _require_size(column, len(value))
        return base64_text(value.ljust(column.length, b"\0") if kind == "binary" else value)
    if kind in GEOMETRY_TYPES:
        _require(isinstance(value, Geometry), "a Geometry")
        return {"wkb": base64_text(value.wkb), "srid": value.srid}
    try:
        return _FROM_PYTHON[kind](column, value)
    except (ArithmeticError, struct.error):
        raise Unfit("a smaller number") from None


def _require(holds: object, wanted: str) -> None:
    if not holds:
        raise Unfit(wanted)


def _require_size(column: Column, size: int) -> None:
    large = TEXT_TYPES if column.type in TEXT_TYPES else BLOB_TYPES
    most = 256 ** (large.index(column.type) + 1) - 1 if column.type in large else column.length
    _require(size <= most, f"a length of at most {most}")


def _integer(column: Column, value: Any) -> int:
    bits = column.length if column.type == "bit" else 8 * INTEGER_BYTES.get(column.type, 0)
    low = 0 if column.unsigned or column.type in ("bit", "year") else -(1 << bits - 1)
    low, high = (1901, 2155) if column.type == "year" else (low, low + (1 << bits) - 1)
    _require(isinstance(value, int) and (low <= value <= high or value == 0), f"an int from {low} to {high}")
    return int(value)


def _float(column: Column, value: Any) -> float:
    _require(isinstance(value, int | float) and math.isfinite(value), "a finite float")
    return short_float(as_float32(value)) if column.type == "float" else float(value)


def _decimal(column: Column, value: Any) -> str:
    _require(isinstance(value, Decimal | int) and Decimal(value).is_finite(), "a finite Decimal or an int")
    rounded = Decimal(value).quantize(Decimal(1).scaleb(-column.scale), "ROUND_HALF_UP", _DECIMALS)
    digits = column.length - column.scale
    _require(not rounded or rounded.adjusted() < digits, f"at most {digits} digits before the point")
    _require(rounded >= 0 or not column.unsigned, "no negative number")
    return f"{rounded or rounded.copy_abs():f}"


def _fraction(column: Column, microseconds: int) -> str:
    return f".{microseconds:06}"[: column.scale + 1] if column.scale else ""


def _date(column: Column, value: Any) -> str:
    if isinstance(value, str) and _DATE_TEXT.fullmatch(value) and value.startswith("0000-00-00"):
        return value
    if column.type == "date":
        _require(isinstance(value, date) and not isinstance(value, datetime), "a date")
        return str(value.isoformat())
    has_zone = column.type == "timestamp"
    wanted = f"a datetime {'with' if has_zone else 'without'} a time zone"
    _require(isinstance(value, datetime) and (value.utcoffset() is not None) == has_zone, wanted)
    moment: datetime = value.astimezone(UTC).replace(tzinfo=None) if has_zone else value
    return moment.isoformat(timespec="seconds") + _fraction(column, moment.microsecond) + "Z" * has_zone


def _time(column: Column, value: Any) -> str:
    _require(isinstance(value, timedelta) and abs(value) <= _LONGEST_TIME, "a timedelta within 838:59:59")
    minutes, seconds = divmod(abs(value) // timedelta(seconds=1), 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{_fraction(column, abs(value).microseconds)}"
    return f"-{text}" if value < timedelta() and text.strip("0:.") else text


def _labels(column: Column, value: Any) -> str:
    labels = label_texts(column)
    if column.type == "enum":
        _require(isinstance(value, str) and (value in labels or not value), "one of its labels")
        return str(value)
    _require(isinstance(value, set | frozenset) and value <= set(labels), "a set of its labels")
    return ",".join(label for label in labels if label in value)


def _document(_column: Column, value: Any) -> str:
    def in_mysql_order(members: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(sorted(members, key=lambda member: (len(member[0].encode()), member[0].encode())))

    try:
        document = json.loads(json.dumps(value, allow_nan=False), object_pairs_hook=in_mysql_order)
    except (TypeError, ValueError):
        raise Unfit("what json.dumps takes") from None
    return json.dumps(document, ensure_ascii=False)


def _vector(column: Column, value: Any) -> Any:
    _require(isinstance(value, list) and len(value) <= column.length, f"at most {column.length} floats")
    return from_stored(column)(struct.pack(f"<{len(value)}f", *value))


_FROM_PYTHON: dict[str, Callable[[Column, Any], Any]] = {
    **dict.fromkeys((*INTEGER_BYTES, "bit", "year"), _integer),
    **dict.fromkeys(("float", "double"), _float),
    **dict.fromkeys(("date", "datetime", "timestamp"), _date),
    **dict.fromkeys(("enum", "set"), _labels),
    "decimal": _decimal,
    "time": _time,
    "json": _document,
    "vector": _vector,
}
