"""Learns the foreign keys from the catalog, which is always a little ahead of the stream."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

from relay.cdc.cascades.reach import ACTING_RULES, Cascades, ForeignKey, StaleTables
from relay.cdc.cascades.views import Place, end_place
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.preflight import is_denied
from relay.cdc.selection import Selection
from relay.core.errors import Stop
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

# These may remove a foreign key, or change a name by which the stream's earlier rows knew it.
_HIDING = (Action.CHANGED, Action.DROPPED, Action.MENTIONED)
# An ALTER TABLE without any of these leaves every foreign key as it is.
_KEY_WORDS = {"REFERENCES", "DROP", "RENAME", "CHANGE"}


def read_keys(session: Session, selection: Selection, database: str | None = None) -> set[ForeignKey]:
    """The keys that change rows, of the tables in one database or in all."""
    return {
        ForeignKey(
            selection.fold(key.child),
            fold_name(key.name),
            selection.fold(key.parent),
            key.on_delete,
            key.on_update,
            tuple(sorted((fold_name(column), fold_name(referenced)) for column, referenced in key.columns)),
        )
        for key in catalog.foreign_keys(session, ACTING_RULES, database)
    }


def read_cascades(session: Session, selection: Selection) -> Cascades:
    cascades = Cascades(read_keys(session, selection), selection.captures)
    _require_visible(session, selection, cascades, cascades.tables)
    return cascades


def _require_visible(
    session: Session, selection: Selection, cascades: Cascades, tables: Iterable[TableName]
) -> None:
    """MySQL hides the foreign keys of a table on which the user has no privilege, and so their cascades."""
    parents = set(filter(cascades.descendants, tables))
    unlisted = parents - {
        selection.fold((database, table.name))
        for database in {database for database, _ in parents}
        for table in catalog.tables(session, database)
    }
    # A foreign key may also name a table that does not exist.
    if hidden := sorted(name for name in unlisted if is_denied(session, catalog.definition_probe(name))):
        user = current_account(session)
        grants = " ".join(f"GRANT REFERENCES ON {quote(*name)} TO {user};" for name in hidden)
        raise Stop(
            f"{session.place} hides the foreign keys of {', '.join(map('.'.join, hidden))} from the relay, "
            f"and cascades may reach a captured table through them. Run: {grants} Or give --cascades ignore."
        )


class ForeignKeys:
    """`cascades` has every key that may be in force at the stream's position, as far as the relay can know.

    A key that has vanished from the catalog stays until the stream has come that far. Each method that
    changes the keys returns the tables concerned, whose keys are in doubt up to `loaded_at`.
    """

    def __init__(self, session: Session, selection: Selection, captures: Callable[[TableName], bool]) -> None:
        self._session = session
        self._selection = selection
        self._captures = captures
        self.cascades = Cascades((), captures)
        self.loaded_at: Place = 0
        # Those of the whole server, and the vanished ones, each with a place by which it was gone.
        self._keys: set[ForeignKey] = set()
        self._vanished: dict[ForeignKey, Place] = {}
        # Up to where the stream may pass keys that the relay never saw: on any table, and on these.
        self._blind_until: Place = sys.maxsize
        self._blind_tables: dict[TableName, Place] = {}

    def load_all(self) -> set[TableName]:
        changed = self._replace(self._keys, read_keys(self._session, self._selection))
        self._blind_until = self.loaded_at
        return changed

    def recall(self, earlier: set[ForeignKey]) -> set[TableName]:
        """Takes all the keys that were in force at a point from which the relay sees every statement."""
        self._blind_until = 0
        self._vanished |= dict.fromkeys(earlier - self._keys, self.loaded_at)
        before = Cascades(earlier, self._captures)
        return self._rebuild() | _differences(before, self.cascades)

    def expire(self, place: Place) -> set[TableName]:
        if not any(gone_by <= place for gone_by in self._vanished.values()):
            return set()
        self._vanished = {key: gone_by for key, gone_by in self._vanished.items() if gone_by > place}
        return self._rebuild()

    def are_complete_at(self, place: Place) -> bool:
        return place >= max([self._blind_until, *self._blind_tables.values()])

    def missed_cascades(self, place: Place, tokens: list[Token], effects: list[Effect]) -> StaleTables:
        """If the keys were loaded only after this DDL, cascades before it may have gone unnoticed."""
        blind_until = max([self._blind_until, *(self._blind_tables.get(each.table, 0) for each in effects)])
        stale: StaleTables = {}
        for effect in effects if place < blind_until else ():
            name, reached = effect.table, set()
            watched = {column for step in self.cascades.after_update(name) for column in step.key.referenced}
            renames_watched = any(new and fold_name(new) in watched for new in effect.renamed.values())
            if effect.action in _HIDING or renames_watched:
                reached = self.cascades.descendants(name)
            if _dropped_names(tokens):
                reached = self.cascades.descendants(name) | {name}
            stale = dict.fromkeys(reached, f"{'.'.join(name)} may have met a cascade before DDL") | stale
        return stale

    def databases_to_load(self, tokens: list[Token], effects: list[Effect]) -> set[str]:
        """Those in which the statement may have changed keys."""
        words, tables = {token.keyword for token in tokens}, {effect.table for effect in effects}
        if not effects or (tokens[0].keyword == "ALTER" and words.isdisjoint(_KEY_WORDS)):
            return set()
        known = (*self._keys, *self._vanished)
        children = {key.child for key in known if key.child in tables or key.parent in tables}
        # A rename may move a child to another database.
        return {database for database, _ in children | tables} if children or "REFERENCES" in words else set()

    def follow_ddl(
        self, place: Place, tokens: list[Token], effects: list[Effect], databases: set[str]
    ) -> set[TableName]:
        tables, dropped = {effect.table for effect in effects}, _dropped_names(tokens)
        known = self._keys | self._vanished.keys()
        outdated = {key for key in self._keys if key.child[0] in databases}
        loaded = set().union(*(read_keys(self._session, self._selection, each) for each in databases))
        changed = self._replace(outdated, loaded)
        for key in known & self._vanished.keys():
            if key.child in tables and key.name in dropped:
                self._vanished[key] = place
        for effect in effects:
            if effect.source:
                known = {_renamed(key, effect.source, effect.table) for key in known}
                if effect.source in self._blind_tables:
                    until = max(self._blind_tables.get(each, 0) for each in (effect.source, effect.table))
                    self._blind_tables[effect.table] = until
        # A rename takes the keys along, and they may have been dropped before the catalog was read.
        if unseen := known - self._keys - self._vanished.keys():
            self._vanished |= dict.fromkeys(unseen, self.loaded_at)
            changed |= self._rebuild()
        words = {token.keyword for token in tokens}
        adds_key = "REFERENCES" in words and not words.isdisjoint(("CASCADE", "SET"))
        if adds_key or any(any(effect.renamed.values()) for effect in effects):
            # What this statement made may have been undone before the catalog was read.
            still_blind = {name: until for name, until in self._blind_tables.items() if until > place}
            self._blind_tables = still_blind | dict.fromkeys(tables | changed, self.loaded_at)
        return changed | self.expire(place)

    def _replace(self, outdated: set[ForeignKey], loaded: set[ForeignKey]) -> set[TableName]:
        self.loaded_at = end_place(self._session)
        vanished = {key: gone_by for key, gone_by in self._vanished.items() if key not in loaded}
        self._vanished = vanished | dict.fromkeys(outdated - loaded, self.loaded_at)
        self._keys = self._keys - outdated | loaded
        changed = self._rebuild() if outdated != loaded else set()
        present = {name for key in self._keys for name in (key.child, key.parent)} if changed else set()
        _require_visible(self._session, self._selection, self.cascades, changed & present)
        return changed | {key.child for key in outdated ^ loaded}

    def _rebuild(self) -> set[TableName]:
        cascades = Cascades(self._keys | self._vanished.keys(), self._captures)
        if changed := _differences(self.cascades, cascades):
            self.cascades = cascades
        return changed


def _renamed(key: ForeignKey, old: TableName, new: TableName) -> ForeignKey:
    if old not in (key.child, key.parent):
        return key
    child, parent = (new if each == old else each for each in (key.child, key.parent))
    return replace(key, child=child, parent=parent)


def _differences(one: Cascades, other: Cascades) -> set[TableName]:
    return {name for key in set(one.keys) ^ set(other.keys) for name in (key.child, key.parent)}


def _dropped_names(tokens: list[Token]) -> set[str]:
    """Those after DROP FOREIGN KEY and DROP CONSTRAINT."""
    names = set()
    for index, (first, second) in enumerate(pairwise(tokens)):
        if first.keyword == "DROP" and second.keyword in ("FOREIGN", "CONSTRAINT"):
            at = index + (3 if second.keyword == "FOREIGN" else 2)
            names |= {fold_name(token.text) for token in tokens[at : at + 1]}
    return names
