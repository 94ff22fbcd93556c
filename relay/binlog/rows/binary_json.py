"""MySQL's binary JSON -> the text that SELECT gives for it.

A container is its count and size, an entry for each key (offset, length), an entry for each value
(type, then its offset or the value itself), the keys, and the values. Offsets count from its start.
"""

import struct
from collections.abc import Callable
from functools import cache, partial

from relay.binlog.rows.json_printer import (
    INT16,
    INT32,
    LARGE_ARRAY,
    LITERAL,
    SMALL_ARRAY,
    UINT16,
    UINT32,
    DebeziumPrinter,
    JsonPrinter,
)
from relay.binlog.rows.json_shapes import MAX_GROWTH, Shape, Writer, shape_of, shape_writer
from relay.core.memo import Frequent
from relay.formats.values import Format

_SMALL = (struct.Struct("<HH"), struct.Struct("<HH"), struct.Struct("<BH"), (LITERAL, INT16, UINT16))
_LARGE = (struct.Struct("<II"), struct.Struct("<IH"), struct.Struct("<BI"), (*_SMALL[3], INT32, UINT32))

_USES_BEFORE_SPECIALISING = 50
_MAX_SHAPES = 2000
_USES_OF_A_GUESS = 100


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


class DocumentWriter:
    def __init__(self, printer: JsonPrinter) -> None:
        self.printer = printer
        self._writers: dict[Shape | None, Writer] = {}
        self._frequent = Frequent(_USES_BEFORE_SPECIALISING, 10_000)

    def document(self, data: bytes) -> str:
        # MySQL reads an empty value, which a NOT NULL column gets by default, as null.
        return self.printer.finish(self.value(data[0], data, 1)) if data else "null"

    def column_reader(self) -> Callable[[bytes], str]:
        """As `document`, but guesses that a document is shaped like a recent one."""
        finish = self.printer.finish
        kind, uses = b"", 0
        guess: Writer

        def read(data: bytes) -> str:
            nonlocal kind, uses, guess
            if uses and data[:1] == kind:
                uses -= 1
                return finish(guess(data, 1))
            if data and data[0] <= LARGE_ARRAY:
                kind, uses, guess = data[:1], _USES_OF_A_GUESS, self._guess(data[0], data, 1)
            return self.document(data)

        return read

    def value(self, kind: int, data: bytes, at: int) -> bytes:
        """Unescaped, and with `QUOTE` for quotes."""
        if kind > LARGE_ARRAY:
            return self.printer.scalar(kind, data, at)
        shape = shape_of(kind, data, at)
        writer = self._writers.get(shape)
        if writer is not None:
            return writer(data, at)
        text = self._loop(kind, data, at)
        if shape and len(self._writers) < _MAX_SHAPES and self._frequent.saw(hash(shape)):
            names, values = members(kind, data, at)
            nested = {
                i: self._guess(k, data, place) for i, (k, place) in enumerate(values) if k <= LARGE_ARRAY
            }
            self._writers[shape] = shape_writer(shape, names, nested, partial(self.value, kind), self.printer)
        return text

    def _guess(self, kind: int, data: bytes, at: int) -> Writer:
        """A writer for any container of this kind, which is fastest for one shaped like this."""
        return self._writers.get(shape_of(kind, data, at)) or partial(self.value, kind)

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
        return self.printer.container(keys, texts)


@cache
def json_writer(format: Format) -> DocumentWriter:
    return DocumentWriter(DebeziumPrinter() if format != "json" else JsonPrinter())
