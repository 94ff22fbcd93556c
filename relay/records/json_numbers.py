"""Numbers inside JSON documents: how MySQL prints them, and which it can't read back."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import orjson

_TRAILING_ZERO = re.compile(rb"\.\d+0(?:[,\]}]|$)").search
# With every digit and point as 0, a long number or an exponent is quick to find.
_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_EXPONENT = re.compile(rb"0e-?0+(?:[,\]}]|$)").search
_LONG = b"0" * 17


class _Number(str):
    """A number as the document spells it."""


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


def fragile_numbers(document: str) -> list[tuple[str, str]]:
    """The path and exact SQL of each number that MySQL's JSON parser would change.

    It reads every fraction as a double, so a DECIMAL loses digits, and it rounds long doubles wrongly.
    """
    text = document.encode()
    zeros = text.translate(_AS_ZEROS)
    # A match inside a string only costs time.
    if not (_LONG in zeros or _TRAILING_ZERO(text) or (b"0e" in zeros and _EXPONENT(zeros))):
        return []
    return list(_walk(json.loads(document, parse_float=_Number), "$"))


def _walk(node: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _walk(child, f"{path}.{json.dumps(key, ensure_ascii=False)}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _walk(child, f"{path}[{index}]")
    elif isinstance(node, _Number):
        if "e" in node.lower():
            yield path, node
        elif double_text(float(node)) != node.encode():
            yield path, node  # Only a DECIMAL prints like this, and SQL reads it as one.
        elif len(node) > 16:
            yield path, node + "e0"
    elif isinstance(node, int) and not -(2**63) <= node < 2**64:
        yield path, str(node)
