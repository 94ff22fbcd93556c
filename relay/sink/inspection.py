"""What the target's tables look like, and whether rows can be applied to them in any order."""

from collections.abc import Collection
from typing import NamedTuple

from relay.errors import Stop
from relay.mysql.session import Session

# Other collations take 'a' for 'A', or at least for 'a '.
EXACT_COLLATION = "utf8mb4_0900_bin"
_THIS_TABLE = "TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s"


class IndexPart(NamedTuple):
    # None for an expression.
    column: str | None
    prefix: int | None
    descending: bool


class Index(NamedTuple):
    unique: bool
    kind: str
    parts: list[IndexPart]


def comment(session: Session, table: str) -> str | None:
    """None if there is no such table."""
    found: str | None = session.value(
        f"SELECT COALESCE(TABLE_COMMENT, '') FROM information_schema.TABLES WHERE {_THIS_TABLE}", [table]
    )
    return found


def columns(session: Session, table: str) -> dict[str, tuple[str, str | None]]:
    """The type and the collation, by the name in lower case."""
    rows = session.rows(
        f"SELECT COLUMN_NAME, DATA_TYPE, COLLATION_NAME FROM information_schema.COLUMNS WHERE {_THIS_TABLE}",
        [table],
    )
    return {name.lower(): (kind, collation) for name, kind, collation in rows}


def indexes(session: Session, table: str) -> dict[str, Index]:
    found: dict[str, Index] = {}
    for name, plain, kind, column, prefix, order in session.rows(
        "SELECT INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, SUB_PART, COLLATION "
        f"FROM information_schema.STATISTICS WHERE {_THIS_TABLE} ORDER BY SEQ_IN_INDEX",
        [table],
    ):
        found.setdefault(name, Index(not plain, kind, [])).parts.append(
            IndexPart(column, prefix, order == "D")
        )
    return found


def require_plain(session: Session, table: str, key: Collection[str] | None) -> None:
    """`key` is None for a table whose key the sink has made itself."""
    found = indexes(session, table)
    faults = [f"the unique key {name}" for name, index in found.items() if index.unique and name != "PRIMARY"]
    faults += _attachments(session, table)
    if key is not None:
        faults += _key_faults(session, table, found.get("PRIMARY"), key)
    if faults:
        raise Stop(
            f"{session.place}: the table {table} has {' and '.join(faults)}. Partitions move at different "
            "speeds, so a change could hit the wrong row or be lost. Change that, or rename the table so "
            "that the sink creates its own."
        )


def require_still_plain(session: Session, tables: Collection[str]) -> None:
    """Quick enough for every batch. After a write, a table gains nothing until the transaction ends.

    Foreign keys that point here are left out: they change no row of ours, and MySQL scans for them.
    """
    query = (
        "SELECT TABLE_NAME FROM information_schema.STATISTICS "
        "WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME IN %s AND NON_UNIQUE = 0 AND INDEX_NAME <> 'PRIMARY' "
        "UNION ALL SELECT TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS "
        "WHERE CONSTRAINT_SCHEMA = DATABASE() AND TABLE_NAME IN %s "
        "UNION ALL SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS "
        "WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE IN %s"
    )
    if tables and (table := session.value(query, [list(tables)] * 3)):
        require_plain(session, table, None)


def _attachments(session: Session, table: str) -> list[str]:
    rows = session.rows(
        "SELECT 'the foreign key', CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS "
        "WHERE (CONSTRAINT_SCHEMA = DATABASE() AND TABLE_NAME = %s) "
        "OR (UNIQUE_CONSTRAINT_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME = %s) "
        "UNION ALL SELECT 'the trigger', TRIGGER_NAME FROM information_schema.TRIGGERS "
        "WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = %s "
        "UNION ALL SELECT 'the engine', COALESCE(ENGINE, 'of a view') FROM information_schema.TABLES "
        f"WHERE {_THIS_TABLE} AND NOT ENGINE <=> 'InnoDB'",
        [table] * 4,
    )
    return [" ".join(row) for row in rows]


def _key_faults(session: Session, table: str, primary: Index | None, key: Collection[str]) -> list[str]:
    wanted = {(name.lower(), None) for name in key}
    if primary is None or {(str(part.column).lower(), part.prefix) for part in primary.parts} != wanted:
        return [f"no primary key on exactly ({', '.join(key)})"]
    found = columns(session, table)
    return [
        f"a key column {name} that does not compare bytes (collation {collation}, not {EXACT_COLLATION})"
        for name in key
        for kind, collation in [found[name.lower()]]
        if collation not in (None, EXACT_COLLATION)
        and kind not in ("enum", "set")
        # CHAR keeps no trailing space to be ignored.
        and not (kind == "char" and str(collation).endswith("_bin"))
    ]
