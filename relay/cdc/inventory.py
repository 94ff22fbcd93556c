"""The captured tables that the server has now."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from relay.cdc.selection import Selection
from relay.core.checks import Check, fault
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.session import Session, quote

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


def keyless_tables(session: Session, selection: Selection, tables: Iterable[TableName]) -> list[TableName]:
    keyed = _names(session, selection, catalog.keyed_tables)
    return [name for name in tables if name not in keyed]


def estimated_rows(session: Session, tables: set[TableName]) -> dict[TableName, int]:
    # Each estimate opens its table, so with very many tables the progress bar does without.
    asked = tables if len(tables) <= _MOST_ESTIMATES else ()
    found = catalog.estimated_rows(session, asked)
    return {name: found.get(name, 0) for name in tables}


def keyless_findings(tables: list[TableName]) -> list[Check]:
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
    return [fault("capture", problem, fix)]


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
    return _names(session, selection, catalog.base_tables)


def _names(
    session: Session, selection: Selection, tables_of: Callable[[Session, str], Iterable[str]]
) -> set[TableName]:
    databases = filter(selection.may_want, catalog.databases(session))
    return {selection.fold((each, table)) for each in databases for table in tables_of(session, each)}
