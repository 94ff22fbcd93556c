"""A table's generated columns, and which of them depend on the session's time zone."""

from typing import NamedTuple

from relay.model.names import fold_name
from relay.mysql.session import Session, quote

_COLUMNS = """
    SELECT column_name, data_type = 'timestamp', extra LIKE '%%STORED GENERATED%%',
        CAST(generation_expression AS CHAR)
    FROM information_schema.columns WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position
"""


class Generated(NamedTuple):
    name: str
    is_stored: bool
    follows_zone: bool


def generated_columns(session: Session, database: str, table: str) -> list[Generated]:
    columns = session.rows(_COLUMNS, (database, table))
    # What brings the zone into an expression, which can name only earlier generated columns.
    marks = ["from_unixtime(", *(quote(fold_name(row[0])) for row in columns if row[1])]
    found = []
    for name, is_timestamp, is_stored, expression in columns:
        if expression:
            follows_zone = bool(is_timestamp) or any(mark in fold_name(expression) for mark in marks)
            marks += [quote(fold_name(name))] if follows_zone else []
            found.append(Generated(name, bool(is_stored), follows_zone))
    return found
