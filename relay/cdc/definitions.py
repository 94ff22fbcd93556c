"""Publishes the definitions of the captured tables and views, and reads them again after DDL.

A definition goes into the batch that passes its DDL, so a restart has no table to read again.
The catalog is ahead of the stream. A table that already has other columns there waits for the stream.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

from relay.cdc.ddl.parser import Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.exclusions.lineage import Names, folded
from relay.cdc.generations.store import GenerationStore
from relay.cdc.settings import CaptureSettings
from relay.core.errors import Busy
from relay.model.definitions import ColumnDefinition, IndexDefinition, TableDefinition, ViewDefinition
from relay.model.generation import Generation
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.model.sql_text import names_in
from relay.mysql import catalog
from relay.mysql.database import Database
from relay.mysql.definitions import read_table, read_view
from relay.mysql.errors import Refused
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

log = logging.getLogger(__name__)

_RETRY_INTERVAL = 10.0


class Definitions:
    def __init__(
        self, database: Database, session: Session, settings: CaptureSettings, store: GenerationStore
    ) -> None:
        self._database = database
        self._selection = settings.selection
        self._store = store
        # Only a mirror uses them, and it reads only this format.
        self._is_on = settings.format == "json"
        # The views as the source has them, also those that are not published.
        self._views: dict[TableName, ViewDefinition] = {}
        # By table, the generation and the schema that it was last read for.
        self._read_for = {
            name: (known.generation, known.schema_id)
            for name, generation in store.live.items()
            if (known := store.schema_topic.definitions.get(generation.topic))
        }
        databases = list(filter(self._selection.may_want, catalog.databases(session))) if self._is_on else []
        self._touched: set[TableName] = set()
        self._touched_views = set(map(self._selection.fold, catalog.views(session, databases)))
        # The tables and views that were locked, and when to try them again.
        self._locked: set[TableName] = set()
        self._retry_at = 0.0
        self._ungranted: set[str] = set()
        self._is_due = True

    def follow_ddl(self, tokens: list[Token], database: str, effects: list[Effect]) -> None:
        self._touched.update(effect.table for effect in effects)
        keywords = [token.keyword for token in tokens]
        if "VIEW" in keywords:
            self._touched_views.update(map(self._selection.fold, _view_names(tokens, database)))
        elif keywords[:2] in (["DROP", "DATABASE"], ["DROP", "SCHEMA"]):
            self._touched_views.update(self._views)
        for effect in effects:
            if effect.source and (effect.source in self._views or effect.source in self._touched_views):
                self._touched_views.update((effect.source, effect.table))
        self._is_due = True

    def publish(self) -> None:
        """Call it before each batch's `save`."""
        store = self._store
        if self._locked and time.monotonic() > self._retry_at:
            self._touched |= self._locked
            self._touched_views |= self._locked
            self._locked, self._is_due = set(), True
        if not (self._is_on and (self._is_due or store.has_changes)):
            return
        tables = [
            (name, generation)
            for name, generation in store.live.items()
            if generation.schema_ids
            and (name in self._touched or self._read_for.get(name) != _version(generation))
        ]
        views = sorted(filter(self._selection.captures, self._touched_views))
        if tables or views:
            # The task's own session may be in the middle of a snapshot's chunk.
            with self._database.connect() as session:
                catalog.prepare_for_definitions(session)
                for name, generation in tables:
                    self._publish_table(session, name, generation)
                for name in views:
                    self._read_view(session, name)
        if tables or views or self._is_due:
            self._publish_views()
        self._touched, self._touched_views, self._is_due = set(), set(), False

    def _publish_table(self, session: Session, name: TableName, generation: Generation) -> None:
        store = self._store
        number, schema_id = self._read_for[name] = _version(generation)
        with self._reading(session, name, "SELECT"):
            found, schema = read_table(session, *name), store.schema(generation)
            if found and schema:
                found = _without(found, folded(generation.excluded), folded(generation.masks))
                if list(found.by_column) == [column.name for column in schema.columns]:
                    store.define(generation.topic, replace(found, generation=number, schema_id=schema_id))
        if name in self._locked and (known := store.schema_topic.definitions.get(generation.topic)):
            store.define(generation.topic, replace(known, generation=0))

    def _read_view(self, session: Session, name: TableName) -> None:
        with self._reading(session, name, "SHOW VIEW"):
            if view := read_view(session, *name):
                self._views[name] = replace(view, reads=tuple(map(self._selection.fold, view.reads)))
            else:
                self._views.pop(name, None)

    def _publish_views(self) -> None:
        store = self._store
        published = store.schema_topic.views
        # A view that was locked at the start stays as it was published.
        views = {name: published[name] for name in self._locked & published.keys()} | self._views
        views = {name: view for name, view in views.items() if not self._mentions_excluded_column(view)}
        while unfounded := [name for name, view in views.items() if not self._can_read(view, views)]:
            for name in unfounded:
                del views[name]
        for name in sorted(views.keys() | published.keys()):
            store.define_view(name, views.get(name))

    def _can_read(self, view: ViewDefinition, views: dict[TableName, ViewDefinition]) -> bool:
        return all(each in views or each in self._store.live for each in view.reads)

    def _mentions_excluded_column(self, view: ViewDefinition) -> bool:
        exclusions = self._store.exclusions
        names = names_in(view.sql) if exclusions.are_in_force else ()
        return any(exclusions.lineage.guarded_among(table, names) for table in view.reads if names)

    @contextmanager
    def _reading(self, session: Session, name: TableName, privilege: str) -> Iterator[None]:
        """A definition that cannot be read holds up no change."""
        try:
            yield
        except Busy:
            self._locked.add(name)
            self._retry_at = time.monotonic() + _RETRY_INTERVAL
        except Refused as error:
            if not error.is_denial:
                log.warning("Mirrors do not get the definition of %s.%s. %s", *name, error)
            elif (grant := f"GRANT {privilege} ON {quote(name[0])}.*") not in self._ungranted:
                self._ungranted.add(grant)
                log.warning(
                    "Mirrors do not get the definition of %s.%s, or of others that the relay may not read. "
                    "Run this at the source, and restart the relay: %s TO %s;",
                    *name,
                    grant,
                    current_account(session),
                )


