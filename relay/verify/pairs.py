"""Which table of the target is compared with which of the source, and how their shapes differ."""

from dataclasses import dataclass, field, replace

from relay.cdc.selection import Selection
from relay.model.names import fold_name
from relay.model.schema import INTEGER_BYTES, Column, TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql import catalog
from relay.mysql.session import Session
from relay.sink.state import Mirror, read_identity, read_mirrors
from relay.verify.privacy import PublishedView, published_view


@dataclass(frozen=True)
class Subject:
    # The source's database and table. The target finds its table under the same name.
    database: str
    table: str
    mirror: Mirror | None

    @property
    def name(self) -> tuple[str, str]:
        return self.database, self.table

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"


@dataclass
class Pair:
    problems: list[str] = field(default_factory=list)
    # The columns and the key that both have, in the same order. None where no rows can be compared.
    schemas: tuple[TableSchema, TableSchema] | None = None
    # Whether a range of keys holds the same rows on both sides, and both have an index for it.
    same_order: bool = False
    view: PublishedView = field(default_factory=PublishedView)


def find_subjects(source: Session, target: Session, target_name: str, selection: Selection) -> list[Subject]:
    home = selection.database
    mirrors = read_mirrors(target)
    # A relay may capture several databases. If the URL's is none of them, it is a copy under another name.
    is_origin = any(selection.fold((mirror.schema.database, ""))[0] == home for mirror in mirrors)
    # Beside a sink's mirrors there may be read models, which have no source.
    theirs = catalog.base_tables(target, target_name) if read_identity(target) is None else []
    tables = _each_once(
        catalog.base_tables(source, home), selection.ignore_case, theirs, catalog.ignores_case(target)
    )
    subjects = {table: Subject(home, table, None) for table in tables}
    for mirror in mirrors:
        database, table = mirror.schema.database if is_origin else home, mirror.schema.table
        subjects.pop(selection.fold((database, table))[1], None)
        subjects[table] = Subject(database, table, mirror)
    chosen = [
        subject
        for subject in subjects.values()
        if selection.captures(selection.fold(subject.name))
        or (subject.mirror and not selection.tables and not _left_out(selection, subject))
    ]
    if selection.tables:
        chosen += _unmirrored_elsewhere(source, selection, {selection.fold(each.name) for each in chosen})
    return sorted(chosen, key=str)


def pair_up(
    source: Session, target: Session, target_name: str, subject: Subject, selection: Selection
) -> Pair:
    ours = catalog.read_schema(source, subject.database, subject.table)
    theirs = catalog.read_schema(target, target_name, subject.table)
    if ours is None:
        return Pair(["The source has no such table, or its user may not read it."])
    if theirs is None:
        return Pair(["The target has no such table, or its user may not read it."])
    theirs = _without_sinks_key(theirs, ours)
    key, their_key = _names(ours.key_columns), _names(theirs.key_columns)
    if set(key) != set(their_key):
        return Pair(
            [f"The key is ({', '.join(key)}) in the source, but ({', '.join(their_key)}) in the target."]
        )

    by_option = selection.excluded_from(ours) | selection.excluded_from(replace(ours, columns=theirs.columns))
    excluded = {
        fold_name(name) for name in (*by_option, *(subject.mirror.excluded if subject.mirror else ()))
    } - set(key)
    left, right = _by_name(ours, excluded), _by_name(theirs, excluded)
    problems = [f"The target has no column {left[name].name}." for name in left if name not in right]
    problems += [f"The source has no column {right[name].name}." for name in right if name not in left]
    view = published_view(subject.mirror.generation if subject.mirror else None, ours)
    if view.has_hashed_key:
        # No row can be looked up on the other side, so the two are compared as tables without a key.
        ours, key = replace(ours, key=()), []
    if view.may_lack_rows and not key:
        return Pair(
            problems, view=replace(view, limits=["its rows, since no key shows which the relay drops"])
        )
    shared = key if view.has_unknown_values else [name for name in left if name in right]
    if not shared:
        return Pair(problems or ["All of its columns are excluded."])
    schemas = (
        replace(ours, columns=tuple(left[name] for name in shared)),
        replace(
            theirs,
            columns=tuple(right[name] for name in shared),
            key=tuple(theirs.key[their_key.index(name)] for name in key),
        ),
    )
    same_order = key == their_key and all(_order(left[name]) == _order(right[name]) for name in key)
    return Pair(problems, schemas, same_order, view)


def _each_once(ours: list[str], we_fold: bool, theirs: list[str], they_fold: bool) -> list[str]:
    """The tables of both sides. A server that folds names also finds its table under the other's spelling."""
    if not (we_fold or they_fold):
        return [*ours, *theirs]
    spelled, folded = (ours, theirs) if they_fold else (theirs, ours)
    known = set(map(fold_name, spelled))
    return [*spelled, *(table for table in folded if fold_name(table) not in known)]


def _without_sinks_key(mirror: TableSchema, source: TableSchema) -> TableSchema:
    """Where its index could not tell two keys apart, a mirror's key ends in a hash of the real one."""
    added = {part.name for part in mirror.key if part.name.startswith(PREFIX)} - set(_names(source.columns))
    return replace(mirror, key=tuple(part for part in mirror.key if part.name not in added)).without(
        frozenset(added)
    )


def _left_out(selection: Selection, subject: Subject) -> bool:
    return any(selection.names(each, selection.fold(subject.name)) for each in selection.excluded_tables)


def _unmirrored_elsewhere(
    source: Session, selection: Selection, known: set[tuple[str, str]]
) -> list[Subject]:
    """Tables that a pattern names in other databases of the source."""
    databases = [name for name in catalog.databases(source) if selection.may_want(name)]
    return [
        Subject(database, table, None)
        for database in databases
        for table in catalog.base_tables(source, database)
        if (name := selection.fold((database, table))) not in known and selection.captures(name)
    ]


def _names(columns: tuple[Column, ...]) -> list[str]:
    return [fold_name(column.name) for column in columns]


def _by_name(schema: TableSchema, excluded: set[str]) -> dict[str, Column]:
    return {
        name: column
        for name, column in zip(_names(schema.columns), schema.columns, strict=True)
        if name not in excluded
    }


def _order(column: Column) -> object:
    return "integer" if column.type in INTEGER_BYTES else (column.type, column.collation, column.labels)
