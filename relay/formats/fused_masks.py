"""Lets the fused code mask columns itself, so that a table with nothing but masks needs no rows."""

from collections.abc import Callable

from relay.formats.envelope import RecordOptions
from relay.formats.masks import MaskColumns
from relay.formats.values import BYTES_TYPES, UTF8, Converter, from_wire
from relay.model.charsets import charset
from relay.model.schema import Column, TableSchema


def fused_masks(schema: TableSchema, options: RecordOptions) -> dict[str, Converter] | None:
    """By column, from the `json` value to the masked one. None if the table has to take the plain path."""
    match options.transforms:
        case ():
            return {}
        case (MaskColumns() as masks,):
            converters = masks.converters(schema)
            # The fused code writes these in ways that depend on their type in the source.
            special = (*schema.key_columns, *(c for c in schema.columns if c.type in ("json", *BYTES_TYPES)))
            return None if any(column.name in converters for column in special) else converters
    return None


def cell_masker(
    source: TableSchema, published: TableSchema, masks: dict[str, Converter]
) -> Callable[[list[bytes], bytes], list[bytes]]:
    """The result turns a snapshot's cells into those that the masked table would give."""
    step = len(source.columns)
    columns = [
        (index, from_wire(column), masks[column.name], _encoder(published.columns[index]))
        for index, column in enumerate(source.columns)
        if column.name in masks
    ]

    def masked(cells: list[bytes], null: bytes) -> list[bytes]:
        cells = cells.copy()
        for index, read, mask, encode in columns:
            for_null = null if (text := mask(None)) is None else encode(text)
            cells[index::step] = [
                for_null if cell == null else encode(mask(read(cell))) for cell in cells[index::step]
            ]
        return cells

    return masked


def _encoder(column: Column) -> Callable[[str], bytes]:
    return str.encode if column.charset in UTF8 else charset(column.charset or "binary").encode
