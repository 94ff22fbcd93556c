"""Alters a mirror in place, after DDL that has kept every value.

A table's columns do not show which schema it has, since two columns may have swapped names. So the one ALTER
that changes them also writes the schema's id into the table's comment, and a crash leaves both or neither.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from pymysql.constants import ER

from relay.core.errors import BadRecord, Retry
from relay.model.evolution import by_identity
from relay.model.names import fold_name
from relay.model.schema import Column, TableSchema
from relay.mysql import catalog
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote
from relay.sink import inspection
from relay.sink.errors import Outdated, Parked
from relay.sink.mirror import ddl
from relay.sink.state import Mirror

# A column is too long for an index, a functional index needs it, or a spatial index needs its SRID.
_INDEX_IN_THE_WAY = {
    ER.TOO_LONG_KEY,
    ER.BLOB_KEY_WITHOUT_LENGTH,
    ER.SPATIAL_CANT_HAVE_NULL,
    1709,
    3644,
    3757,
    3837,
}


def alter_in_place(session: Session, name: str, mirror: Mirror, alter: Callable[[str, str], None]) -> None:
    """Gives one of the sink's own tables the newest schema, which has version 2.

    `alter` takes a statement and a comment, and does nothing unless the table still has that comment.
    """
    mark = ddl.mark(mirror)
    while ddl.marked_schema_id(comment := inspection.comment(session, name) or "") != mirror.schema.id:
        if not (held := _marked_schema(session, comment, mirror)):
            held = [each for each in mirror.published.schemas if each.version == 1][-1]
        present = inspection.columns(session, name)
        columns = {key: each for key, each in by_identity(held).items() if fold_name(each.name) in present}
        clauses = [*_clauses(columns, mirror), f"COMMENT {ddl.text(mark)}"]
        try:
            alter(f"ALTER TABLE {quote(name)} {', '.join(clauses)}", comment)
        except Refused as error:
            if error.code not in _INDEX_IN_THE_WAY:
                raise
            # The source has dropped or changed that index, but its new definition comes later.
            drops = [
                f"DROP INDEX {quote(each)}" for each in _indexes_on_changes(session, name, columns, mirror)
            ]
            alter(f"ALTER TABLE {quote(name)} {', '.join(drops + clauses)}", comment)


@contextmanager
def staying_unaltered(session: Session, mirrors: Mapping[str, Mirror]) -> Iterator[None]:
    """Checks after a write that nobody has altered these tables first, which no one can until the commit."""
    try:
        yield
    except (BadRecord, Parked):
        # What the newer columns refuse is not the record's fault.
        _require_unaltered(session, mirrors)
        raise
    _require_unaltered(session, mirrors)


def _require_unaltered(session: Session, mirrors: Mapping[str, Mirror]) -> None:
    for table in catalog.tables(session, None, list(mirrors)) if mirrors else ():
        mirror, marked = mirrors.get(table.name), ddl.marked_schema_id(table.comment)
        if mirror and mirror.phase != "adopted" and marked not in (None, mirror.schema.id):
            raise Outdated(_newer_columns(session, mirror))


def _newer_columns(session: Session, mirror: Mirror) -> str:
    return f"{session.place}: a sink has given {mirror.table} newer columns. Let a running sink catch up."


def columns_to_expect(session: Session, name: str, stored: Mirror, newest: Mirror) -> list[str]:
    """Those that the table must have before it is altered, unless somebody has dropped one."""
    if stored.phase == "adopted":
        later = by_identity(newest.schema)
        return [
            c.name
            for key, c in by_identity(stored.schema).items()
            if key in later and later[key].name == c.name
        ]
    held = _marked_schema(session, inspection.comment(session, name) or "", newest)
    return [each.name for each in (held or stored.schema).columns]


def require_altered_by_owner(session: Session, stored: Mirror, newest: Mirror) -> None:
    """For a table that the user made, which the sink never alters. Raises `Parked` until the user has."""
    if stored.schema.id == newest.schema.id or newest.schema.version == 1:
        return
    table, present = newest.table, inspection.columns(session, newest.table)
    before, after = by_identity(stored.schema), by_identity(newest.schema)
    owners = {fold_name(column.name): key for key, column in before.items()}
    problem = f"{session.place}: the columns of {newest.generation} have changed"
    if any(owners.get(fold_name(column.name), key) != key for key, column in after.items()):
        raise Parked(
            newest.topic,
            f"{problem}, and one has taken the name of another. The sink cannot tell which one {table} "
            f"holds. To have it create its own table, run: {inspection.renaming(session, table)}",
        )
    held = {key: c for key, c in after.items() if fold_name(c.name) in present}
    held |= {key: c for key, c in before.items() if key not in held and fold_name(c.name) in present}
    if {key: c.name for key, c in held.items()} != {key: c.name for key, c in after.items()}:
        statement = f"ALTER TABLE {quote(table)} {', '.join(_clauses(held, newest))}"
        raise Parked(
            newest.topic,
            f"{problem}, and the sink never alters a table that it did not create. "
            f"Run: {inspection.printable(session, table, statement)}",
        )


def _marked_schema(session: Session, comment: str, mirror: Mirror) -> TableSchema | None:
    """None while the table has a schema of version 1."""
    if (marked := ddl.marked_schema_id(comment)) is None:
        return None
    schema_ids = mirror.generation.schema_ids
    if marked not in schema_ids:
        raise Retry(_newer_columns(session, mirror))
    return mirror.published.schemas[schema_ids.index(marked)]


def _clauses(held: Mapping[str, Column], mirror: Mirror) -> list[str]:
    """`held` has the table's columns by identity, in their order."""
    wanted = by_identity(mirror.schema)
    clauses = [f"DROP COLUMN {quote(column.name)}" for key, column in held.items() if key not in wanted]
    unplaced, place = [key for key in held if key in wanted], "FIRST"
    for key, column in wanted.items():
        if key not in held:
            clauses.append(f"ADD COLUMN {ddl.column_sql(mirror, column, mirror.fills)} {place}")
        else:
            old, moves = held[key], unplaced[0] != key
            unplaced.remove(key)
            if moves or replace(old, name=column.name) != column:
                change = f"CHANGE COLUMN {quote(old.name)} {ddl.column_sql(mirror, column)}"
                clauses.append(f"{change} {place}" if moves else change)
            elif old.name != column.name:
                clauses.append(f"RENAME COLUMN {quote(old.name)} TO {quote(column.name)}")
        place = f"AFTER {quote(column.name)}"
    return clauses


def _indexes_on_changes(session: Session, name: str, held: Mapping[str, Column], mirror: Mirror) -> list[str]:
    wanted = by_identity(mirror.schema)
    changed = {column.name for key, column in held.items() if wanted.get(key) != column}
    return [
        index.name
        for index in inspection.indexes(session, name).values()
        if index.name != "PRIMARY"
        and any(each.column is None or each.column in changed for each in index.parts)
    ]
