"""A table's schema from information_schema, equal to what its binlog table map gives."""

import re
from collections.abc import Sequence
from dataclasses import replace

from relay.model.charsets import charset
from relay.model.schema import Column, KeyPart, TableSchema
from relay.mysql.errors import Refused
from relay.mysql.session import Row, Session, quote

_LABEL = re.compile(r"x'([0-9a-fA-F]*)'|'((?:[^'\\]|''|\\.)*)'", re.DOTALL)
_ESCAPE = re.compile(r"''|\\.", re.DOTALL)
_ESCAPED = {r"\0": "\0", r"\n": "\n", r"\r": "\r", r"\Z": "\x1a"}

_COLUMNS = """
    SELECT c.column_name, c.data_type, c.column_type, c.is_nullable, c.collation_name, c.extra, c.column_key
    FROM information_schema.columns c JOIN information_schema.tables t USING (table_schema, table_name)
    WHERE table_schema = %s AND table_name = %s AND t.table_type = 'BASE TABLE'
    ORDER BY c.ordinal_position
"""


def read_schema(session: Session, database: str, table: str) -> TableSchema | None:
    """None if there is no such table, or the user can't see it."""
    # A server may hide the invisible key that it generated, but the binlog has it.
    session.execute("/*!80030 SET SESSION show_gipk_in_create_table_and_information_schema = ON */")
    described = _as_text(session.rows(_COLUMNS, (database, table)))
    if not described:
        return None
    marked = {row[0] for row in described if row[-1] == "PRI"}
    key = _key(_as_text(session.rows(f"SHOW INDEX FROM {quote(database, table)}")), marked)
    columns = (_column(*row[:-1]) for row in described)
    exact = (_with_real_labels(session, database, table, c) if may_hide_characters(c) else c for c in columns)
    return TableSchema(database, table, tuple(exact), key)


def read_probe(name: tuple[str, str], wait_ms: int) -> str:
    """A statement that fails as reading the table would, and that waits only so long for a lock."""
    return f"SELECT /*+ MAX_EXECUTION_TIME({wait_ms:d}) */ * FROM {quote(*name)} LIMIT 0"


def may_hide_characters(column: Column) -> bool:
    """information_schema shows ? for what utf8mb3 lacks, such as an emoji in a label."""
    return any(b"?" in label for label in column.labels)


def _with_real_labels(session: Session, database: str, table: str, column: Column) -> Column:
    """Only a stored value shows a label whole, so each is stored in a temporary copy of the column."""
    if session.value("SELECT @@transaction_read_only"):
        return column
    copy = quote(database, "_relay_labels")
    try:
        session.execute(
            f"CREATE TEMPORARY TABLE {copy} (n INT NOT NULL DEFAULT 0 PRIMARY KEY) "
            f"SELECT {quote(column.name)} AS label FROM {quote(database, table)} LIMIT 0"
        )
    except Refused:
        return column  # Most likely a plain question mark. A scan checks the labels that it meets.
    try:
        numbers = (1 << n if column.type == "set" else n + 1 for n in range(len(column.labels)))
        rows = ",".join(f"({n},{number})" for n, number in enumerate(numbers))
        session.execute(f"INSERT INTO {copy} (n, label) VALUES {rows}")
        labels = session.rows(f"SELECT CAST(label AS BINARY) FROM {copy} ORDER BY n")
    finally:
        session.execute(f"DROP TEMPORARY TABLE {copy}")
    return replace(column, labels=tuple(label for (label,) in labels))


def _as_text(rows: Sequence[Row]) -> list[Row]:
    """Some versions type these columns as binary."""
    return [tuple(cell.decode() if isinstance(cell, bytes) else cell for cell in row) for row in rows]


def _key(index_parts: list[Row], marked: set[str]) -> tuple[KeyPart, ...]:
    """MySQL marks the columns of the key that it uses as primary, and lists that index first."""
    indexes: dict[str, list[KeyPart]] = {}
    for _, non_unique, index, _, column, _, _, prefix, *_ in index_parts:
        if not int(non_unique):
            indexes.setdefault(index, []).append(KeyPart(column, int(prefix or 0)))
    return next((tuple(parts) for parts in indexes.values() if {p.name for p in parts} == marked), ())


def _column(
    name: str, kind: str, definition: str, nullable: str, collation: str | None, extra: str
) -> Column:
    sizes = [*map(int, re.findall(r"\d+", definition)), 0, 0]
    length = scale = 0
    labels: tuple[bytes, ...] = ()
    if collation and collation.startswith("utf8_"):  # The old name, before 8.0.30.
        collation = collation.replace("utf8_", "utf8mb3_")
    if kind in ("enum", "set"):
        collation = collation or "binary"
        labels = tuple(_label(found, collation.partition("_")[0]) for found in _LABEL.finditer(definition))
    elif kind in ("char", "varchar", "binary", "varbinary", "bit", "vector", "decimal"):
        length, scale = sizes[:2]
    elif kind in ("datetime", "timestamp", "time"):
        scale = sizes[0]
    return Column(
        name,
        kind,
        nullable=nullable == "YES",
        unsigned=not labels and "unsigned" in definition,
        length=length,
        scale=scale,
        collation=collation,
        labels=labels,
        invisible="INVISIBLE" in extra,
    )


def _label(found: re.Match[str], charset_name: str) -> bytes:
    if found[1] is not None:
        return bytes.fromhex(found[1])
    return charset(charset_name).encode(_ESCAPE.sub(lambda e: _ESCAPED.get(e[0], e[0][1]), found[2]))
