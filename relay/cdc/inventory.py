"""The captured tables that the server has now, and what is wrong with them or with the patterns."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from relay.cdc.outbox.routing import event_columns, require_no_poller
from relay.cdc.preflight import Finding
from relay.cdc.selection import Selection
from relay.model.schema import TableName
from relay.mysql.catalog import read_schema
from relay.mysql.session import Row, Session, quote

log = logging.getLogger(__name__)

_MOST_ESTIMATES = 200


class Columns(NamedTuple):
    names: list[str]
    key: list[str]


Catalog = dict[TableName, Columns]


def ignores_case(session: Session) -> bool:
    return bool(session.value("SELECT @@lower_case_table_names"))


def list_tables(session: Session, selection: Selection) -> list[TableName]:
    return sorted(filter(selection.captures, _base_tables(session, selection)))


def list_outbox_tables(session: Session, selection: Selection) -> list[TableName]:
    return sorted(
        filter(selection.routes, _base_tables(session, selection) if selection.outbox_tables else ())
    )


def keyless_tables(session: Session, selection: Selection, tables: Iterable[TableName]) -> list[TableName]:
    session.execute("/*!80030 SET SESSION show_gipk_in_create_table_and_information_schema = ON */")
    keyed = _names(session, selection, "columns", "column_key = 'PRI'")
    return [name for name in tables if name not in keyed]


def estimated_rows(session: Session, tables: set[TableName]) -> dict[TableName, int]:
    # Each estimate opens its table, so with very many the progress bar goes without.
    asked = sorted(tables) if len(tables) <= _MOST_ESTIMATES else []
    query = "SELECT table_rows FROM information_schema.tables WHERE table_schema = %s AND table_name = %s"
    return dict.fromkeys(tables, 0) | {name: int(session.value(query, name) or 0) for name in asked}


def keyless_findings(tables: list[TableName]) -> list[Finding]:
    if not tables:
        return []
    listed = ", ".join(".".join(name) for name in tables)
    alters = " ".join(
        f"ALTER TABLE {quote(*name)} ADD COLUMN my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT "
        "PRIMARY KEY INVISIBLE;"
        for name in tables
    )
    problem = f"A snapshot needs a primary key or a NOT NULL unique key, and there is none in {listed}."
    fix = (
        f"Give each an invisible key: {alters} Or leave them out with --exclude-table, "
        "or stream them without keys with --snapshot never."
    )
    return [Finding(problem, fix)]


def check_outbox_tables(session: Session, selection: Selection) -> None:
    for name in list_outbox_tables(session, selection):
        if schema := read_schema(session, *name):
            event_columns(schema, selection.excluded_from(schema))
            require_no_poller(session, schema)


def check_patterns(session: Session, selection: Selection) -> None:
    """A pattern may wait for a table to come, but more often it has a typo."""
    options = {
        "table": selection.tables,
        "exclude-table": selection.excluded_tables,
        "outbox-table": selection.outbox_tables,
    }
    tables = _base_tables(session, selection) if any(options.values()) else set()
    for option, patterns in options.items():
        for pattern in patterns:
            if not any(selection.names(pattern, name) for name in tables):
                log.warning("--%s %s matches no table yet that this user can see.", option, pattern)


def list_columns(session: Session, selection: Selection) -> Catalog:
    """Of all tables in the databases that hold captured ones."""
    catalog: Catalog = {}
    tables = _base_tables(session, selection)
    for database, table, column, kind in _rows(
        session, selection, "columns", "TRUE", ", column_name, column_key"
    ):
        if (name := selection.fold((database, table))) in tables:
            columns = catalog.setdefault(name, Columns([], []))
            columns.names.append(column)
            if kind == "PRI":
                columns.key.append(column)
    return catalog


def _base_tables(session: Session, selection: Selection) -> set[TableName]:
    return _names(session, selection, "tables", "table_type = 'BASE TABLE'")


def _names(session: Session, selection: Selection, view: str, condition: str) -> set[TableName]:
    return {
        selection.fold((database, table)) for database, table in _rows(session, selection, view, condition)
    }


def _rows(session: Session, selection: Selection, view: str, condition: str, more: str = "") -> Iterable[Row]:
    for (database,) in session.rows("SELECT schema_name FROM information_schema.schemata"):
        if selection.may_want(database):
            yield from session.rows(
                f"SELECT table_schema, table_name{more} FROM information_schema.{view}"
                f" WHERE table_schema = %s AND {condition}",
                [database],
            )