def _version(generation: Generation) -> tuple[int, str]:
    return generation.number, generation.schema_ids[-1]


def _without(table: TableDefinition, excluded: Names, masked: Names) -> TableDefinition:
    """A default is one of its column's values, and an expression may quote some."""

    def kept(column: ColumnDefinition) -> ColumnDefinition:
        if fold_name(column.name) in masked:
            return ColumnDefinition(column.name, comment=column.comment)
        is_clear = folded(names_in(column.default or "")).isdisjoint(excluded | masked)
        return column if is_clear else replace(column, default=None)

    def fits(index: IndexDefinition) -> bool:
        # A masked column has another type, which a prefix or an expression may not fit.
        is_plain = index.parts.count("(") == 1 and index.kind not in ("SPATIAL", "FULLTEXT")
        return folded(names_in(index.parts)).isdisjoint(excluded if is_plain else excluded | masked)

    columns = tuple(kept(each) for each in table.columns if fold_name(each.name) not in excluded)
    # A mask may be longer than what it replaces.
    fits_innodb = table.fits_innodb and not masked
    return replace(
        table, columns=columns, indexes=tuple(filter(fits, table.indexes)), fits_innodb=fits_innodb
    )


def _view_names(tokens: list[Token], database: str) -> Iterable[TableName]:
    """The names after VIEW. One that is no view's only costs a query."""
    for at, (before, token) in enumerate(pairwise(tokens), 1):
        is_listed = before.keyword in ("VIEW", "EXISTS") or (before.keyword, tokens[0].keyword) == (
            ",",
            "DROP",
        )
        if is_listed and token.is_identifier:
            rest = tokens[at + 1 : at + 3]
            yield (token.text, rest[-1].text) if rest and rest[0].keyword == "." else (database, token.text)
