"""Keeps each column's default, and whether it is a BOOLEAN, as they were at the stream's position.

Debezium's records show both, and the binlog has neither. The catalog has them, but it is ahead of the stream.
So it is read once for a generation. From then on a statement changes only the columns that it names, and
the catalog is asked only where the statement's own words leave a doubt. The schema topic stores the result.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace

from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.stated_columns import BOOLEAN, TINYINT_1, stated_columns
from relay.cdc.ddl.tokens import Token
from relay.cdc.generations.store import GenerationStore
from relay.cdc.settings import CaptureSettings
from relay.formats.modes import FORMATS_WITH_SCHEMAS, Declared
from relay.model.definitions import ColumnDefinition, TableDefinition
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.database import Database
from relay.mysql.definitions import read_table
from relay.mysql.errors import Refused
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

log = logging.getLogger(__name__)

# By name in lower case. A column with nothing to declare is left out.
_Columns = dict[str, ColumnDefinition]
_BOOLEAN_DISPLAYS = {"never": (), "ddl": (BOOLEAN,), "tinyint1": (BOOLEAN, TINYINT_1)}


class Declarations:
    """Its methods may block on the catalog, and raise `Retry`. In other formats they do nothing."""

    def __init__(self, database: Database, settings: CaptureSettings, store: GenerationStore) -> None:
        self._database = database
        self._store = store
        self._privacy = settings.privacy
        self._settings = settings
        self._is_on = settings.format in FORMATS_WITH_SCHEMAS or settings.modes.boolean != "never"
        # What the last statement has made of its tables, until `publish`.
        self._changed: dict[TableName, _Columns] = {}
        # What they had before it, until the batch that it ends has been written.
        self._replaced: dict[TableName, Declared] = {}

    @property
    def must_end_batch(self) -> bool:
        """If so, all records up to here must be written before the stream is read further."""
        return bool(self._changed or self._replaced)

    def of(self, name: TableName) -> Declared:
        """For the rows from the stream's position on."""
        return _declared(self._columns(name), self._settings) if self._is_on else Declared()

    def of_batch(self, name: TableName) -> Declared:
        """For the records of the batch that is being written."""
        return self._replaced[name] if name in self._replaced else self.of(name)

    def note_written(self) -> None:
        self._replaced.clear()

    def follow_ddl(self, tokens: list[Token], effects: Iterable[Effect]) -> None:
        """Takes the effects on captured tables, before they reach the generations."""
        for effect in effects if self._is_on else ():
            name, origin = effect.table, effect.source or effect.table
            if name in self._store.live:
                if effect.action is Action.ENSURED:
                    continue
                self._replaced.setdefault(name, self.of(name))
            if effect.action is not Action.DROPPED:
                self._changed[name] = self._publishable(name, self._after(tokens, effect, origin))

    def publish(self) -> None:
        """Call it before each batch's `save`."""
        store = self._store
        if not (self._is_on and (self._changed or store.has_changes)):
            return
        for name in self._changed.keys() & store.live.keys():
            if self._stored(name) and self._changes_keys(name):
                store.begin(name, "a default or a BOOLEAN has changed the keys of its records")
            self._define(name, self._changed[name])
        self._changed = {}
        self._refresh([name for name in store.live if self._stored(name) is None])

    def _changes_keys(self, name: TableName) -> bool:
        """A key holds its schema, or that schema's id. Without a key, a row's values identify it."""
        schema = self._store.schema(self._store.live[name])
        if schema is None or name not in self._replaced:
            return False
        old, new = self._replaced[name], self.of(name)
        key = {fold_name(part.name) for part in schema.key}
        booleans = old.booleans ^ new.booleans
        defaults = {column for column, _ in {*old.defaults} ^ {*new.defaults}}
        kept = {fold_name(column.name) for column in schema.columns}
        return bool(key & (booleans | defaults) if key else kept & booleans)

    def _after(self, tokens: list[Token], effect: Effect, origin: TableName) -> _Columns:
        generation = self._store.live.get(origin)
        stated = stated_columns(tokens, self._store.schema(generation) if generation else None)
        if tokens[0].keyword == "CREATE" and stated:
            before = {}
        elif generation or origin in self._changed:
            before = self._columns(origin)
        else:
            before = _read(self._database, [effect.table])[0]
        after = {key: each for key, each in before.items() if key not in effect.renamed}
        for old, new in effect.renamed.items():
            if new and old in before:
                after[fold_name(new)] = replace(before[old], name=new)
        now = {} if all(each.is_exact for each in stated) else _read(self._database, [effect.table])[0]
        for each in stated:
            key, blank = fold_name(each.name), ColumnDefinition(each.name)
            display = after.get(key, blank).display if each.display is None else each.display
            default = each.default if each.is_exact else now.get(key, blank).default
            after[key] = ColumnDefinition(each.name, display, default=default)
        return after

    def _columns(self, name: TableName) -> _Columns:
        if name in self._changed:
            return self._changed[name]
        if name in self._store.live and self._stored(name) is None:
            self._refresh([name])
        return _by_name(self._stored(name))

    def _stored(self, name: TableName) -> TableDefinition | None:
        """None unless it is that of the live generation."""
        generation = self._store.live.get(name)
        stored = generation and self._store.schema_topic.definitions.get(generation.topic)
        return stored if generation and stored and stored.generation == generation.number else None

    def _refresh(self, names: list[TableName]) -> None:
        for name, columns in zip(names, _read(self._database, names), strict=True):
            # The catalog shows a BOOLEAN as TINYINT(1).
            earlier = _by_name(self._store.schema_topic.definitions.get(self._store.live[name].topic))
            for key, each in columns.items():
                if each.display and key in earlier and earlier[key].display == BOOLEAN:
                    columns[key] = replace(each, display=BOOLEAN)
            self._define(name, self._publishable(name, columns))

    def _publishable(self, name: TableName, columns: _Columns) -> _Columns:
        """The default of an excluded or a masked column is one of its values."""
        names = [each.name for each in columns.values() if each.default or each.display]
        excluded = self._store.exclusions.lineage.guarded_among(name, names)
        clear = {*names} - excluded - self._privacy.masks_of(name, names).keys()
        return {key: each for key, each in columns.items() if each.name in clear}

    def _define(self, name: TableName, columns: _Columns) -> None:
        generation = self._store.live[name]
        definition = TableDefinition(tuple(columns.values()), (), generation=generation.number)
        self._store.define(generation.topic, definition)


