"""Many selected rows at once into JSON. It works a column at a time, so that the loops run in C."""

from collections.abc import Sequence
from typing import Any

import orjson

from relay.records.envelope import object_template
from relay.records.schema import INTEGER_BYTES, Column, TableSchema
from relay.records.values import STRING_TYPES, UTF8, Format, from_wire

_NEED_ESCAPES = bytes(range(0x20)) + b'"\\'
Rendered = tuple[bytes, Sequence[bytes]]
"""A slot of a %-template, and what each row puts there."""


class ChunkEncoder:
    def __init__(self, schema: TableSchema, format: Format) -> None:
        self._schema = schema
        self._format = format
        self._spellers = {column.name: from_wire(column, format) for column in schema.columns}

    def encode(self, cells: list[bytes], null: bytes) -> tuple[list[bytes], list[bytes]]:
        """Keys and rows, from the `exact_sql` values of row after row. `null` stands for NULL."""
        if not cells:
            return [], []
        columns = self._schema.columns
        rendered = {
            column.name: self._render(column, cells[index :: len(columns)], null)
            for index, column in enumerate(columns)
        }

        def objects(members: Sequence[Column]) -> list[bytes]:
            slots, values = zip(*(rendered[column.name] for column in members), strict=True)
            return list(map(object_template(members, slots).__mod__, zip(*values, strict=True)))

        return objects(self._schema.key_columns), objects(columns)

    def _render(self, column: Column, cells: list[bytes], null: bytes) -> Rendered:
        if not (column.nullable and null in cells):
            return self._render_values(column, cells)
        present = [cell for cell in cells if cell != null]
        slot, values = self._render_values(column, present) if present else (b"%b", ())
        following = iter(values if slot == b"%b" else map(slot.__mod__, values)).__next__
        return b"%b", [b"null" if cell == null else following() for cell in cells]

    def _render_values(self, column: Column, cells: list[bytes]) -> Rendered:
        if column.type in INTEGER_BYTES or column.type == "year":
            return b"%b", cells
        if self._format == "json":
            if column.type in ("decimal", "date", "time"):
                return b'"%b"', cells
            if column.type in ("datetime", "timestamp"):
                spelled = b",".join(cells).replace(b" ", b"T").split(b",")
                return b'"%b"' if column.type == "datetime" else b'"%bZ"', spelled
        if column.type in STRING_TYPES and column.charset in UTF8:
            try:
                return _utf8(cells)
            except UnicodeDecodeError:
                pass
        spell = self._spellers[column.name]
        if column.type in ("enum", "set"):
            labels = {cell: orjson.dumps(spell(cell)) for cell in set(cells)}
            return b"%b", list(map(labels.__getitem__, cells))
        values = list(map(spell, cells))
        if {dict, list} & set(map(type, values)):
            # A copy, since orjson's results hold kilobytes of spare room.
            return b"%b", [bytes(memoryview(orjson.dumps(value))) for value in values]
        return _scalars(values)


def _scalars(values: list[Any]) -> Rendered:
    # Indented, each value has a line of its own.
    return b"%b", orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")


def _utf8(cells: list[bytes]) -> Rendered:
    everything = b" ".join(cells)
    if len(everything.translate(None, _NEED_ESCAPES)) < len(everything):
        return _scalars(list(map(bytes.decode, cells)))
    everything.decode()  # Raises unless all are valid.
    return b'"%b"', cells
