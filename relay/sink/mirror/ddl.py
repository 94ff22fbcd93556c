"""The names and the DDL of a mirror's tables."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from relay.model.names import fold_name
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, TEXT_TYPES, Column, TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql.catalog import Index
from relay.mysql.session import quote
from relay.mysql.sql import literal, type_sql
from relay.sink.inspection import EXACT_COLLATION
from relay.sink.state import TABLE_OPTIONS

_LONGEST_NAME = 64
# The comment moves with the table in a RENAME, so it says what a table holds even after a crash.
# It names the table by a digest, because a user's CREATE TABLE LIKE copies it too.
_MARK = "Mirror {} kept by relay sink, generation {}"
_EXPRESSION_DEFAULTS = {*TEXT_TYPES, *BLOB_TYPES, *GEOMETRY_TYPES, "json", "vector"}


def work_name(purpose: str, generation: int, table: str) -> str:
    name = f"{PREFIX}{purpose}_{generation}_{table}"
    # A file name takes five bytes for most other characters, and has 255 at most.
    longest = _LONGEST_NAME if re.fullmatch(r"\w+", name, re.ASCII) else _LONGEST_NAME - 8
    if len(name) <= longest:
        return name
    return f"{name[: longest - 9]}_{_digest(table)}"


def _digest(table: str) -> str:
    return hashlib.sha256(table.encode()).hexdigest()[:8]


def is_work_table_of(name: str, table: str) -> bool:
    match = re.match(rf"{PREFIX}(new|old)_([0-9]+)_", name)
    return match is not None and name == work_name(match[1], int(match[2]), table)


def mark(table: str, generation: int) -> str:
    return _MARK.format(_digest(table), generation)


def marked_generation(comment: str | None, table: str) -> int | None:
    """None for a table that the sink did not create."""
    match = re.match(_MARK.format(_digest(table), r"(\d+)"), comment or "")
    return int(match[1]) if match else None


def is_padded(column: Column) -> bool:
    """Whether even its binary collation ignores trailing spaces. Only utf8mb4 has one that does not."""
    return column.type in ("varchar", *TEXT_TYPES) and column.charset != "utf8mb4"


def create_table(name: str, schema: TableSchema, fills: Mapping[str, Any], comment: str) -> str:
    definitions = [_definition(schema, column, fills) for column in schema.columns]
    key = [quote(part.name) + (f"({part.prefix:d})" if part.prefix else "") for part in schema.key]
    # Two keys that the index cannot tell apart must not share a row while partitions are out of step.
    if loose := [part.name for part in schema.key if part.prefix or is_padded(schema.column(part.name))]:
        taken = sum(column.name.startswith(PREFIX) for column in schema.columns)
        key.append(quote(f"{PREFIX}key{taken or ''}"))
        whole = ", ".join(f"HEX({quote(each)})" for each in loose)
        definitions.append(
            f"{key[-1]} BINARY(16) AS (UNHEX(LEFT(SHA2(CONCAT_WS(',', {whole}), 256), 32))) STORED INVISIBLE"
        )
    return (
        f"CREATE TABLE {quote(name)} ({', '.join(definitions)}, PRIMARY KEY ({', '.join(key)})) "
        f"{TABLE_OPTIONS} COMMENT '{comment}'"
    )


def add_columns(
    name: str, schema: TableSchema, fills: Mapping[str, Any], present: Collection[str]
) -> str | None:
    """None if nothing is missing. `present` is in lower case."""
    places = ["FIRST", *(f"AFTER {quote(column.name)}" for column in schema.columns)]
    additions = [
        f"ADD COLUMN {_definition(schema, column, fills)} {place}"
        for column, place in zip(schema.columns, places, strict=False)
        if fold_name(column.name) not in present
    ]
    return f"ALTER TABLE {quote(name)} {', '.join(additions)}" if additions else None


def modify_columns(
    name: str, schema: TableSchema, fills: Mapping[str, Any], columns: Collection[Column]
) -> str:
    changes = (f"MODIFY {_definition(schema, column, fills)}" for column in columns)
    return f"ALTER TABLE {quote(name)} {', '.join(changes)}"


def add_index(table: str, name: str, index: Index) -> str:
    parts = (
        quote(str(column))
        + (f"({prefix:d})" if prefix and index.kind != "SPATIAL" else "")
        + " DESC" * descending
        for column, prefix, descending in index.parts
    )
    kind = index.kind if index.kind in ("FULLTEXT", "SPATIAL") else ""
    return f"ALTER TABLE {quote(table)} ADD {kind} INDEX {quote(name)} ({', '.join(parts)})"


def _definition(schema: TableSchema, column: Column, fills: Mapping[str, Any]) -> str:
    typed = column
    if column in schema.key_columns and column.collation and not column.labels:
        exact = EXACT_COLLATION if column.charset == "utf8mb4" else f"{column.charset}_bin"
        typed = replace(column, collation=exact)
    sql = f"{quote(column.name)} {type_sql(typed)} {'NULL' if column.nullable else 'NOT NULL'}"
    # The default is kept, because slower partitions still bring rows from before the column was added.
    if (fill := fills.get(column.name)) is not None:
        default = literal(column, fill)
        # An ENUM or a SET is given by number, which a plain default may not be.
        needs_expression = column.type in _EXPRESSION_DEFAULTS or column.labels
        sql += f" DEFAULT ({default})" if needs_expression else f" DEFAULT {default}"
    return sql + " INVISIBLE" * column.invisible
