"""Gives a mirror's columns the source's defaults, display attributes and comments."""

import logging
from collections.abc import Callable

from relay.mysql.definitions import read_table
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote
from relay.sink import inspection
from relay.sink.mirror import ddl
from relay.sink.state import Mirror

log = logging.getLogger(__name__)


def follow_attributes(session: Session, mirror: Mirror, table: str, alter: Callable[[str], None]) -> None:
    """The table's comment shows which definition it has, so this is one query if that is the latest."""
    comment = inspection.comment(session, table) or ""
    if (wanted := ddl.defined_comment(comment, mirror)) == comment:
        return
    found = read_table(session, table)
    present, wider = found.by_column if found else {}, ddl.wider_columns(mirror)
    clauses = {
        column.name: f"MODIFY {ddl.column_sql(mirror, column)}"
        for column in mirror.schema.columns
        if present.get(column.name) != ddl.attributes(mirror, column) or column.name in wider
    }
    start, ending = f"ALTER TABLE {quote(table)}", f"COMMENT {ddl.text(wanted)}"
    try:
        alter(f"{start} {', '.join([*clauses.values(), ending])}")
    except Refused:
        # The target may be an older MySQL, which lacks a function that one default calls.
        for name, clause in clauses.items():
            try:
                alter(f"{start} {clause}")
            except Refused as error:
                log.warning("%s.%s goes without its source's attributes. %s", mirror.table, name, error)
        alter(f"{start} {ending}")
