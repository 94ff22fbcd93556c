"""Dates and times in a row image. A value is put together from tables, since formatting is slow.

A DATETIME is a sign bit, 17 bits of year * 13 + month, 5 each of day and hour, and 6 each of minute
and second. It is read as three bytes and two, which leaves the hour's first bit with the day.
"""

from collections.abc import Callable
from datetime import date, timedelta
from functools import cache

from relay.binlog.rows.decimals import Unpacking, padded
from relay.core.codegen import Scope
from relay.core.memo import Memo
from relay.formats import debezium
from relay.formats.values import Format
from relay.model.schema import Column

_DAYS_KEPT = 40_000
_SIXTY = padded(2)[:60]
_HOURS = [f"T{hour}:" for hour in padded(2)[:24]]
_HOURS_BY_FIRST_BIT = (_HOURS[:16], _HOURS[16:])
_CLOCK_TEXT = {m << 6 | s: f"{_SIXTY[m]}:{_SIXTY[s]}" for m in range(60) for s in range(60)}
_CLOCK_SECONDS = {packed: second for second, packed in enumerate(_CLOCK_TEXT)}
_SECONDS_TEXT = list(_CLOCK_TEXT.values())


def _date_text(year: int, month: int, day: int) -> str:
    if not (0 <= year <= 9999 and month <= 12):
        raise ValueError("a date is out of range")
    return f"{year:04}-{month:02}-{day:02}"


def _date_parts(raw: bytes) -> tuple[int, int, int]:
    packed = int.from_bytes(raw, "little")
    return packed >> 9, packed >> 5 & 15, packed & 31


def _day_parts(packed: int) -> tuple[int, int, int]:
    return *divmod(packed >> 5, 13), packed & 31


def _datetime_day(raw: bytes) -> tuple[int, int, int]:
    return _day_parts(int.from_bytes(raw) - (1 << 23) >> 1)


def _datetime_seconds(raw: bytes) -> int | None:
    days = debezium.days(*_datetime_day(raw))
    return None if days is None else (days * 24 + (raw[2] & 1) * 16) * 3600


_DATE_TEXT: Memo[bytes, str] = Memo(lambda raw: _date_text(*_date_parts(raw)), _DAYS_KEPT)
_DATE_DAYS: Memo[bytes, int | None] = Memo(lambda raw: debezium.days(*_date_parts(raw)), _DAYS_KEPT)
_DAY_AND_HOURS: Memo[bytes, tuple[str, list[str]]] = Memo(
    lambda raw: (_date_text(*_datetime_day(raw)), _HOURS_BY_FIRST_BIT[raw[2] & 1]), _DAYS_KEPT
)
_DAY_SECONDS = Memo(_datetime_seconds, _DAYS_KEPT)
_EPOCH_DAY: Memo[int, str] = Memo(lambda days: str(date(1970, 1, 1) + timedelta(days)), _DAYS_KEPT)


def _fraction_size(column: Column) -> int:
    """Each byte holds two digits."""
    return (column.scale + 1) // 2


def _fraction(column: Column, item: int) -> Unpacking:
    """The fraction as stored, where it starts at this item of the layout."""
    if _fraction_size(column) == 3:
        return (">B", ">H"), f"(@{item} << 16 | @{item + 1})"
    return ((), "0") if not column.scale else ((">B" if column.scale < 3 else ">H",), f"@{item}")


@cache
def _short_fractions(scale: int) -> list[str]:
    """By stored value, which has an even number of digits."""
    return [text for text in padded(scale, ".") for _ in range(10 if scale % 2 else 1)]


def _fraction_text(column: Column, stored: str, scope: Scope) -> str:
    """Part of an f-string."""
    if not column.scale:
        return ""
    if column.scale <= 4:
        return f"{{{scope.bind(_short_fractions(column.scale))}[{stored}]}}"
    rest = "u % 1000" if column.scale == 6 else "u % 1000 // 10"
    return (
        f"{{{scope.bind(padded(3, '.'))}[(u := {stored}) // 1000]}}"
        f"{{{scope.bind(padded(column.scale - 3))}[{rest}]}}"
    )


