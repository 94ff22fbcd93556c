"""Every question to the server about its tables, columns, indexes, foreign keys and triggers.

Most functions take a `database`, where None means the session's own, and a list of `names`, where None
means all its tables. They send one query however many tables that is. Each result names its table as the
server spells it. A table that is missing, or that the user has no privilege on, is left out without an error.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from relay.model.schema import Column, KeyPart, TableName, TableSchema
from relay.mysql.column_types import parse_column, with_real_labels
from relay.mysql.session import Row, Session, quote

# A server may hide the invisible key that it generated, but the binlog has it.
_SHOW_GENERATED_KEYS = "/*!80030 SET SESSION show_gipk_in_create_table_and_information_schema = ON */"


class TableInfo(NamedTuple):
    name: str
    engine: str | None  # None for a view.
    comment: str


class ColumnInfo(NamedTuple):
    table: str
    name: str
    type: str  # Such as "varchar".
    collation: str | None
    extra: str
    expression: str  # Empty unless the column is generated.
    default_expression: str  # Empty unless the default is computed.


class IndexPart(NamedTuple):
    column: str | None  # None for an expression.
    prefix: int | None
    descending: bool


class Index(NamedTuple):
    table: str
    name: str
    unique: bool
    kind: str
    parts: list[IndexPart]
    comment: str


class ForeignKeyInfo(NamedTuple):
    name: str
    child: TableName
    parent: TableName
    on_delete: str
    on_update: str
    # Each column of the child, with the parent's column that it refers to. In no particular order.
    columns: list[tuple[str, str]]


class TableCounters(NamedTuple):
    next_id: int
    # InnoDB notes each commit's time in whole seconds, by a clock that lags a little.
    committed_at: datetime | None
    that_second_has_ended: bool


def ignores_case(session: Session) -> bool:
    """Whether the server ignores letter case in the names of databases and tables."""
    return bool(session.value("SELECT @@lower_case_table_names"))


def databases(session: Session) -> list[str]:
    return [name for (name,) in _rows(session, "SELECT schema_name FROM information_schema.schemata")]


def base_tables(session: Session, database: str | None, names: list[str] | None = None) -> list[str]:
    """The names of the tables, without views."""
    rows = _select(session, "table_name", "tables", database, names, "AND table_type = 'BASE TABLE'")
    return [name for (name,) in rows]


def tables(session: Session, database: str | None, names: list[str] | None = None) -> list[TableInfo]:
    """Views are included."""
    rows = _select(session, "table_name, engine, IFNULL(table_comment, '')", "tables", database, names)
    return list(map(TableInfo._make, rows))


def views(session: Session, databases: list[str]) -> list[TableName]:
    query = "SELECT table_schema, table_name FROM information_schema.views WHERE table_schema IN %s"
    return _rows(session, query, [databases]) if databases else []


def prepare_for_definitions(session: Session) -> None:
    """Has SHOW CREATE show every column, and wait only a second for a lock."""
    session.execute(_SHOW_GENERATED_KEYS)
    session.execute("SET lock_wait_timeout = 1")


def tables_like(session: Session, pattern: str) -> list[str]:
    """The names of the tables and views in the session's database that match this LIKE pattern."""
    return [name for (name,) in _rows(session, "SHOW TABLES LIKE %s", [pattern])]


def estimated_rows(session: Session, names: Iterable[TableName]) -> dict[TableName, int]:
    """One query for each database. MySQL may open each table for its estimate, which is slow for many."""
    by_database: dict[str, list[str]] = {}
    for database, table in names:
        by_database.setdefault(database, []).append(table)
    return {
        (database, table): int(rows or 0)
        for database, asked in by_database.items()
        for table, rows in _select(session, "table_name, table_rows", "tables", database, asked)
    }


def columns(session: Session, database: str | None, names: list[str] | None = None) -> list[ColumnInfo]:
    """Each table's columns come in their order. Views are included."""
    fields = "table_name, column_name, data_type, collation_name, extra, CAST(generation_expression AS CHAR)"
    fields += ", IF(LOCATE('DEFAULT_GENERATED', extra), IFNULL(CAST(column_default AS CHAR), ''), '')"
    rows = _select(session, fields, "columns", database, names, "ORDER BY ordinal_position")
    return list(map(ColumnInfo._make, rows))


