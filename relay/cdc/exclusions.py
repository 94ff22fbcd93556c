"""Patterns match names, so a rename would let an excluded column out. These checks stop the relay first."""

import shlex
from collections.abc import Collection, Mapping

from relay.binlog.capture import TableName
from relay.cdc.ddl import Effect
from relay.cdc.selection import Selection
from relay.errors import Stop
from relay.records.generation import Generation
from relay.records.schema import TableSchema


def follow_excluded(
    effects: list[Effect], live: Mapping[TableName, Generation], selection: Selection
) -> dict[TableName, list[str]]:
    """For each table that a statement alters or gives a name, the columns that hold excluded values."""
    held: dict[TableName, list[str]] = {}
    for effect in (each for each in effects if each.source or each.renamed):
        source = effect.source or effect.table
        columns = held.pop(source, list(live[source].excluded) if source in live else [])
        # A table that brings none, such as gh-ost's copy, is judged by its columns.
        if columns:
            held[effect.table] = [
                name for each in columns if (name := effect.renamed.get(each.lower(), each))
            ]
    for table in filter(selection.captures, held):
        if exposed := set(held[table]) - selection.excluded_among(table, held[table]):
            raise Stop(
                "A rename gives excluded values a name that no pattern matches. Keep the present patterns, "
                f"and add {_options(table, exposed)}."
            )
    return held


def require_no_stand_in(
    former: TableSchema, excluded: Collection[str], schema: TableSchema, selection: Selection, relay_name: str
) -> None:
    """A swap of tables shows no rename: an excluded column is gone, and another is new.

    `former` is the table's last published schema, and `excluded` is what that left out.
    """
    was_excluded = {name.lower() for name in excluded}
    is_excluded = {name.lower() for name in selection.excluded_from(schema)}
    known = is_excluded | {column.name.lower() for column in former.columns}
    new = [column.name for column in schema.columns if column.name.lower() not in known]
    if new and len(is_excluded) < len(was_excluded):
        again = shlex.join(["relay", "resnapshot", "--name", relay_name, "--table", str(schema)])
        raise Stop(
            f"{schema} has lost the excluded {', '.join(sorted(was_excluded - is_excluded))} and gained "
            f"{', '.join(new)}, which may hold the same values. If so, add "
            f"{_options((schema.database, schema.table), new)}. If not, run `{again}`."
        )


def _options(table: TableName, columns: Collection[str]) -> str:
    return " ".join(f"--exclude-column {shlex.quote('.'.join((*table, each)))}" for each in sorted(columns))
