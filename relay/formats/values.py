"""Converts between what MySQL stores or returns and a record's values, for the binlog and for SELECTs."""

import math
import struct
from binascii import a2b_base64, b2a_base64
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from relay.core.memo import Memo
from relay.formats import debezium
from relay.formats.json_types import TYPES_FOLLOW, from_selected
from relay.model.charsets import charset
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, INTEGER_BYTES, TEXT_TYPES, Column

Format = Literal["json", "debezium", "debezium-schemas", "avro"]
"""All but `json` have Debezium's values."""
Converter = Callable[[Any], Any]

STRING_TYPES = ("char", "varchar", *TEXT_TYPES)
BYTES_TYPES = ("binary", "varbinary", *BLOB_TYPES)
UTF8 = ("utf8mb4", "utf8mb3")
ASCII_SUPERSETS = (*UTF8, "latin1", "ascii")

# The bytes that a JSON string can't hold as they are.
ESCAPED = bytes(range(0x20)) + b'"\\'
_MARK_ESCAPED = bytes.maketrans(ESCAPED, bytes(len(ESCAPED)))
_FLOAT = struct.Struct("<f")


def base64_text(raw: bytes) -> str:
    return b2a_base64(raw, newline=False).decode()


def needs_escapes(text: bytes) -> bool:
    return 0x22 in text or 0 in text.translate(_MARK_ESCAPED)


def as_float32(number: float) -> float:
    rounded: float = _FLOAT.unpack(_FLOAT.pack(number))[0]
    return rounded


def short_float(stored: float) -> float:
    """The shortest number that is the same FLOAT: 0.1 for 0.10000000149011612."""
    for digits in (b"%.6g", b"%.7g", b"%.8g"):
        short = float(digits % stored)
        if _FLOAT.unpack(_FLOAT.pack(short))[0] == stored:
            return short
    return float(b"%.9g" % stored)


def _geometry(raw: bytes) -> dict[str, Any]:
    return {"wkb": base64_text(raw[4:]), "srid": int.from_bytes(raw[:4], "little")}


def _vector(raw: bytes) -> list[float] | str:
    numbers = struct.unpack(f"<{len(raw) // 4}f", raw)
    # JSON has no NaN and no infinity.
    return list(map(short_float, numbers)) if math.isfinite(sum(numbers)) else base64_text(raw)


def _text(charset_name: str) -> Converter:
    decode, encode = charset(charset_name).decode, charset(charset_name).encode

    def convert(raw: bytes) -> str | dict[str, str]:
        text = decode(raw)
        try:
            if encode(text) == raw:
                return text
        except UnicodeEncodeError:
            pass
        return {"text": text, "base64": base64_text(raw)}

    return convert


def label_texts(column: Column) -> list[str]:
    return list(map(charset(column.charset or "binary").decode, column.labels))


def _labels(column: Column, format: Format) -> Converter:
    """An ENUM's or SET's number -> its labels. Where they would be ambiguous, `json` keeps the number."""
    texts = label_texts(column)
    if column.type == "enum":
        uses = Counter(texts)
        if format != "json":
            return ["", *texts].__getitem__
        labelled = [text if uses[text] == 1 else number for number, text in enumerate(texts, 1)]
        return [0 if "" in uses else "", *labelled].__getitem__

    number_of = label_number(column)

    def members(bits: int) -> str | int:
        if bits >> len(texts):
            raise ValueError("a SET has more members than labels")
        text = ",".join(label for bit, label in enumerate(texts) if bits >> bit & 1)
        return text if format != "json" or number_of(text) == bits else bits

    return Memo(members, 256).__getitem__


@lru_cache(maxsize=1024)
def label_number(column: Column) -> Callable[[str | int], int]:
    """An ENUM's or SET's record value -> the number that MySQL stores."""
    texts = label_texts(column)
    if column.type == "enum":
        numbers = {"": 0} | {text: number for number, text in enumerate(texts, 1)}
        return lambda value: value if isinstance(value, int) else numbers[value]
    bits = {text: 1 << bit for bit, text in enumerate(texts)}

    def members(value: str | int) -> int:
        if isinstance(value, int):
            return value
        return sum({bits[label] for label in value.split(",")}) if value else 0

    return members


def from_stored(column: Column, format: Format = "json") -> Converter:
    """For the types that MySQL hands over as bytes, or as a number that is not yet the record's value."""
    as_debezium = format != "json"
    if column.type in STRING_TYPES:
        name = column.charset or "binary"
        return charset(name).decode if as_debezium else _text(name)
    if column.type in BYTES_TYPES:
        return base64_text
    if column.type in GEOMETRY_TYPES:
        return debezium.geometry(column, _geometry) if as_debezium else _geometry
    if column.type in ("enum", "set"):
        return _labels(column, format)
    if column.type == "bit":
        return debezium.bit(column) if as_debezium else int
    return short_float if column.type == "float" else _vector


def from_wire(column: Column, format: Format = "json", in_key: bool = False) -> Callable[[bytes], Any]:
    """What a SELECT of `exact_sql(column)` returns, if it is not NULL -> the record's value."""
    if column.type in INTEGER_BYTES or column.type == "year":
        return int
    if column.type == "double":
        return float
    if column.type == "json":
        return lambda raw: from_selected(raw) if TYPES_FOLLOW in raw else raw.decode()
    if column.type in ("decimal", "date", "time", "datetime", "timestamp"):
        if format != "json":
            return debezium.from_text(column, in_key)
        zone = "Z" if column.type == "timestamp" else ""
        return lambda raw: raw.decode().replace(" ", "T") + zone
    convert = from_stored(column, format)
    if column.type in ("enum", "set", "bit"):
        return lambda raw: convert(int(raw))
    if column.type == "float":
        return lambda raw: convert(float(raw))
    return convert


def column_bytes(column: Column, value: Any) -> bytes:
    """The inverse of `from_stored` for the `json` format: the bytes that the column holds."""
    if column.type in GEOMETRY_TYPES:
        return struct.pack("<I", value["srid"]) + a2b_base64(value["wkb"], strict_mode=True)
    if column.type == "vector" and isinstance(value, list):
        return struct.pack(f"<{len(value)}f", *value)
    if column.type not in STRING_TYPES:
        return a2b_base64(value, strict_mode=True)
    if isinstance(value, dict):
        return a2b_base64(value["base64"], strict_mode=True)
    return charset(column.charset or "binary").encode(value)


def stored_bytes(column: Column, value: Any) -> bytes:
    """A `json` value as a message's bytes: a blob as it is, anything else as UTF-8 text."""
    if column.type in BYTES_TYPES or isinstance(value, dict):
        return column_bytes(column, value)
    return str(value).encode()