def column_names(session: Session, database: str | None) -> list[tuple[str, str, bool]]:
    """The table, the name and whether it is in the key. For a whole database, `columns` is much slower."""
    rows = _select(session, "table_name, column_name, column_key = 'PRI'", "columns", database, None)
    return [(table, name, bool(in_key)) for table, name, in_key in rows]


def indexes(session: Session, database: str | None, names: list[str] | None = None) -> list[Index]:
    fields = "table_name, non_unique, index_name, column_name, collation, sub_part, index_type, index_comment"
    return _as_indexes(_select(session, fields, "statistics", database, names, "ORDER BY seq_in_index"))


def ordered_indexes(session: Session, database: str, table: str) -> list[Index]:
    """The index that MySQL uses as the primary key comes first. Raises `Refused` for a missing table."""
    # information_schema does not have this order.
    rows = _rows(session, f"SHOW INDEX FROM {quote(database, table)}")
    return _as_indexes((*row[:3], row[4], row[5], row[7], row[10], row[12]) for row in rows)


def foreign_keys(session: Session, rules: Sequence[str], database: str | None = None) -> list[ForeignKeyInfo]:
    """The keys with one of these `rules`, such as CASCADE, on delete or on update. None is every database."""
    within = "" if database is None else " AND constraint_schema = %s AND k.table_schema = %s"
    keys: dict[Row, ForeignKeyInfo] = {}
    for row in _rows(
        session,
        "SELECT constraint_name, constraint_schema, table_name, referenced_table_schema,"
        " k.referenced_table_name, delete_rule, update_rule, column_name, referenced_column_name"
        " FROM information_schema.referential_constraints JOIN information_schema.key_column_usage k"
        " USING (constraint_schema, table_name, constraint_name)"
        " WHERE k.referenced_table_name IS NOT NULL AND (delete_rule IN %s OR update_rule IN %s)" + within,
        [rules, rules] if database is None else [rules, rules, database, database],
    ):
        key = ForeignKeyInfo(row[0], row[1:3], row[3:5], row[5], row[6], [])
        keys.setdefault(row[:3], key).columns.append(row[7:])
    return list(keys.values())


def foreign_keys_touching(session: Session, table: str) -> list[tuple[TableName, str]]:
    """The child table and the name of each key from or to this table of the session's database."""
    rows = _rows(
        session,
        "SELECT constraint_schema, table_name, constraint_name"
        " FROM information_schema.referential_constraints"
        " WHERE (constraint_schema = DATABASE() AND table_name = %s)"
        " OR (unique_constraint_schema = DATABASE() AND referenced_table_name = %s)",
        [table, table],
    )
    return [((database, child), name) for database, child, name in rows]


def triggers(session: Session, table: str) -> list[str]:
    """The names of the triggers on this table of the session's database."""
    query = (
        "SELECT trigger_name FROM information_schema.triggers"
        " WHERE event_object_schema = DATABASE() AND event_object_table = %s"
    )
    return [name for (name,) in _rows(session, query, [table])]


def constrained_tables(session: Session, names: list[str]) -> list[str]:
    """Those in the session's database with a second unique key, a foreign key either way, or a trigger."""
    query = (
        "SELECT table_name FROM information_schema.statistics"
        " WHERE table_schema = DATABASE() AND table_name IN %s AND non_unique = 0 AND index_name <> 'PRIMARY'"
        " UNION ALL SELECT table_name FROM information_schema.referential_constraints"
        " WHERE constraint_schema = DATABASE() AND table_name IN %s"
        " UNION ALL SELECT referenced_table_name FROM information_schema.referential_constraints"
        " WHERE unique_constraint_schema = DATABASE() AND referenced_table_name IN %s"
        " UNION ALL SELECT event_object_table FROM information_schema.triggers"
        " WHERE event_object_schema = DATABASE() AND event_object_table IN %s"
    )
    return [name for (name,) in _rows(session, query, [names] * 4)] if names else []


