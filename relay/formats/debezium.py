"""The values in which the `debezium` format differs from the `json` format."""

import re
import struct
from binascii import b2a_base64
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import orjson

from relay.core.memo import Memo
from relay.model.schema import Column

_EPOCH = datetime(1970, 1, 1)
_DAYS_IN_400_YEARS = 146_097
_ESCAPE = re.compile(rb"\\(?:u....|.)")


def decimal(unscaled: int) -> str:
    size = (unscaled if unscaled >= 0 else ~unscaled).bit_length() // 8 + 1
    return b2a_base64(unscaled.to_bytes(size, signed=True), newline=False).decode()


def days(year: int, month: int, day: int) -> int | None:
    """Since 1970. None for a date that no calendar has, as 0000-00-00 or February 30."""
    try:
        # Python has no year 0, and the calendar repeats every 400 years.
        cycles, year = divmod(year, 400)
        return (date(400 + year, month, day) - _EPOCH.date()).days + (cycles - 1) * _DAYS_IN_400_YEARS
    except ValueError:
        return None


def no_date(column: Column) -> int | None:
    """Debezium's schema forbids null in a NOT NULL column, so a zero date is the epoch there."""
    return None if column.nullable else 0


def no_timestamp(column: Column) -> str | None:
    return None if column.nullable else "1970-01-01T00:00:00Z"


def without_trailing_zeros(time: str) -> str:
    return time.rstrip("0").rstrip(".") if "." in time else time


def _microseconds(text: bytes) -> int:
    clock, _, fraction = text.lstrip(b"-").partition(b".")
    hours, minutes, seconds = map(int, clock.split(b":"))
    total = ((hours * 60 + minutes) * 60 + seconds) * 1_000_000 + int(fraction.ljust(6, b"0"))
    return -total if text.startswith(b"-") else total


_DAYS: Memo[bytes, int | None] = Memo(lambda text: days(*map(int, text.split(b"-"))), 40_000)


def _date(column: Column) -> Callable[[bytes], int | None]:
    missing = no_date(column)
    return lambda text: missing if (count := _DAYS[text]) is None else count


def _datetime(column: Column) -> Callable[[bytes], int | None]:
    per_unit = 1 if column.scale > 3 else 1000
    unit = timedelta(microseconds=per_unit)

    def convert(text: bytes) -> int | None:
        try:
            return (datetime.fromisoformat(text.decode()) - _EPOCH) // unit
        except ValueError:
            count = _DAYS[text[:10]]
        if count is None:
            return no_date(column)
        return (count * 86_400_000_000 + _microseconds(text[11:])) // per_unit

    return convert


def _timestamp(column: Column, keeps_zeros: bool) -> Callable[[bytes], str | None]:
    def convert(raw: bytes) -> str | None:
        if raw.startswith(b"0000"):
            return no_timestamp(column)
        text = raw.decode().replace(" ", "T")
        return (text if keeps_zeros else without_trailing_zeros(text)) + "Z"

    return convert


def from_text(column: Column, keeps_zeros: bool) -> Callable[[bytes], Any]:
    """For a DECIMAL, date or time, from the text that SELECT gives.

    Debezium's stream keeps the zeros that end a TIMESTAMP's fraction, and its snapshot drops them.
    A key always keeps them here, so that a row has one key.
    """
    if column.type == "decimal":
        return lambda text: decimal(int(text.replace(b".", b"")))
    if column.type == "timestamp":
        return _timestamp(column, keeps_zeros)
    if column.type == "time":
        return _microseconds
    return _date(column) if column.type == "date" else _datetime(column)


def json_double(number: float) -> bytes:
    """Its stream prints every digit of a double that Java would give an exponent."""
    if 1e-3 <= abs(number) < 1e7 or not number:
        return orjson.dumps(number)
    return f"{Decimal(number):f}".encode()


def upper_case_escapes(text: bytes) -> bytes:
    if b"\\u" not in text:
        return text
    return _ESCAPE.sub(lambda escape: escape[0][:2] + escape[0][2:].upper(), text)


def bit(column: Column) -> Callable[[int], bool | str]:
    if column.length == 1:
        return bool
    size = (column.length + 7) // 8
    return lambda bits: b2a_base64(bits.to_bytes(size, "little"), newline=False).decode()


def geometry(column: Column, plain: Callable[[bytes], dict[str, Any]]) -> Callable[[bytes], dict[str, Any]]:
    def convert(raw: bytes) -> dict[str, Any]:
        shape = plain(raw)
        shape["srid"] = shape["srid"] or None
        if column.type != "point":
            return shape | {"extensions": None}
        x, y = struct.unpack_from("<dd", raw, 9)
        return {"x": x, "y": y, **shape}

    return convert
