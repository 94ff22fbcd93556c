"""What the target's tables look like, and whether rows can be applied to them in any order."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from relay.core.errors import BadRecord, Stop
from relay.model.names import fold_name
from relay.mysql import catalog
from relay.mysql.catalog import Index
from relay.mysql.session import Session, quote
from relay.sink.errors import Parked

# Other collations take 'a' for 'A', or at least for 'a '.
EXACT_COLLATION = "utf8mb4_0900_bin"


class _Fault(NamedTuple):
    what: str
    # The statement that ends it, if there is a plain one.
    removal: str | None


def comment(session: Session, table: str) -> str | None:
    """None if there is no such table."""
    return next((each.comment for each in catalog.tables(session, None, [table])), None)


def is_view(session: Session, name: str) -> bool:
    return any(each.engine is None for each in catalog.tables(session, None, [name]))


def columns(session: Session, table: str) -> dict[str, tuple[str, str | None]]:
    """The type and the collation, by the name in lower case."""
    return {fold_name(c.name): (c.type, c.collation) for c in catalog.columns(session, None, [table])}


def indexes(session: Session, table: str) -> dict[str, Index]:
    return {index.name: index for index in catalog.indexes(session, None, [table])}


def qualified(session: Session, table: str) -> str:
    """For a statement that is printed, and may be run in any database."""
    return quote(session.value("SELECT DATABASE()"), table)


def printable(session: Session, table: str, alteration: str) -> str:
    return f"{alteration.replace(quote(table), qualified(session, table), 1)};"


def renaming(session: Session, table: str) -> str:
    """A statement that moves a table of the user's out of the sink's way."""
    names = (f"{table[:50]}_before{number or ''}" for number in count())
    free = next(name for name in names if comment(session, name) is None)
    return f"RENAME TABLE {qualified(session, table)} TO {qualified(session, free)};"


def require_plain(
    session: Session, table: str, topic: str | None, key: Mapping[str, str | None] | None = None
) -> None:
    """Parks the `topic` of a mirror, and stops for any other table.

    `key` is for a user's own table: each column, with a collation that it may have besides the exact one.
    """
    found = indexes(session, table)
    # Foreign keys first, since MySQL keeps an index that one of them needs.
    faults = _attachments(session, table) + [
        _Fault(f"the unique key {name}", f"ALTER TABLE {qualified(session, table)} DROP INDEX {quote(name)};")
        for name, index in found.items()
        if index.unique and name != "PRIMARY"
    ]
    if key is not None:
        faults += [_Fault(each, None) for each in _key_faults(session, table, found.get("PRIMARY"), key)]
    if not faults:
        return
    removals = [each.removal for each in faults if each.removal]
    fix = (
        f"Run: {' '.join(removals)}"
        if len(removals) == len(faults)
        else f"Change that, or have the sink create its own table. For that, run: {renaming(session, table)}"
    )
    cause = (
        f"{session.place}: the table {table} has {' and '.join(each.what for each in faults)}, "
        f"so a change could hit the wrong row or be lost. {fix}"
    )
    raise Parked(topic, cause) if topic else Stop(cause)


@contextmanager
def staying_plain(session: Session, tables: Mapping[str, str | None]) -> Iterator[None]:
    """Checks the tables after a write, since they then gain nothing until the transaction ends.

    A mirror comes with its topic.
    """
    try:
        yield
    except BadRecord:
        # What a new key or trigger refuses is not the record's fault.
        _require_still_plain(session, tables)
        raise
    _require_still_plain(session, tables)


def _require_still_plain(session: Session, tables: Mapping[str, str | None]) -> None:
    """Normally one query, which is quick enough for every batch."""
    for table in catalog.constrained_tables(session, list(tables)):
        require_plain(session, table, tables.get(table))


def _attachments(session: Session, table: str) -> list[_Fault]:
    keys = [
        _Fault(f"the foreign key {name}", f"ALTER TABLE {quote(*child)} DROP FOREIGN KEY {quote(name)};")
        for child, name in catalog.foreign_keys_touching(session, table)
    ]
    triggers = [
        _Fault(f"the trigger {name}", f"DROP TRIGGER {qualified(session, name)};")
        for name in catalog.triggers(session, table)
    ]
    engines = [each.engine or "of a view" for each in catalog.tables(session, None, [table])]
    return [*keys, *triggers, *(_Fault(f"the engine {name}", None) for name in engines if name != "InnoDB")]


def _key_faults(
    session: Session, table: str, primary: Index | None, key: Mapping[str, str | None]
) -> list[str]:
    wanted = {(fold_name(name), None) for name in key}
    if primary is None or {(fold_name(str(part.column)), part.prefix) for part in primary.parts} != wanted:
        return [f"no primary key on exactly ({', '.join(key)})"]
    found = columns(session, table)
    return [
        f"a key column {name} that does not compare bytes (collation {collation}, not {EXACT_COLLATION})"
        for name in key
        for kind, collation in [found[fold_name(name)]]
        if collation not in (None, EXACT_COLLATION, key[name])
        and kind not in ("enum", "set")
        # CHAR keeps no trailing space to be ignored.
        and not (kind == "char" and str(collation).endswith("_bin"))
    ]
