"""Converts a row's values to those of the `debezium` format."""

import re
from base64 import b64decode
from collections.abc import Callable
from itertools import count
from typing import Any

import orjson

from relay.formats import debezium
from relay.formats.json_types import TypedJson
from relay.formats.modes import ValueModes, mode_converter
from relay.formats.values import STRING_TYPES, base64_text, column_bytes, from_stored
from relay.model.changes import Row
from relay.model.schema import GEOMETRY_TYPES, Column, TableSchema

# A string, which is a key if a colon follows it; any other scalar; or the space after a comma.
_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(: )?|([^\[\]{}, "]+)| ')
_EXPONENT = re.compile(rb"0e[-+]?0+(?:[,\]}]|$)")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def row_converter(schema: TableSchema, modes: ValueModes, *, is_snapshot: bool) -> Callable[[Row], Row]:
    """The result also takes part of a row, such as its key."""
    # What identifies a row must be the same in a snapshot and in the stream.
    identifying = schema.key_columns or schema.columns
    converters = {
        column.name: convert
        for column in schema.columns
        if (
            convert := mode_converter(column, modes)
            or _converter(column, is_snapshot and column not in identifying)
        )
    }
    return lambda row: {
        name: value if value is None or name not in converters else converters[name](value)
        for name, value in row.items()
    }


def _converter(column: Column, as_in_snapshot: bool) -> Callable[[Any], Any] | None:
    """None where both formats have the same value."""
    if column.type in ("decimal", "date", "time", "datetime", "timestamp"):
        from_text = debezium.from_text(column, keeps_zeros=not as_in_snapshot)
        return lambda text: from_text(text.removesuffix("Z").encode())
    if column.type == "json":
        return str if as_in_snapshot else _compact_document
    if column.type in STRING_TYPES:
        return lambda value: value["text"] if isinstance(value, dict) else value
    if column.type in ("enum", "set", "bit"):
        from_number = from_stored(column, "debezium")
        return lambda value: from_number(value) if isinstance(value, int) else value
    if column.type in GEOMETRY_TYPES:
        from_bytes = from_stored(column, "debezium")
        return lambda value: from_bytes(column_bytes(column, value))
    return None


def _has_unusual_double(text: bytes) -> bool:
    """Whether Debezium might print a number unlike orjson. A match in a string only costs time."""
    zeros = text.translate(_DIGITS_AS_ZEROS)
    return b"00000000." in zeros or b"0.000" in text or bool(_EXPONENT.search(zeros))


def _compact_document(document: str) -> str:
    """A document as Debezium's stream prints it, from the text that SELECT gives."""
    types = document.types if type(document) is TypedJson else {}
    if not types:
        compact = orjson.dumps(orjson.loads(document))
        if not _has_unusual_double(compact):
            return debezium.upper_case_escapes(compact).decode()
    type_at = {place: name for name, places in types.items() for place in places}
    places = count()

    def convert(token: re.Match[str]) -> str:
        string, colon, other = token.groups()
        if colon:
            return string + ":"
        if not (string or other):
            return ""
        kind = type_at.get(next(places))
        if other:
            is_double = kind is None and other[-1].isdigit() and not other.lstrip("-").isdigit()
            return debezium.json_double(float(other)).decode() if is_double else other
        if kind == "binary":
            return f'"{base64_text(b64decode(orjson.loads(string).split(":", 2)[2]))}"'
        return f'"{debezium.without_trailing_zeros(string[1:-1])}"' if kind else string

    return debezium.upper_case_escapes(_TOKEN.sub(convert, document).encode()).decode()
