"""Turns a column's definition in the catalog into the `Column` that a binlog table map gives."""

import re
from dataclasses import replace

from relay.model.charsets import charset
from relay.model.schema import Column
from relay.model.sql_text import unquote
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote

_LABEL = re.compile(r"x'([0-9a-fA-F]*)'|'((?:[^'\\]|''|\\.)*)'", re.DOTALL)


def parse_column(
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
    return charset(charset_name).encode(unquote(found[0]))


def with_real_labels(session: Session, database: str, table: str, column: Column) -> Column:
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
