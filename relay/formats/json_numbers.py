"""Numbers inside JSON documents: how MySQL prints them, and which it can't read back."""

import re
from decimal import Decimal

import orjson

_TRAILING_ZERO = re.compile(rb"\.\d+0(?:[,\]}]|$)").search
# With every digit and point as 0, a long number or an exponent is quick to find.
_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_EXPONENT = re.compile(rb"0e-?0+(?:[,\]}]|$)").search
_LONG = b"0" * 17


def double_text(number: float) -> bytes:
    text = orjson.dumps(number)
    if len(text) < 18 and 0x65 not in text:  # No exponent.
        return text
    exact = Decimal(repr(number)).normalize()
    magnitude, digits = exact.adjusted(), len(exact.as_tuple().digits)
    if -16 < magnitude < 15 or 15 <= magnitude < digits - 1:
        plain = f"{exact:f}"
        return (plain if "." in plain else plain + ".0").encode()
    return f"{exact:e}".replace("+", "").encode()


def may_have_fragile_numbers(document: str) -> bool:
    """Whether MySQL's JSON parser might change a number. A match inside a string only costs time.

    It reads every fraction as a double, so a DECIMAL loses digits, and it rounds long doubles wrongly.
    """
    text = document.encode()
    zeros = text.translate(_AS_ZEROS)
    return bool(_LONG in zeros or _TRAILING_ZERO(text) or (b"0e" in zeros and _EXPONENT(zeros)))
