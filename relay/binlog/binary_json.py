"""MySQL's binary JSON -> the text that SELECT gives for it.

A container is its count and size, an entry for each key (offset, length), an entry for each value
(type, then its offset or the value itself), the keys, and the values. Offsets count from its start.
"""

import struct
from collections.abc import Callable
from functools import cache

import orjson

from relay.binlog.json_scalars import (
    INT16,
    INT32,
    LARGE_ARRAY,
    LITERAL,
    QUOTE,
    SMALL_ARRAY,
    UINT16,
    UINT32,
    scalar,
)
from relay.records.values import Format

_NEED_ESCAPES = bytes(range(0x20)) + b'"\\'
_SMALL = (struct.Struct("<HH"), struct.Struct("<HH"), struct.Struct("<BH"), (LITERAL, INT16, UINT16))
_LARGE = (struct.Struct("<II"), struct.Struct("<IH"), struct.Struct("<BI"), (*_SMALL[3], INT32, UINT32))


def members(kind: int, data: bytes, at: int) -> tuple[list[bytes] | None, list[tuple[int, int]]]:
    """A container's keys (None for an array), and the type and position of each of its values."""
    header, key_entry, value_entry, inline = _LARGE if kind & 1 else _SMALL
    count, size = header.unpack_from(data, at)
    first_key = at + header.size
    first_value = first_key + (count * key_entry.size if kind < SMALL_ARRAY else 0)
    entries_end = first_value + count * value_entry.size
    if not entries_end <= at + size <= len(data):
        raise ValueError("a JSON container is cut short")
    values = []
    for index, (member, offset) in enumerate(value_entry.iter_unpack(data[first_value:entries_end])):
        if member in inline:
            values.append((member, first_value + index * value_entry.size + 1))
        elif entries_end <= at + offset < at + size:
            values.append((member, at + offset))
        else:
            raise ValueError("a JSON value lies outside its container")
    if kind >= SMALL_ARRAY:
        return None, values
    key_entries = key_entry.iter_unpack(data[first_key:first_value])
    return [data[at + offset : at + offset + length] for offset, length in key_entries], values


class JsonWriter:
    def __init__(self, comma: bytes, colon: bytes) -> None:
        self._comma = comma
        self._colon = QUOTE + colon

    def document(self, data: bytes) -> str:
        # MySQL reads an empty value, which a NOT NULL column gets by default, as null.
        return finish(self.value(data[0], data, 1)) if data else "null"

    def value(self, kind: int, data: bytes, at: int) -> bytes:
        """Unescaped, and with `QUOTE` for quotes."""
        if kind > LARGE_ARRAY:
            return scalar(kind, data, at)
        keys, values = members(kind, data, at)
        # Damaged offsets can make values overlap, and a small document print without end.
        room = 40 * (len(data) - at)
        texts = []
        for member, position in values:
            texts.append(self.value(member, data, position))
            room -= len(texts[-1])
            if room < 0:
                raise ValueError("the values of a JSON container overlap")
        return self.container(keys, texts)

    def container(self, keys: list[bytes] | None, texts: list[bytes]) -> bytes:
        if keys is None:
            return b"[%b]" % self._comma.join(texts)
        pairs = [QUOTE + key + self._colon + text for key, text in zip(keys, texts, strict=True)]
        return b"{%b}" % self._comma.join(pairs)


def finish(text: bytes) -> str:
    """Escapes all strings at once: nothing between them needs an escape, and orjson's are MySQL's."""
    if len(text.translate(None, _NEED_ESCAPES)) < len(text):
        text = orjson.dumps(text.decode("latin-1"))[1:-1].decode().encode("latin-1")
    return text.replace(QUOTE, b'"').decode()


@cache
def json_writer(format: Format) -> JsonWriter:
    # Debezium's stream has no spaces, though its snapshot has.
    return JsonWriter(b",", b":") if format == "debezium" else JsonWriter(b", ", b": ")


def document_reader(format: Format) -> Callable[[bytes], str]:
    return json_writer(format).document
