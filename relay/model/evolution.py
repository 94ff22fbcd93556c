"""How the rows of one schema of a generation become those of a later one.

Each column has an identity, which stays when the column is renamed, moved or widened, and which no other
column of the generation ever gets. In a schema of version 1 that is its name. A later type holds every value
of an earlier one, so no value is ever converted.
"""

from collections.abc import Callable, Mapping
from typing import Any

from relay.model.schema import Column, TableSchema

Row = Mapping[str, Any]


def identity(column: Column) -> str:
    return column.identity or column.name


def by_identity(schema: TableSchema) -> dict[str, Column]:
    return {identity(column): column for column in schema.columns}


def fills_by_name(schema: TableSchema, fills: Mapping[str, Any]) -> dict[str, Any]:
    return {column.name: fills[key] for key, column in by_identity(schema).items() if key in fills}


def row_upgrade(old: TableSchema, new: TableSchema, fills: Mapping[str, Any]) -> Callable[[Row], Row]:
    """A function from a row of `old` to the same row of `new`. It raises KeyError for a missing column."""
    earlier = by_identity(old)
    names = {each.name: earlier[key].name for key, each in by_identity(new).items() if key in earlier}
    added = {name: value for name, value in fills_by_name(new, fills).items() if name not in names}
    return lambda row: {name: row[former] for name, former in names.items()} | added
