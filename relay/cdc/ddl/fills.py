"""The value that ADD COLUMN gives to existing rows, where the statement shows it beyond doubt."""

import re
from typing import Any

from relay.model.schema import INTEGER_BYTES, TEXT_TYPES, Column

_NUMBER = re.compile(r"(-?)([0-9]{1,65})(?:\.([0-9]{0,30}))?")
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ASCII_BASED = ("utf8mb4", "utf8mb3", "ascii", "latin1")


class UnknownFill(Exception):
    """MySQL may have rounded, converted or computed the value."""


def fill_value(column: Column, kind: str, text: str) -> Any:
    """Takes a `Default`, and encodes the value as the json format does. Raises `UnknownFill`."""
    if kind == "null" or (kind == "implicit" and column.nullable):
        if not column.nullable:
            raise UnknownFill
        return None
    if column.type in INTEGER_BYTES:
        return int(_exact_number(text if kind != "implicit" else "0", 0))
    if column.type == "decimal":
        return _exact_number(text if kind != "implicit" else "0", column.scale)
    if column.type in ("double", "float") and (kind == "implicit" or re.fullmatch(r"[01](\.0*)?", text)):
        return float(text or 0)
    if kind == "number":
        raise UnknownFill
    # A lenient session takes a literal default for TEXT, and then ignores it.
    is_text = column.type in ("char", "varchar") or (column.type in TEXT_TYPES and kind == "implicit")
    # White space beyond the column's length is cut off.
    if is_text and len(text) <= column.length and _is_stored_as_written(column, text):
        return text
    if column.type == "enum" and kind == "string" and _is_stored_as_written(column, text):
        if text and _is_only_such_label(column, text.encode()):
            return text
    elif column.type == "date" and re.fullmatch(_DATE, text):
        return text
    raise UnknownFill


def _exact_number(text: str, scale: int) -> str:
    if not (match := _NUMBER.fullmatch(text)) or len(fraction := (match[3] or "").rstrip("0")) > scale:
        raise UnknownFill
    whole = int(match[2])
    sign = match[1] if whole or fraction else ""
    return f"{sign}{whole}.{fraction.ljust(scale, '0')}" if scale else f"{sign}{whole}"


def _is_stored_as_written(column: Column, text: str) -> bool:
    # Beyond ASCII, the connection's character set has a say, and the binlog's text does not show how.
    return text.isascii() and column.charset in _ASCII_BASED and not text.endswith(" ")


def _is_only_such_label(column: Column, label: bytes) -> bool:
    # MySQL takes the first that its collation finds equal, and a lenient session allows several.
    alike = [each for each in column.labels if each.lower() == label.lower() or not each.isascii()]
    return alike == [label]
