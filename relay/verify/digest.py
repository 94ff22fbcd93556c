"""SQL that hashes a row, so that two rows hash alike exactly when their values are equal."""

from collections.abc import Sequence

from relay.formats.json_types import types_sql
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, TEXT_TYPES, Column
from relay.mysql.catalog import may_hide_characters
from relay.mysql.session import quote
from relay.mysql.sql import exact_sql

CELL_DIGEST_SIZE = 16
_BUCKETS = 4096
_LARGE = {*TEXT_TYPES, *BLOB_TYPES, *GEOMETRY_TYPES, "vector"}
_STRINGS = _LARGE | {"char", "varchar", "binary", "varbinary"}
_LABELLED = {"enum", "set"}
# A longer value is hashed by itself first, because a row above max_allowed_packet would become NULL.
_LONGEST_INLINE = 256


def cell_sql(column: Column, counterpart: Column) -> str:
    """Arguments of CONCAT_WS that encode the value, so that NULL, the empty value and a comma stay apart.

    Where the two sides store the column differently, both encode it in a form that they share.
    """
    name, types = quote(column.name), {column.type, counterpart.type}
    if types == {"json"}:
        return f"IFNULL(SHA2({name}, 256), 'N'), IFNULL(SHA2({types_sql(name)}, 256), '')"
    if "json" in types:
        return f"IFNULL(SHA2({name}, 256), 'N')"
    same_labels = (column.type, column.labels) == (counterpart.type, counterpart.labels)
    same_labels &= not may_hide_characters(column)
    if not types & _STRINGS and (same_labels or not types & _LABELLED):
        return f"IFNULL({exact_sql(column)}, 'N')" if column.nullable else exact_sql(column)
    if types & _LABELLED or (
        column.charset and counterpart.charset and column.charset != counterpart.charset
    ):
        name = f"CONVERT({name} USING utf8mb4)"
    value = f"CAST({name} AS BINARY)"
    if types & _LARGE:
        value = f"IF(LENGTH({name}) > {_LONGEST_INLINE}, SHA2({name}, 256), {value})"
    return f"IFNULL(LENGTH({name}), 'N'), {value}"


def row_hash(cells: Sequence[str]) -> str:
    return f"UNHEX({_sha2(cells)})"


def total(cells: Sequence[str]) -> str:
    """One value for many rows, whatever their order."""
    # Only equal hashes cancel, and no two rows have the same key.
    return f"BIT_XOR({row_hash(cells)})"


def bucket_totals(cells: Sequence[str], *, in_one: bool) -> str:
    """For rows without a key, grouped by the first of these: a bucket, its rows, and their hashes' sum."""
    bucket = "0" if in_one else f"CRC32(CONCAT_WS(_binary',', {', '.join(cells)})) % {_BUCKETS}"
    return f"{bucket}, COUNT(*), SUM(CAST(CONV(LEFT({_sha2(cells)}, 16), 16, 10) AS UNSIGNED))"


def cell_digests(cells: Sequence[str]) -> str:
    """A digest for each cell, end to end."""
    return f"UNHEX(CONCAT({', '.join(f'LEFT({_sha2([cell])}, {2 * CELL_DIGEST_SIZE})' for cell in cells)}))"


def _sha2(cells: Sequence[str]) -> str:
    return f"SHA2(CONCAT_WS(_binary',', {', '.join(cells)}), 256)"
