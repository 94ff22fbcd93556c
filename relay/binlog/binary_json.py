"""MySQL's binary JSON -> the text that SELECT gives for it.

A container is its count and size, an entry for each key (offset, length), an entry for each value
(type, then its offset or the value itself), the keys, and the values. Offsets count from its start.
"""

import struct
from functools import cache

from relay.binlog.json_shapes import MAX_GROWTH, Writer, shape_writer
from relay.binlog.json_spelling import (
    INT16,
    INT32,
    LARGE_ARRAY,
    LITERAL,
    SMALL_ARRAY,
    UINT16,
    UINT32,
    DebeziumSpelling,
    Spelling,
)
from relay.records.memo import Frequent
from relay.records.values import Format

_SMALL = (struct.Struct("<HH"), struct.Struct("<HH"), struct.Struct("<BH"), (LITERAL, INT16, UINT16))
_LARGE = (struct.Struct("<II"), struct.Struct("<IH"), struct.Struct("<BI"), (*_SMALL[3], INT32, UINT32))
_KEY_ENTRY = _SMALL[1].unpack_from

_USES_BEFORE_SPECIALISING = 50
_MAX_SHAPES = 2000
_MAX_SHAPE_MEMBERS = 64
_MAX_SHAPE_KEY_BYTES = 2048
# An array's value types, or an object's key entries, value types and keys.
_Shape = bytes | tuple[bytes, bytes, bytes]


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
    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self._writers: dict[_Shape, Writer] = {}
        self._frequent = Frequent(_USES_BEFORE_SPECIALISING, 10_000)

    def document(self, data: bytes) -> str:
        # MySQL reads an empty value, which a NOT NULL column gets by default, as null.
        return self.spelling.finish(self.value(data[0], data, 1)) if data else "null"

    def value(self, kind: int, data: bytes, at: int) -> bytes:
        """Unescaped, and with `QUOTE` for quotes."""
        if kind > LARGE_ARRAY:
            return self.spelling.scalar(kind, data, at)
        count = data[at]
        if kind & 1 or data[at + 1] or not 0 < count <= _MAX_SHAPE_MEMBERS:
            return self._loop(kind, data, at)
        shape: _Shape
        if kind == SMALL_ARRAY:
            shape = data[at + 4 : at + 4 + 3 * count : 3]
        else:
            values = at + 4 + 4 * count
            keys = values + 3 * count
            last_key, length = _KEY_ENTRY(data, values - 4)
            shape = (data[at + 4 : values], data[values:keys:3], data[keys : at + last_key + length])
        writer = self._writers.get(shape)
        if writer is not None:
            return writer(data, at)
        text = self._loop(kind, data, at)
        if len(self._writers) < _MAX_SHAPES and self._frequent.saw(hash(shape)):
            names, entries = members(kind, data, at)
            if sum(map(len, names or ())) <= _MAX_SHAPE_KEY_BYTES:
                self._writers[shape] = shape_writer(names, [e[0] for e in entries], self.spelling, self.value)
        return text

    def _loop(self, kind: int, data: bytes, at: int) -> bytes:
        keys, values = members(kind, data, at)
        # Damaged offsets can make values overlap, and a small document print without end.
        room = MAX_GROWTH * len(data)
        texts = []
        for member, position in values:
            text = self.value(member, data, position)
            texts.append(text)
            room -= len(text)
            if room < 0:
                raise ValueError("JSON values overlap")
        return self.spelling.container(keys, texts)


@cache
def json_writer(format: Format) -> JsonWriter:
    return JsonWriter(DebeziumSpelling() if format == "debezium" else Spelling())