def declared_in_catalog(
    database: Database, settings: CaptureSettings, names: list[TableName]
) -> dict[TableName, Declared]:
    """What a relay would start these tables with."""
    return {name: _declared(each, settings) for name, each in zip(names, _read(database, names), strict=True)}


def _declared(columns: _Columns, settings: CaptureSettings) -> Declared:
    has_schemas, booleans = settings.format in FORMATS_WITH_SCHEMAS, _BOOLEAN_DISPLAYS[settings.modes.boolean]
    return Declared(
        tuple((key, each.default) for key, each in columns.items() if each.default and has_schemas),
        frozenset(key for key, each in columns.items() if each.display in booleans),
    )


def _read(database: Database, names: list[TableName]) -> list[_Columns]:
    if not names:
        return []
    # The task's own session may be in the middle of a snapshot's chunk.
    with database.connect() as session:
        catalog.prepare_for_definitions(session)
        session.execute("SET time_zone = '+00:00'")
        return [_read_columns(session, name) for name in names]


def _by_name(table: TableDefinition | None) -> _Columns:
    return {fold_name(each.name): each for each in table.columns} if table else {}


def _read_columns(session: Session, name: TableName) -> _Columns:
    try:
        columns = _by_name(read_table(session, *name))
    except Refused as error:
        if not error.is_denial:
            raise
        log.warning(
            "The records of %s.%s lack its defaults and its booleans, which the relay may not read. "
            "Run this at the source, and take a new snapshot of the table: GRANT SELECT ON %s TO %s;",
            *name,
            quote(*name),
            current_account(session),
        )
        return {}
    return {
        key: ColumnDefinition(
            each.name,
            TINYINT_1 if each.display == TINYINT_1 else "",
            # An expression has no place in a schema, and may name an excluded column.
            default=None if (each.default or "").startswith("(") else each.default,
        )
        for key, each in columns.items()
    }
