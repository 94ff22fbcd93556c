"""The collations that a column gets where its definition names none."""

from relay.mysql.session import Session


def of_table(session: Session, database: str, table: str) -> str | None:
    query = (
        "SELECT CAST(table_collation AS CHAR) FROM information_schema.tables"
        " WHERE table_schema = %s AND table_name = %s"
    )
    row = session.row(query, [database, table])
    return _modern(row[0]) if row and row[0] else None


def of_charsets(session: Session) -> dict[str, str]:
    rows = session.rows("SELECT CAST(default_collate_name AS CHAR) FROM information_schema.character_sets")
    return {_modern(name).partition("_")[0]: _modern(name) for (name,) in rows}


def _modern(collation: str) -> str:
    """Before 8.0.30, utf8mb3's were named utf8."""
    return collation.replace("utf8_", "utf8mb3_")
