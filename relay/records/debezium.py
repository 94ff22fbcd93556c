"""The values that Debezium spells differently from the `json` format."""

import struct
from base64 import b64encode
from collections.abc import Callable
from datetime import date
from typing import Any

from relay.records.schema import Column

_EPOCH = date(1970, 1, 1).toordinal()
_DAYS_IN_400_YEARS = 146_097


def decimal(unscaled: int) -> str:
    size = (unscaled if unscaled >= 0 else ~unscaled).bit_length() // 8 + 1
    return b64encode(unscaled.to_bytes(size, signed=True)).decode()


def days(year: int, month: int, day: int) -> int | None:
    """Since 1970. None for a date that no calendar has, as 0000-00-00 or February 30."""
    try:
        # Python has no year 0, and the calendar repeats every 400 years.
        cycles, year = divmod(year, 400)
        return date(400 + year, month, day).toordinal() + (cycles - 1) * _DAYS_IN_400_YEARS - _EPOCH
    except ValueError:
        return None


def no_date(column: Column) -> int | None:
    """Debezium's schema forbids null in a NOT NULL column, so a zero date is the epoch there."""
    return None if column.nullable else 0


def timestamp(column: Column, text: str) -> str | None:
    if not text.startswith("0000"):
        return text
    return None if column.nullable else "1970-01-01T00:00:00Z"


def _days(text: str) -> int | None:
    return days(int(text[:4]), int(text[5:7]), int(text[8:10]))


def _date(column: Column, text: str) -> int | None:
    count = _days(text)
    return no_date(column) if count is None else count


def microseconds(text: str) -> int:
    clock, _, fraction = text.lstrip("-").partition(".")
    hours, minutes, seconds = map(int, clock.split(":"))
    total = ((hours * 60 + minutes) * 60 + seconds) * 1_000_000 + int(fraction.ljust(6, "0"))
    return -total if text[0] == "-" else total


def _datetime(column: Column, text: str) -> int | None:
    count = _days(text)
    if count is None:
        return no_date(column)
    total = count * 86_400_000_000 + microseconds(text[11:])
    return total if column.scale > 3 else total // 1000


# From the text that SELECT gives.
FROM_TEXT: dict[str, Callable[[Column, str], Any]] = {
    "decimal": lambda _, text: decimal(int(text.replace(".", ""))),
    "date": _date,
    "datetime": _datetime,
    "time": lambda _, text: microseconds(text),
}


def bit(column: Column) -> Callable[[int], bool | str]:
    if column.length == 1:
        return bool
    size = (column.length + 7) // 8
    return lambda bits: b64encode(bits.to_bytes(size, "little")).decode()


def geometry(column: Column) -> Callable[[bytes], dict[str, Any]]:
    def spell(raw: bytes) -> dict[str, Any]:
        shape = {"wkb": b64encode(raw[4:]).decode(), "srid": int.from_bytes(raw[:4], "little") or None}
        if column.type != "point":
            return shape
        x, y = struct.unpack_from("<dd", raw, 9)
        return {"x": x, "y": y, **shape}

    return spell
