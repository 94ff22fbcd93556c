"""The captured tables that the server has now."""

from typing import NamedTuple

from relay.cdc.selection import Selection
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.session import Session

_MOST_ESTIMATES = 200


class Columns(NamedTuple):
    names: list[str]
    key: list[str]


Catalog = dict[TableName, Columns]


def list_tables(session: Session, selection: Selection) -> list[TableName]:
    return sorted(filter(selection.captures, _base_tables(session, selection)))


def list_outbox_tables(session: Session, selection: Selection) -> list[TableName]:
    return sorted(
        filter(selection.routes, _base_tables(session, selection) if selection.outbox_tables else ())
    )


def estimated_rows(session: Session, tables: set[TableName]) -> dict[TableName, int]:
    # Each estimate opens its table, so with very many tables the progress bar does without.
    asked = tables if len(tables) <= _MOST_ESTIMATES else ()
    found = catalog.estimated_rows(session, asked)
    return {name: found.get(name, 0) for name in tables}


def unmatched_patterns(session: Session, selection: Selection) -> list[tuple[str, str]]:
    """The table patterns that match nothing, each with its option's name."""
    options = {
        "table": selection.tables,
        "exclude-table": selection.excluded_tables,
        "outbox-table": selection.outbox_tables,
    }
    tables = _base_tables(session, selection) if any(options.values()) else set()
    return [
        (option, pattern)
        for option, patterns in options.items()
        for pattern in patterns
        if not any(selection.names(pattern, name) for name in tables)
    ]


def list_columns(session: Session, selection: Selection) -> Catalog:
    """The columns of all tables in the databases that hold captured ones."""
    found: Catalog = {}
    tables = _base_tables(session, selection)
    for database in filter(selection.may_want, catalog.databases(session)):
        for table, column, in_key in catalog.column_names(session, database):
            if (name := selection.fold((database, table))) in tables:
                columns = found.setdefault(name, Columns([], []))
                columns.names.append(column)
                if in_key:
                    columns.key.append(column)
    return found


def _base_tables(session: Session, selection: Selection) -> set[TableName]:
    databases = filter(selection.may_want, catalog.databases(session))
    return {
        selection.fold((each, table)) for each in databases for table in catalog.base_tables(session, each)
    }