def bypass_statistics_cache(session: Session) -> None:
    """Without this, `counters` answers from a cache that may be a day old."""
    session.execute("SET SESSION information_schema_stats_expiry = 0")


def counters(session: Session, database: str | None, table: str) -> TableCounters:
    """InnoDB keeps these in memory, so the query is cheap. A missing table has a `next_id` of 0."""
    fields = (
        "IFNULL(auto_increment, 0), update_time, IFNULL(update_time < NOW(3) - INTERVAL 1.1 SECOND, TRUE)"
    )
    rows = _select(session, fields, "tables", database, [table])
    return TableCounters._make(rows[0] if rows else (0, None, False))


def next_auto_increment(session: Session, database: str, table: str, column: str | None) -> int | None:
    """The id that the next row will get. None unless `column` is the table's AUTO_INCREMENT column."""
    if not any(c.name == column and "auto_increment" in c.extra for c in columns(session, database, [table])):
        return None
    bypass_statistics_cache(session)
    try:
        return max(int(counters(session, database, table).next_id), 1)
    finally:
        session.execute("SET SESSION information_schema_stats_expiry = DEFAULT")


def read_schema(session: Session, database: str, table: str) -> TableSchema | None:
    """The same schema that the table's binlog events give. None for a view, or a missing or hidden table."""
    session.execute(_SHOW_GENERATED_KEYS)
    fields = "column_name, data_type, column_type, is_nullable, collation_name, extra, column_key"
    joined = "columns JOIN information_schema.tables USING (table_schema, table_name)"
    rest = "AND table_type = 'BASE TABLE' ORDER BY ordinal_position"
    if not (described := _select(session, fields, joined, database, [table], rest)):
        return None
    key = _key(ordered_indexes(session, database, table), {row[0] for row in described if row[-1] == "PRI"})
    parsed = (parse_column(*row[:-1]) for row in described)
    exact = (with_real_labels(session, database, table, c) if may_hide_characters(c) else c for c in parsed)
    return TableSchema(database, table, tuple(exact), key)


def read_probe(name: tuple[str, str], wait_ms: int) -> str:
    """A statement that fails as reading the table would, and that waits only so long for a lock."""
    return f"SELECT /*+ MAX_EXECUTION_TIME({wait_ms:d}) */ * FROM {quote(*name)} LIMIT 0"


def may_hide_characters(column: Column) -> bool:
    """information_schema shows ? for what utf8mb3 lacks, such as an emoji in a label."""
    return any(b"?" in label for label in column.labels)


def definition_probe(name: TableName) -> str:
    """A statement that is denied for a hidden table, and fails in another way for a missing one."""
    return f"SHOW CREATE TABLE {quote(*name)}"


def _select(
    session: Session, fields: str, view: str, database: str | None, names: list[str] | None, rest: str = ""
) -> list[Row]:
    if names == []:
        return []
    escape = session.connection.escape
    where = f"table_schema = {'DATABASE()' if database is None else escape(database)}"
    if names:
        where += f" AND table_name IN ({', '.join(map(escape, names))})"
    return _rows(session, f"SELECT {fields} FROM information_schema.{view} WHERE {where} {rest}")


def _rows(session: Session, query: str, parameters: Sequence[object] | None = None) -> list[Row]:
    """Some versions of MySQL type the catalog's text as binary."""
    rows = session.rows(query, parameters)
    return [tuple([cell.decode() if type(cell) is bytes else cell for cell in row]) for row in rows]


def _as_indexes(parts: Iterable[Row]) -> list[Index]:
    found: dict[tuple[str, str], Index] = {}
    for table, non_unique, name, column, order, prefix, kind, comment in parts:
        index = found.setdefault((table, name), Index(table, name, not int(non_unique), kind, [], comment))
        index.parts.append(IndexPart(column, int(prefix) if prefix else None, order == "D"))
    return list(found.values())


def _key(ordered: list[Index], marked: set[str]) -> tuple[KeyPart, ...]:
    """MySQL marks the columns of the index that it uses as the primary key."""
    for index in ordered:
        if index.unique and {part.column for part in index.parts} == marked:
            return tuple(KeyPart(str(part.column), part.prefix or 0) for part in index.parts)
    return ()
