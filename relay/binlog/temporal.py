"""Dates and times in a row image. A value is put together from tables, since formatting is slow."""

from collections.abc import Callable
from datetime import date, timedelta

from relay.binlog.decimals import PADDED
from relay.records import debezium
from relay.records.codegen import Scope
from relay.records.memo import Memo
from relay.records.schema import Column
from relay.records.values import Format

Reading = tuple[tuple[str, ...], str]
"""The layout and the value of a `Field`."""

_DAYS_KEPT = 40_000


def _date_text(year: int, month: int, day: int) -> str:
    if not (0 <= year <= 9999 and month <= 12):
        raise ValueError("a date is out of range")
    return f"{year:04}-{month:02}-{day:02}"


def _date_parts(raw: bytes) -> tuple[int, int, int]:
    packed = int.from_bytes(raw, "little")
    return packed >> 9, packed >> 5 & 15, packed & 31


def _datetime_day(packed: int) -> tuple[int, int, int]:
    """From the bits above the time of day, which start with a sign bit."""
    return *divmod((packed >> 5) - (1 << 17), 13), packed & 31


_DATE_TEXT: Memo[bytes, str] = Memo(lambda raw: _date_text(*_date_parts(raw)), _DAYS_KEPT)
_DATE_DAYS: Memo[bytes, int | None] = Memo(lambda raw: debezium.days(*_date_parts(raw)), _DAYS_KEPT)
_DAY_TEXT: Memo[int, str] = Memo(lambda packed: _date_text(*_datetime_day(packed)), _DAYS_KEPT)
_DAY_COUNT: Memo[int, int | None] = Memo(lambda packed: debezium.days(*_datetime_day(packed)), _DAYS_KEPT)
_EPOCH_DAY: Memo[int, str] = Memo(lambda days: str(date(1970, 1, 1) + timedelta(days)), _DAYS_KEPT)
_MINUTES = [f"T{hour:02}:{minute:02}:" for hour in range(24) for minute in range(60)]
_PACKED_MINUTES = {minute // 60 << 6 | minute % 60: text for minute, text in enumerate(_MINUTES)}
_PACKED_MINUTE_SECONDS = {minute // 60 << 6 | minute % 60: minute * 60 for minute in range(24 * 60)}
_SECONDS = PADDED[2][:60]


def _fraction_size(column: Column) -> int:
    """Each byte holds two digits."""
    return (column.scale + 1) // 2


def _fraction(column: Column, scope: Scope) -> tuple[tuple[str, ...], str]:
    """The layout of the fraction, which is @1, and an expression for it in units of its last byte."""
    size = _fraction_size(column)
    if size < 2:
        return ("B",) * size, "@1" if size else "0"
    return (f"{size}s",), f"{scope.bind(int.from_bytes)}(@1)"


def _fraction_text(column: Column, stored: str, scope: Scope) -> str:
    """Part of an f-string."""
    if not column.scale:
        return ""
    digits = f"{stored} // 10" if column.scale % 2 else stored
    if column.scale <= 3:
        return f".{{{scope.bind(PADDED[column.scale])}[{digits}]}}"
    high, low = scope.bind(PADDED[column.scale - 3]), scope.bind(PADDED[3])
    return f".{{{high}[(u := {digits}) // 1000]}}{{{low}[u % 1000]}}"


def _date(column: Column, format: Format, scope: Scope) -> Reading:
    if format == "json":
        return ("3s",), f"{scope.bind(_DATE_TEXT)}[@0]"
    return ("3s",), f"{debezium.no_date(column)} if (t := {scope.bind(_DATE_DAYS)}[@0]) is None else t"


def _datetime(column: Column, format: Format, scope: Scope) -> Reading:
    fraction_layout, fraction = _fraction(column, scope)
    layout = ("5s", *fraction_layout)
    day = f"(t := {scope.bind(int.from_bytes)}(@0)) >> 17"
    if format == "json":
        return layout, (
            f"f'{{{scope.bind(_DAY_TEXT)}[{day}]}}{{{scope.bind(_PACKED_MINUTES)}[t >> 6 & 2047]}}"
            f"{{{scope.bind(_SECONDS)}[t & 63]}}{_fraction_text(column, fraction, scope)}'"
        )
    per_second = 1_000_000 if column.scale > 3 else 1000
    return layout, (
        f"{debezium.no_date(column)} if (u := {scope.bind(_DAY_COUNT)}[{day}]) is None else "
        f"(u * 86400 + {scope.bind(_PACKED_MINUTE_SECONDS)}[t >> 6 & 2047] + (t & 63)) * {per_second} "
        f"+ {fraction} * {per_second} // {100 ** _fraction_size(column)}"
    )


def _timestamp(column: Column, format: Format, scope: Scope) -> Reading:
    fraction_layout, fraction = _fraction(column, scope)
    zero = f"0000-00-00T00:00:00.{'0' * column.scale}".removesuffix(".") + "Z"
    spelled_zero = debezium.timestamp(column, zero) if format == "debezium" else zero
    return ("4s", *fraction_layout), (
        f"f'{{{scope.bind(_EPOCH_DAY)}[t // 86400]}}{{{scope.bind(_MINUTES)}[t // 60 % 1440]}}"
        f"{{{scope.bind(_SECONDS)}[t % 60]}}{_fraction_text(column, fraction, scope)}Z' "
        f"if (t := {scope.bind(int.from_bytes)}(@0)) else {scope.bind(spelled_zero)}"
    )


def time_text(negative: bool, clock: int, microseconds: int, scale: int) -> str:
    """`clock` has the hours, then six bits each of minutes and seconds."""
    text = f"{'-' * negative}{clock >> 12:02}:{_SECONDS[clock >> 6 & 63]}:{_SECONDS[clock & 63]}"
    return f"{text}.{str(microseconds).zfill(6)[:scale]}" if scale else text


def _time(column: Column, format: Format, scope: Scope) -> Reading:
    fraction_bits, scale = 8 * _fraction_size(column), column.scale
    zero, unit = 1 << 23 + fraction_bits, 1_000_000 // 100 ** _fraction_size(column)

    def read(raw: bytes) -> str | int:
        signed = int.from_bytes(raw) - zero
        clock, fraction = divmod(abs(signed), 1 << fraction_bits)
        if format == "json":
            return time_text(signed < 0, clock, fraction * unit, scale)
        total: int = (
            (clock >> 12) * 3600 + (clock >> 6 & 63) * 60 + (clock & 63)
        ) * 1_000_000 + fraction * unit
        return -total if signed < 0 else total

    return (f"{3 + _fraction_size(column)}s",), f"{scope.bind(read)}(@0)"


def packed_text(kind: str, packed: int) -> str:
    """A date or time inside a JSON document, which has 24 bits of microseconds."""
    whole, microseconds = divmod(abs(packed), 1 << 24)
    if kind == "time":
        return time_text(packed < 0, whole, microseconds, 6)
    day = _DAY_TEXT[whole >> 17 | 1 << 22]
    return day if kind == "date" else f"{day} {time_text(False, whole & 0x1FFFF, microseconds, 6)}"


TYPES: dict[str, Callable[[Column, Format, Scope], Reading]] = {
    "date": _date,
    "datetime": _datetime,
    "timestamp": _timestamp,
    "time": _time,
}