def _date(column: Column, format: Format, scope: Scope) -> Unpacking:
    if format == "json":
        return ("3s",), f"{scope.bind(_DATE_TEXT)}[@0]"
    return ("3s",), f"{debezium.no_date(column)} if (t := {scope.bind(_DATE_DAYS)}[@0]) is None else t"


def _datetime(column: Column, format: Format, scope: Scope) -> Unpacking:
    fraction_layout, fraction = _fraction(column, 2)
    layout = ("3s", ">H", *fraction_layout)
    if format == "json":
        return layout, (
            f"f'{{(t := {scope.bind(_DAY_AND_HOURS)}[@0])[0]}}{{t[1][@1 >> 12]}}"
            f"{{{scope.bind(_CLOCK_TEXT)}[@1 & 4095]}}{_fraction_text(column, fraction, scope)}'"
        )
    per_second, stored_per_second = 1_000_000 if column.scale > 3 else 1000, 100 ** _fraction_size(column)
    if per_second < stored_per_second:
        fraction += f" // {stored_per_second // per_second}"
    elif per_second > stored_per_second:
        fraction += f" * {per_second // stored_per_second}"
    return layout, (
        f"{debezium.no_date(column)} if (t := {scope.bind(_DAY_SECONDS)}[@0]) is None else "
        f"(t + ((@1 >> 12) * 3600 + {scope.bind(_CLOCK_SECONDS)}[@1 & 4095])) * {per_second} + {fraction}"
    )


def _timestamp(column: Column, format: Format, scope: Scope) -> Unpacking:
    fraction_layout, fraction = _fraction(column, 1)
    zero = f"0000-00-00T00:00:00.{'0' * column.scale}".removesuffix(".") + "Z"
    zero_value = debezium.no_timestamp(column) if format != "json" else zero
    return (">I", *fraction_layout), (
        f"f'{{{scope.bind(_EPOCH_DAY)}[(t := @0 // 3600) // 24]}}{{{scope.bind(_HOURS)}[t % 24]}}"
        f"{{{scope.bind(_SECONDS_TEXT)}[@0 % 3600]}}{_fraction_text(column, fraction, scope)}Z' "
        f"if @0 else {scope.bind(zero_value)}"
    )


def _time_text(negative: bool, clock: int, microseconds: int, scale: int) -> str:
    text = f"{'-' * negative}{clock >> 12:02}:{_CLOCK_TEXT[clock & 4095]}"
    return f"{text}.{str(microseconds).zfill(6)[:scale]}" if scale else text


def _time(column: Column, format: Format, scope: Scope) -> Unpacking:
    fraction_bits, scale = 8 * _fraction_size(column), column.scale
    zero, unit = 1 << 23 + fraction_bits, 10 ** (6 - 2 * _fraction_size(column))

    def read(raw: bytes) -> str | int:
        signed = int.from_bytes(raw) - zero
        clock, fraction = divmod(abs(signed), 1 << fraction_bits)
        if format == "json":
            return _time_text(signed < 0, clock, fraction * unit, scale)
        total: int = ((clock >> 12) * 3600 + _CLOCK_SECONDS[clock & 4095]) * 1_000_000 + fraction * unit
        return -total if signed < 0 else total

    return (f"{3 + _fraction_size(column)}s",), f"{scope.bind(read)}(@0)"


def packed_text(kind: str, packed: int) -> str:
    """A date or time inside a JSON document, which has 24 bits of microseconds."""
    whole, microseconds = divmod(abs(packed), 1 << 24)
    if kind == "time":
        return _time_text(packed < 0, whole, microseconds, 6)
    day = _date_text(*_day_parts(whole >> 17))
    return day if kind == "date" else f"{day} {_time_text(False, whole & 0x1FFFF, microseconds, 6)}"


TYPES: dict[str, Callable[[Column, Format, Scope], Unpacking]] = {
    "date": _date,
    "datetime": _datetime,
    "timestamp": _timestamp,
    "time": _time,
}
