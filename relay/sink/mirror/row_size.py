"""Makes a row fit into InnoDB's half a page, where the source's engine has no such limit."""

from dataclasses import replace
from functools import lru_cache

from relay.model.charsets import charset
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, INTEGER_BYTES, TEXT_TYPES, Column, TableSchema

# Of 8,126 bytes, less a row's header and the sink's own columns.
_ROOM = 7900
# InnoDB moves a value to another page only if it is longer than this, in a column that may hold 256 bytes.
_LONGEST_KEPT = 40
_MOVABLE_COLUMN = 256
_MOVABLE_FIXED_COLUMN = 768
_VARIABLE = {"char": "varchar", "varchar": "varchar", "binary": "varbinary", "varbinary": "varbinary"}


@lru_cache(maxsize=64)
def widened(schema: TableSchema) -> dict[str, Column]:
    """By name, the fewest columns that must get a longer type for every row to fit."""
    excess = sum(map(_bytes_in_page, schema.columns)) - _ROOM
    found = {}
    for column in sorted(schema.columns, key=_bytes_in_page, reverse=True):
        saving = _bytes_in_page(column) - _LONGEST_KEPT - 1
        if excess > 0 and saving > 0 and column not in schema.key_columns:
            length = max(column.length, -(-_MOVABLE_COLUMN // character_bytes(column)))
            found[column.name] = replace(column, type=_VARIABLE[column.type], length=length)
            excess -= saving
    return found


def character_bytes(column: Column) -> int:
    return charset(column.charset).width if column.charset else 1


def _bytes_in_page(column: Column) -> int:
    if column.type in _VARIABLE:
        size = column.length * character_bytes(column)
        is_fixed = column.type == "char" and column.charset in ("ucs2", "utf32")
        return 1 + (
            size if size < (_MOVABLE_FIXED_COLUMN if is_fixed else _MOVABLE_COLUMN) else _LONGEST_KEPT
        )
    if column.type in (*TEXT_TYPES, *BLOB_TYPES, *GEOMETRY_TYPES, "json", "vector"):
        return 1 + _LONGEST_KEPT
    return column.length // 2 + 1 if column.type == "decimal" else INTEGER_BYTES.get(column.type, 8)
