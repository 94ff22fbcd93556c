"""The names and the DDL of a mirror's tables."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pymysql.converters import escape_string

from relay.model.definitions import ColumnDefinition, IndexDefinition, digest
from relay.model.names import fold_name
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, TEXT_TYPES, Column, TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql.session import quote
from relay.mysql.sql import literal, type_sql
from relay.sink.inspection import EXACT_COLLATION
from relay.sink.mirror import multiset
from relay.sink.mirror.row_size import character_bytes, widened
from relay.sink.state import TABLE_OPTIONS, Mirror

_LONGEST_NAME = 64
# The comment moves with the table in a RENAME, so it says what a table holds even after a crash.
# It names the table by a digest, because a user's CREATE TABLE LIKE copies it too.
_MARK = "Mirror {} kept by relay sink, generation {}"
_DEFINED = ", definition "
_LONGEST_TABLE_COMMENT = 2048
# It tells the source's indexes from those that users add, and shows when the source has changed one.
_INDEX_MARK = "Kept by relay sink, definition {}"
_LONGEST_INDEX_COMMENT = 1024
_LONGEST_KEY = 3072
_HASH_BYTES = 16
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


def mark(mirror: Mirror) -> str:
    schema = f", schema {mirror.schema.id}" if mirror.schema.version > 1 else ""
    return _MARK.format(_digest(mirror.table), mirror.generation.number) + schema


def marked_schema_id(comment: str) -> str | None:
    """None while the table's schema has version 1, where the columns' names tell which it is."""
    match = re.match(_MARK.format(r"\w+", r"\d+, schema (\w+)"), comment)
    return match[1] if match else None


def marked_generation(comment: str | None, table: str) -> int | None:
    """None for a table that the sink did not create."""
    match = re.match(_MARK.format(_digest(table), r"(\d+)"), comment or "")
    return int(match[1]) if match else None


def is_padded(column: Column) -> bool:
    """Whether even its binary collation ignores trailing spaces. Only utf8mb4 has one that does not."""
    return column.type in ("varchar", *TEXT_TYPES) and column.charset != "utf8mb4"


def defined_comment(comment: str, mirror: Mirror) -> str:
    """The table's comment once it has the attributes of the mirror's definition."""
    if (definition := mirror.definition) is None:
        return comment
    version = digest([definition.schema_id, definition.columns, definition.fits_innodb])
    marked = f"{comment.partition(_DEFINED)[0]}{_DEFINED}{version}"
    return _followed_by(marked, definition.comment)[:_LONGEST_TABLE_COMMENT]


def mirrored_index(index: IndexDefinition) -> IndexDefinition:
    """A unique key becomes a plain index, since an upsert that met it would change another row."""
    index = replace(index, kind="" if index.kind == "UNIQUE" else index.kind)
    comment = _followed_by(_INDEX_MARK.format(digest(index)), index.comment)
    return replace(index, comment=comment[:_LONGEST_INDEX_COMMENT])


def is_mirrored_index(comment: str) -> bool:
    return comment.startswith(_INDEX_MARK.format(""))


def _followed_by(ours: str, sources: str) -> str:
    return f"{ours}. {sources}" if sources else ours


def text(value: str) -> str:
    return f"'{escape_string(value)}'"


def create_table(name: str, mirror: Mirror, indexes: Iterable[IndexDefinition]) -> str:
    columns = [column_sql(mirror, column) for column in mirror.schema.columns]
    if mirror.schema.key:
        key = [_sources_key(mirror)] if has_sources_key(mirror) else _exact_key(mirror.schema)
    else:
        key = [*multiset.KEY_DEFINITIONS]
    comment = defined_comment(mark(mirror), mirror)
    clauses = ", ".join([*columns, *key, *map(index_sql, indexes)])
    return f"CREATE TABLE {quote(name)} ({clauses}) {TABLE_OPTIONS} COMMENT {text(comment)}"


def has_sources_key(mirror: Mirror) -> bool:
    """Only in order of their batches can changes to 'a' and to 'A' share a row."""
    return mirror.generation.numbered


def _sources_key(mirror: Mirror) -> str:
    key = mirror.schema.key
    parts = f"({','.join(_key_part(part.name, part.prefix) for part in key)})"
    # Only the catalog shows a descending part.
    for index in mirror.definition.indexes if mirror.definition else ():
        if index.kind == "PRIMARY" and index.parts.replace(" DESC", "") == parts:
            parts = index.parts
    return f"PRIMARY KEY {parts}"


def _exact_key(schema: TableSchema) -> list[str]:
    """Two keys that the index cannot tell apart must not share a row while partitions are out of step."""
    prefixes = {part.name: part.prefix for part in schema.key}
    loose = [column for column in schema.key_columns if prefixes[column.name] or is_padded(column)]
    if not loose:
        return [f"PRIMARY KEY ({', '.join(map(quote, prefixes))})"]
    sizes = {
        each: (prefixes[each.name] or each.length) * character_bytes(each) for each in schema.key_columns
    }
    # The hash tells whole values apart, so the longest part can make room for it.
    if sum(size or 8 for size in sizes.values()) + _HASH_BYTES > _LONGEST_KEY:
        longest = max(loose, key=sizes.__getitem__)
        prefixes[longest.name] = max((sizes[longest] - _HASH_BYTES) // character_bytes(longest), 1)
    taken = sum(column.name.startswith(PREFIX) for column in schema.columns)
    hashed = quote(f"{PREFIX}key{taken or ''}")
    whole = ", ".join(f"HEX({quote(each.name)})" for each in loose)
    return [
        f"{hashed} BINARY(16) AS (UNHEX(LEFT(SHA2(CONCAT_WS(',', {whole}), 256), 32))) STORED INVISIBLE",
        f"PRIMARY KEY ({', '.join(_key_part(*each) for each in prefixes.items())}, {hashed})",
    ]


def _key_part(name: str, prefix: int) -> str:
    return quote(name) + (f"({prefix:d})" if prefix else "")


def add_columns(name: str, mirror: Mirror, present: Collection[str]) -> str | None:
    """None if nothing is missing. `present` is in lower case."""
    columns, fills = mirror.schema.columns, mirror.fills
    places = ["FIRST", *(f"AFTER {quote(column.name)}" for column in columns)]
    additions = [
        f"ADD COLUMN {column_sql(mirror, column, fills)} {place}"
        for column, place in zip(columns, places, strict=False)
        if fold_name(column.name) not in present
    ]
    return f"ALTER TABLE {quote(name)} {', '.join(additions)}" if additions else None


def modify_columns(name: str, mirror: Mirror, columns: Collection[Column]) -> str:
    return f"ALTER TABLE {quote(name)} {', '.join(f'MODIFY {column_sql(mirror, each)}' for each in columns)}"


def index_sql(index: IndexDefinition) -> str:
    return (
        f"{index.kind} INDEX {quote(index.name)} {index.parts}".lstrip()
        + (f" WITH PARSER {quote(index.parser)}" if index.parser else "")
        + (f" COMMENT {text(index.comment)}" if index.comment else "")
        + " INVISIBLE" * (not index.visible)
    )


def wider_columns(mirror: Mirror) -> Mapping[str, Column]:
    definition = mirror.published.definition
    return {} if definition is None or definition.fits_innodb else widened(mirror.schema)


def attributes(mirror: Mirror, column: Column) -> ColumnDefinition:
    known = mirror.definition.by_column if mirror.definition else {}
    return known.get(column.name, ColumnDefinition(column.name))


def column_sql(mirror: Mirror, column: Column, fills: Mapping[str, object] | None = None) -> str:
    """With `fills`, it is for a column that is added: its default is what the existing rows get."""
    more = attributes(mirror, column)
    typed = wider_columns(mirror).get(column.name, column)
    is_text_key = column in mirror.schema.key_columns and column.collation and not column.labels
    if is_text_key and not has_sources_key(mirror):
        exact = EXACT_COLLATION if column.charset == "utf8mb4" else f"{column.charset}_bin"
        typed = replace(column, collation=exact)
    default = more.default if fills is None else _default(column, fills.get(column.name))
    return (
        f"{quote(column.name)} {more.display or type_sql(typed)} {'NULL' if column.nullable else 'NOT NULL'}"
        + (f" SRID {more.srid:d}" if more.srid is not None else "")
        + (f" DEFAULT {default}" if default else "")
        + " INVISIBLE" * column.invisible
        + (f" COMMENT {text(more.comment)}" if more.comment else "")
    )


def _default(column: Column, value: object) -> str | None:
    if value is None:
        return None
    # An ENUM or a SET is given by number, which a plain default may not be.
    needs_expression = column.type in _EXPRESSION_DEFAULTS or column.labels
    return f"({literal(column, value)})" if needs_expression else literal(column, value)
