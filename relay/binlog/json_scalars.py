"""The values of MySQL's binary JSON that are not containers, as text."""

import base64
import struct

from pymysqlreplication.constants import FIELD_TYPE

from relay.binlog.decimals import decimal_reader, decimal_size
from relay.binlog.temporal import packed_text
from relay.records.json_numbers import double_text

SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY, LARGE_ARRAY, LITERAL = range(5)
INT16, UINT16, INT32, UINT32, INT64, UINT64, DOUBLE, STRING = range(5, 13)
OPAQUE = 15

# Stands for the quotes around a string until the whole document is escaped in one call. UTF-8 never has it.
QUOTE = b"\xff"
LITERALS = (b"null", b"true", b"false")
NUMBERS = dict(zip(range(INT16, STRING), (struct.Struct("<" + code) for code in "hHiIqQd"), strict=True))

_TEMPORAL = {
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "datetime",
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


def scalar(kind: int, data: bytes, at: int) -> bytes:
    if kind == STRING:
        return QUOTE + sized(data, at) + QUOTE
    if kind == LITERAL:
        return LITERALS[data[at]]
    if kind == OPAQUE:
        return _opaque(data[at], sized(data, at + 1))
    (number,) = NUMBERS[kind].unpack_from(data, at)
    return double_text(number).encode() if kind == DOUBLE else b"%d" % number


def _opaque(column_type: int, raw: bytes) -> bytes:
    if column_type == FIELD_TYPE.NEWDECIMAL:
        precision, scale = raw[:2]
        if not (scale <= precision <= 81 and precision and len(raw) == 2 + decimal_size(precision, scale)):
            raise ValueError("a DECIMAL in a JSON document has an impossible size")
        return decimal_reader(precision, scale)(raw[2:]).encode()
    if column_type in _TEMPORAL:
        text = packed_text(_TEMPORAL[column_type], *NUMBERS[INT64].unpack(raw)).encode()
    else:
        text = b"base64:type%d:%b" % (column_type, base64.encodebytes(raw).rstrip())
    return QUOTE + text + QUOTE
