"""The types in MySQL's binary JSON, and how each is printed."""

import base64
import re
import struct

import orjson
from pymysqlreplication.constants import FIELD_TYPE

from relay.binlog.rows.decimals import decimal_reader, decimal_size
from relay.binlog.rows.temporal import packed_text
from relay.formats import debezium
from relay.formats.json_numbers import double_text
from relay.formats.json_types import FIRST_UNSIGNED, TypedJson, Types
from relay.formats.values import ESCAPED

SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY, LARGE_ARRAY, LITERAL = range(5)
INT16, UINT16, INT32, UINT32, INT64, UINT64, DOUBLE, STRING = range(5, 13)
OPAQUE = 15

# Stands for the quotes around a string until the whole document is escaped in one call. UTF-8 never has it.
QUOTE = b"\xff"
# Brackets the name of a type that the text cannot show, before its value. UTF-8 never has this byte either.
_MARK = b"\xfe"
LITERALS = (b"null", b"true", b"false")
NUMBERS = dict(zip(range(INT16, STRING), (struct.Struct("<" + code) for code in "hHiIqQd"), strict=True))

# Puts the quotes in, and marks each byte that needs more work.
_QUOTING = bytes.maketrans(QUOTE + _MARK + ESCAPED, b'"' + b"\xff" * len(_MARK + ESCAPED))
_KEY_OR_SCALAR = re.compile(rb"\xff[^\xff]*\xff(:?)|[^\[\]{}, \xff]+")
_TEMPORAL = {
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
}


def sized(data: bytes, at: int) -> bytes:
    """The bytes that follow their size, which has seven bits to a byte."""
    size = 0
    for shift in range(0, 35, 7):
        byte = data[at]
        at += 1
        size |= (byte & 127) << shift
        if byte < 128 and at + size <= len(data):
            return data[at : at + size]
        if byte < 128:
            break
    raise ValueError("a JSON value is cut short")


def _marked_types(parts: list[bytes]) -> Types:
    """From a document that is split at its marks, so that text and the names of types take turns."""
    types: Types = {}
    place = 0
    for text, name in zip(parts[::2], parts[1::2], strict=False):
        place += _KEY_OR_SCALAR.findall(text).count(b"")
        types.setdefault(name.decode(), []).append(place)
    return types


class JsonPrinter:
    """As SELECT prints a document."""

    comma, colon = b", ", b": "
    double = staticmethod(double_text)

    def scalar(self, kind: int, data: bytes, at: int) -> bytes:
        if kind == STRING:
            return QUOTE + sized(data, at) + QUOTE
        if kind == LITERAL:
            return LITERALS[data[at]]
        if kind == OPAQUE:
            return self._opaque(data[at], sized(data, at + 1))
        (number,) = NUMBERS[kind].unpack_from(data, at)
        if kind == DOUBLE:
            return self.double(number)
        if kind == INT64 and number >= FIRST_UNSIGNED:
            return self.mark("signed") + b"%d" % number
        return self.integer_slot(kind) % (number,)

    def integer_slot(self, kind: int) -> bytes:
        """MySQL stores an integer in the fewest bytes, and its parser reads a small one as signed."""
        return self.mark("unsigned") + b"%d" if kind in (UINT16, UINT32) else b"%d"

    def mark(self, name: str) -> bytes:
        return _MARK + name.encode() + _MARK

    def container(self, keys: list[bytes] | None, texts: list[bytes]) -> bytes:
        if keys is None:
            return b"[%b]" % self.comma.join(texts)
        colon = QUOTE + self.colon
        return b"{%b}" % self.comma.join(
            [QUOTE + key + colon + text for key, text in zip(keys, texts, strict=True)]
        )

    def finish(self, text: bytes) -> str:
        """Escapes all strings at once, since nothing between them needs an escape."""
        if 0xFF in (quoted := text.translate(_QUOTING)):
            if _MARK in text:
                parts = text.split(_MARK)
                return TypedJson.of(self.finish(b"".join(parts[::2])), _marked_types(parts))
            quoted = self._escaped(text).replace(QUOTE, b'"')
        return quoted.decode()

    def _escaped(self, text: bytes) -> bytes:
        # orjson's escapes are MySQL's.
        return orjson.dumps(text.decode("latin-1"))[1:-1].decode().encode("latin-1")

    def _opaque(self, column_type: int, raw: bytes) -> bytes:
        if column_type == FIELD_TYPE.NEWDECIMAL:
            precision, scale = raw[:2]
            if not (
                scale <= precision <= 81 and precision and len(raw) == 2 + decimal_size(precision, scale)
            ):
                raise ValueError("a DECIMAL in a JSON document has an impossible size")
            return self.mark("decimal") + decimal_reader(precision, scale)(raw[2:]).encode()
        if column_type in _TEMPORAL:
            name = _TEMPORAL[column_type]
            return (
                self.mark(name) + QUOTE + self._time(packed_text(name, *NUMBERS[INT64].unpack(raw))) + QUOTE
            )
        return self.mark("binary") + QUOTE + self._binary(column_type, raw) + QUOTE

    def _time(self, text: str) -> bytes:
        return text.encode()

    def _binary(self, column_type: int, raw: bytes) -> bytes:
        return b"base64:type%d:%b" % (column_type, base64.encodebytes(raw).rstrip())


class DebeziumPrinter(JsonPrinter):
    """As Debezium's stream prints a document. Its snapshot passes on what SELECT gives."""

    comma, colon = b",", b":"
    double = staticmethod(debezium.json_double)

    def mark(self, name: str) -> bytes:
        return b""

    def _escaped(self, text: bytes) -> bytes:
        return debezium.upper_case_escapes(super()._escaped(text))

    def _time(self, text: str) -> bytes:
        return debezium.without_trailing_zeros(text).encode()

    def _binary(self, column_type: int, raw: bytes) -> bytes:
        return base64.b64encode(raw)
