"""Debezium's modes: other ways to write decimals, times, binary values and BIGINT UNSIGNED."""

from base64 import urlsafe_b64encode
from binascii import a2b_base64
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from relay.core.errors import Stop
from relay.formats import debezium
from relay.model.schema import BLOB_TYPES, Column

DecimalMode = Literal["precise", "double", "string"]
TimeMode = Literal["adaptive_time_microseconds", "connect"]
BinaryMode = Literal["bytes", "base64", "base64-url-safe", "hex"]
UnsignedBigintMode = Literal["long", "precise"]

_DAY_MS = 86_400_000


@dataclass(frozen=True, slots=True)
class ValueModes:
    """The defaults are Debezium's. The `json` format has no modes."""

    decimal: DecimalMode = "precise"
    time: TimeMode = "adaptive_time_microseconds"
    binary: BinaryMode = "bytes"
    unsigned_bigint: UnsignedBigintMode = "long"


DEFAULT_MODES = ValueModes()


def mode_converter(column: Column, modes: ValueModes) -> Callable[[Any], Any] | None:
    """A `json` value that is not NULL -> the mode's value. None where the modes leave the column alone."""
    if column.type == "decimal":
        return {"double": float, "string": _plain_decimal}.get(modes.decimal)
    if column.type in ("binary", "varbinary", *BLOB_TYPES):
        return {"hex": _hex, "base64-url-safe": _url_safe}.get(modes.binary)
    if column.type == "bigint" and column.unsigned and modes.unsigned_bigint == "precise":
        return debezium.decimal
    if modes.time == "connect" and column.type == "time":
        return _time_of_day(column)
    if modes.time == "connect" and column.type == "datetime" and column.scale > 3:
        milliseconds = debezium.from_text(replace(column, scale=3), keeps_zeros=True)
        return lambda text: milliseconds(text.encode())
    return None


def _plain_decimal(text: str) -> str:
    return text


def _hex(base64: str) -> str:
    return a2b_base64(base64).hex()


def _url_safe(base64: str) -> str:
    return urlsafe_b64encode(a2b_base64(base64)).decode()


def _time_of_day(column: Column) -> Callable[[str], int]:
    microseconds = debezium.from_text(column, keeps_zeros=True)

    def convert(text: str) -> int:
        milliseconds: int = microseconds(text.encode()) // 1000
        if not 0 <= milliseconds <= _DAY_MS:
            raise Stop(
                f"Column {column.name} holds a TIME that is negative or above 24 hours, which Kafka "
                "Connect's type for times can't hold. Leave out --time-mode connect, or exclude the column."
            )
        return milliseconds

    return convert
