"""MySQL's binary DECIMAL: big-endian groups of nine digits, inverted when negative."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache

from relay.core.codegen import Scope
from relay.formats import debezium
from relay.formats.values import Format

Unpacking = tuple[tuple[str, ...], str]
"""The `layout` and the `value` of a `Field`."""

_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_CODES = {1: (">B",), 2: (">H",), 3: (">B", ">H"), 4: (">I",)}


@cache
def padded(digits: int, before: str = "") -> list[str]:
    """The text of every number with this many digits. A lookup is five times faster than formatting."""
    return [f"{before}{number:0{digits}}" for number in range(10**digits)]


def _groups(digits: int) -> list[int]:
    whole, rest = divmod(digits, 9)
    return [9] * whole + [rest] * bool(rest)


def decimal_size(precision: int, scale: int) -> int:
    return sum(_GROUP_BYTES[digits] for digits in _groups(precision - scale) + _groups(scale))


def _group_values(groups: list[int], negative: bool) -> list[str]:
    values, item = [], 0
    for digits in groups:
        size = _GROUP_BYTES[digits]
        stored = f"(@{item} << 16 | @{item + 1})" if size == 3 else f"@{item}"
        # The very first bit is set in a positive number.
        sign_bit = 0 if item else 1 << 8 * size - 1
        flipped = (256**size - 1) * negative ^ sign_bit
        values.append(f"({stored} ^ {flipped})" if flipped else stored)
        item += len(_CODES[size])
    return values


def _joined(groups: list[int], values: list[str]) -> str:
    joined, *rest = values or ["0"]
    for digits, value in zip(groups[1:], rest, strict=True):
        joined = f"({joined} * {10**digits} + {value})"
    return joined


def decimal_unpacking(precision: int, scale: int, format: Format | None, scope: Scope) -> Unpacking:
    """Without a format, the value is all the digits as one int."""
    whole, fraction = _groups(precision - scale)[::-1], _groups(scale)
    groups = whole + fraction

    def expression(sign: str) -> str:
        values = _group_values(groups, negative=bool(sign))
        if format != "json":
            unscaled = sign + _joined(groups, values)
            return f"{scope.bind(debezium.decimal)}({unscaled})" if format else unscaled
        text = "{" + _joined(whole, values[: len(whole)]) + "}"
        digits = _joined(fraction, values[len(whole) :])
        if scale > 4:
            text += f".{{str({digits}).zfill({scale})}}"
        elif scale:
            text += f"{{{scope.bind(padded(scale, '.'))}[{digits}]}}"
        return f"f'{sign}{text}'"

    layout = tuple(code for digits in groups for code in _CODES[_GROUP_BYTES[digits]])
    zero = 1 << 8 * struct.calcsize(layout[0]) - 1
    return layout, f"{expression('')} if @0 >= {zero} else {expression('-')}"


@lru_cache(maxsize=256)
def decimal_reader(precision: int, scale: int) -> Callable[[bytes], str]:
    scope = Scope()
    layout, value = decimal_unpacking(precision, scale, "json", scope)
    items = "".join(f"v{index}, " for index in range(len(layout)))
    unpack = scope.bind(struct.Struct(">" + "".join(code[1] for code in layout)).unpack)
    return scope.function(
        "read_decimal", "raw", [f"{items} = {unpack}(raw)", f"return {value.replace('@', 'v')}"]
    )
