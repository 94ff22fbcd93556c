"""A table's generated columns, and which of them depend on the session's time zone."""

from typing import NamedTuple

from relay.model.names import fold_name
from relay.mysql import catalog
from relay.mysql.session import Session, quote


class Generated(NamedTuple):
    name: str
    is_stored: bool
    follows_zone: bool
    # In lower case.
    expression: str


def generated_columns(session: Session, database: str, table: str) -> list[Generated]:
    columns = catalog.columns(session, database, [table])
    # What brings the zone into an expression. An expression can name only earlier generated columns.
    marks = ["from_unixtime(", *(quote(fold_name(each.name)) for each in columns if each.type == "timestamp")]
    found = []
    for column in columns:
        if expression := fold_name(column.expression or ""):
            follows_zone = column.type == "timestamp" or any(mark in expression for mark in marks)
            marks += [quote(fold_name(column.name))] if follows_zone else []
            found.append(Generated(column.name, "STORED GENERATED" in column.extra, follows_zone, expression))
    return found
