"""The fused path of a snapshot: values to JSON, a column at a time, so that loops run in C."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from relay.formats.envelope import object_template
from relay.formats.json_types import TYPES_FOLLOW, from_selected, types_field
from relay.formats.modes import ValueModes, mode_converter
from relay.formats.values import STRING_TYPES, UTF8, Format, from_wire, needs_escapes
from relay.model.schema import INTEGER_BYTES, Column, TableSchema

Rendered = tuple[bytes, Sequence[bytes]]
"""A slot of a %-template, and what each row puts there."""


class ChunkEncoder:
    def __init__(self, schema: TableSchema, format: Format, modes: ValueModes) -> None:
        self._schema = schema
        self._format = format
        self._converters = {
            column.name: from_wire(column, format, column in schema.key_columns) for column in schema.columns
        }
        self._by_mode = {
            column.name: _after(from_wire(column), convert)
            for column in schema.columns
            if (convert := mode_converter(column, modes))
        }

    def encode(self, cells: list[bytes], null: bytes) -> tuple[Sequence[bytes | None], list[bytes]]:
        """Keys and rows, from the `exact_sql` values of row after row. `null` stands for NULL.

        A row is the envelope's `after`, and behind it the types inside its JSON documents, if it needs any.
        """
        if not cells:
            return [], []
        columns = self._schema.columns
        rendered: dict[str, Rendered] = {}
        typed: dict[int, dict[str, str]] = defaultdict(dict)
        for index, column in enumerate(columns):
            own = cells[index :: len(columns)]
            if column.type == "json" and TYPES_FOLLOW in b"".join(own):
                for number, cell in enumerate(own):
                    if TYPES_FOLLOW in cell:
                        document = typed[number][column.name] = from_selected(cell)
                        own[number] = document.encode()
            rendered[column.name] = self._render(column, own, null)

        def objects(members: Sequence[Column]) -> list[bytes]:
            slots, values = zip(*(rendered[column.name] for column in members), strict=True)
            return list(map(object_template(members, slots).__mod__, zip(*values, strict=True)))

        rows = objects(columns)
        for number, documents in typed.items():
            rows[number] += types_field(documents, documents)
        return objects(self._schema.key_columns) if self._schema.key else [None] * len(rows), rows

    def _render(self, column: Column, cells: list[bytes], null: bytes) -> Rendered:
        if not (column.nullable and null in cells):
            return self._render_values(column, cells)
        present = [cell for cell in cells if cell != null]
        slot, values = self._render_values(column, present) if present else (b"%b", ())
        following = iter(values if slot == b"%b" else map(slot.__mod__, values)).__next__
        return b"%b", [b"null" if cell == null else following() for cell in cells]

    def _render_values(self, column: Column, cells: list[bytes]) -> Rendered:
        if by_mode := self._by_mode.get(column.name):
            return b"%b", _each(list(map(by_mode, cells)))
        if column.type in INTEGER_BYTES or column.type == "year":
            return b"%b", cells
        if column.type == "double" and column not in self._schema.key_columns:
            return b"%b", cells  # MySQL writes 1e20 for the stream's 1e+20, which matters only in a key.
        if self._format == "json":
            if column.type in ("decimal", "date", "time"):
                return b'"%b"', cells
            if column.type in ("datetime", "timestamp"):
                iso_texts = b",".join(cells).replace(b" ", b"T").split(b",")
                return b'"%b"' if column.type == "datetime" else b'"%bZ"', iso_texts
        if column.type in STRING_TYPES and column.charset in UTF8:
            try:
                return _utf8(cells)
            except UnicodeDecodeError:
                pass
        convert = bytes.decode if column.type == "json" else self._converters[column.name]
        if column.type in ("enum", "set", "date"):
            distinct = set(cells)
            encoded_once = dict(zip(distinct, _each(list(map(convert, distinct))), strict=True))
            return b"%b", list(map(encoded_once.__getitem__, cells))
        return b"%b", _each(list(map(convert, cells)))


def _after(read: Callable[[bytes], Any], convert: Callable[[Any], Any]) -> Callable[[bytes], Any]:
    return lambda cell: convert(read(cell))


def _each(values: list[Any]) -> list[bytes]:
    """The JSON of each value."""
    if {dict, list} & set(map(type, values)):
        # A copy, since orjson's results hold kilobytes of spare room.
        return [bytes(memoryview(orjson.dumps(value))) for value in values]
    # Indented, each scalar has a line of its own.
    return orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")


def _utf8(cells: list[bytes]) -> Rendered:
    everything = b" ".join(cells)
    if needs_escapes(everything):
        return b"%b", _each(list(map(bytes.decode, cells)))
    everything.decode()  # Raises unless all are valid.
    return b'"%b"', cells
