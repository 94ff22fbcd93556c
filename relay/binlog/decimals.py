"""MySQL's binary DECIMAL: big-endian groups of nine digits, inverted when negative."""

from collections.abc import Callable
from functools import lru_cache

from relay.records import debezium
from relay.records.codegen import Scope
from relay.records.values import Format

_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
# Formatting an integer with leading zeros costs five lookups.
PADDED = {digits: [f"{number:0{digits}}" for number in range(10**digits)] for digits in (1, 2, 3)}


def _groups(digits: int) -> list[int]:
    whole, rest = divmod(digits, 9)
    return [9] * whole + [rest] * bool(rest)


def decimal_size(precision: int, scale: int) -> int:
    return sum(_GROUP_BYTES[digits] for digits in _groups(precision - scale) + _groups(scale))


def _number(groups: list[int], shift: int) -> str:
    """The expression that joins these groups of `t`. They end `shift` bits before its end."""
    terms, weight = [], 1
    for digits in reversed(groups):
        bits = 8 * _GROUP_BYTES[digits]
        term = f"(t >> {shift} & {2**bits - 1})" if shift else f"(t & {2**bits - 1})"
        terms.append(term if weight == 1 else f"{term} * {weight}")
        shift, weight = shift + bits, weight * 10**digits
    return " + ".join(terms) or "0"


def decimal_expression(precision: int, scale: int, format: Format, scope: Scope) -> str:
    """The record value of the bytes @0."""
    sign_bit = 1 << 8 * decimal_size(precision, scale) - 1
    whole, fraction = _groups(precision - scale)[::-1], _groups(scale)
    if format == "debezium":
        unscaled, spell = _number(whole + fraction, 0), scope.bind(debezium.decimal)
        positive, negative = f"{spell}({unscaled})", f"{spell}(-({unscaled}))"
    else:
        text = "{" + _number(whole, 8 * decimal_size(scale, scale)) + "}"
        if scale in PADDED:
            text += f".{{{scope.bind(PADDED[scale])}[{_number(fraction, 0)}]}}"
        elif scale:
            text += f".{{str({_number(fraction, 0)}).zfill({scale})}}"
        positive, negative = f"f'{text}'", f"f'-{text}'"
    # The second test is always true: it is there to invert the bits.
    return (
        f"{positive} if (t := {scope.bind(int.from_bytes)}(@0) - {sign_bit}) >= 0 "
        f"else (t := ~t) >= 0 and {negative}"
    )


@lru_cache(maxsize=256)
def decimal_reader(precision: int, scale: int) -> Callable[[bytes], str]:
    scope = Scope()
    value = decimal_expression(precision, scale, "json", scope).replace("@0", "raw")
    return scope.function("raw", [f"return {value}"])
