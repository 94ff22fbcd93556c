"""SQL that rebuilds a JSON document exactly, where MySQL's parser would not do so from its text."""

import json
import re
from base64 import b64decode
from itertools import count
from typing import Any

import orjson

from relay.formats.json_numbers import double_text, may_have_fragile_numbers
from relay.formats.json_types import FIRST_UNSIGNED, TypedJson, Types

# Stands in the SQL of each document for which MySQL sets up temporary tables, of a megabyte or two.
TEMPORARY_TABLE = b" FROM JSON_TABLE("

_BINARY = re.compile(r"base64:type(\d+):(.*)", re.DOTALL)
_BIT, _VARBINARY, _BINARY_COLUMN = 16, 15, 254
_BLOBS = {249: "TINYBLOB", 250: "MEDIUMBLOB", 251: "LONGBLOB", 252: "BLOB"}
_FIRST_TIMESTAMP, _LAST_TIMESTAMP = "1970-01-01 00:00:01.000000", "2038-01-19 03:14:07.999999"
_ZERO_TIMESTAMP = "0000-00-00 00:00:00.000000"
_KEEPS_LONG_TIMES = "CAST(CAST(TIME'32:00:00' AS JSON) AS BINARY) = '\"32:00:00.000000\"'"


class _Fraction(str):
    """A number with a point or an exponent, kept as the document's text."""


def json_literal(document: str) -> Any:
    """What orjson will write as the document's SQL."""
    types = document.types if type(document) is TypedJson else {}
    if not (types or may_have_fragile_numbers(document)):
        return document
    builder = _Builder(types)
    sql = builder.document(document)
    return orjson.Fragment(sql) if types or builder.met_fragile_number else document


def _string(text: str) -> str:
    return orjson.dumps(text).decode()


class _Builder:
    def __init__(self, types: Types) -> None:
        self.met_fragile_number = False
        self._types = {place: name for name, places in types.items() for place in places}
        self._places = count()
        # Values whose type no CAST gives. They get it by passing through a column of that type.
        self._passing: list[str] = []
        self._columns: dict[str, str] = {}

    def document(self, text: str) -> str:
        root = json.loads(text, parse_float=_Fraction, parse_constant=int)
        sql = (
            self._value(root) if type(root) in (dict, list) else f"JSON_EXTRACT({self._value([root])},'$[0]')"
        )
        if not self._passing:
            return sql
        columns = ", ".join(f"{name} {kind} PATH '$.{name}'" for kind, name in self._columns.items())
        value = ", ".join(f"CAST({name} AS JSON)" for name in self._columns.values())
        return (
            f"(SELECT {sql} FROM (SELECT JSON_OBJECTAGG(CONCAT('v', n), COALESCE({value})) AS passed"
            f"{TEMPORARY_TABLE.decode()}JSON_ARRAY({','.join(self._passing)}), '$[*]' "
            f"COLUMNS(n FOR ORDINALITY, {columns})) AS each_value) AS all_values)"
        )

    def _value(self, node: Any) -> str:
        if type(node) is dict:
            members = [f"{_string(key)},{self._value(child)}" for key, child in node.items()]
            return f"JSON_OBJECT({','.join(members)})"
        if type(node) is list:
            return f"JSON_ARRAY({','.join(map(self._value, node))})"
        name = self._types.get(next(self._places))
        if type(node) is str:
            return self._quoted(node, name)
        if type(node) is int:
            return self._integer(node, name)
        if type(node) is _Fraction:
            # A record without types can still show a DECIMAL, by digits that no double prints.
            is_decimal = name == "decimal" or double_text(float(node)) != node.encode()
            self.met_fragile_number |= is_decimal or "e" in node or len(node) > 16
            return node if is_decimal or "e" in node else node + "e0"
        return json.dumps(node)

    def _integer(self, number: int, name: str | None) -> str:
        if name == "decimal" or not -(2**63) <= number < 2**64:
            self.met_fragile_number = True
            return f"{number}."
        if name == "unsigned" or (name is None and number >= FIRST_UNSIGNED):
            return f"CAST({number} AS UNSIGNED)"
        return str(number)

    def _quoted(self, text: str, name: str | None) -> str:
        match name:
            case None:
                return _string(text)
            case "date":
                return f"CAST({_string(text)} AS DATE)"
            case "time":
                return _time(text)
            case "timestamp" if _FIRST_TIMESTAMP <= text <= _LAST_TIMESTAMP or text == _ZERO_TIMESTAMP:
                return self._through("TIMESTAMP(6)", _string(text))
            case "datetime" | "timestamp":
                return f"CAST({_string(text)} AS DATETIME(6))"
            case "binary":
                return self._binary(text) or _string(text)
        raise ValueError(name)

    def _binary(self, text: str) -> str | None:
        """None for a value that no SQL can make."""
        if not (match := _BINARY.fullmatch(text)):
            return None
        code, raw = int(match[1]), b64decode(match[2])
        literal = f"x'{raw.hex()}'"
        if code == _VARBINARY:
            return literal
        if code in _BLOBS:
            return self._through(_BLOBS[code], literal)
        if code == _BINARY_COLUMN and len(raw) < 256:
            return self._through(f"BINARY({len(raw)})", literal)
        if code == _BIT and 0 < len(raw) <= 8:
            return self._through(f"BIT({8 * len(raw)})", str(int.from_bytes(raw)))
        return None

    def _through(self, column_type: str, literal: str) -> str:
        name = self._columns.setdefault(column_type, f"c{len(self._columns)}")
        self._passing.append(f"JSON_OBJECT('{name}',{literal})")
        return f"JSON_EXTRACT(passed,'$.v{len(self._passing)}')"


def _time(text: str) -> str:
    """On its way into a document, MySQL 8 counts every 32 hours of a TIME as 24."""
    signed_hours, rest = text.split(":", 1)
    hours = abs(int(signed_hours))
    plain = f"CAST({_string(text)} AS TIME(6))"
    if hours < 32:
        return plain
    days = (hours - 8) // 24
    enlarged = f"{'-' * text.startswith('-')}{hours + 8 * days}:{rest}"
    # Too large for such a server. It gets the string, which at least prints the same.
    otherwise = f"CAST({_string(enlarged)} AS TIME(6))" if hours + 8 * days <= 838 else _string(_string(text))
    return f"IF({_KEEPS_LONG_TIMES}, CAST({plain} AS JSON), CAST({otherwise} AS JSON))"
