"""Holds what cascades are worked out from: the foreign keys, the read views and the stream's history."""

import sqlite3
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import Any

from relay.binlog.items import LoggedStatement
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.cascade import Cascade, Outcome
from relay.cdc.cascades.child_table import ChildTable, changed_tables
from relay.cdc.cascades.history import History
from relay.cdc.cascades.reach import StaleTables, Step
from relay.cdc.cascades.views import Doubt, Place, ReadView, ReadViews, logs_cascades, place_of
from relay.cdc.cascades.watch import ParentEvent
from relay.cdc.ddl.parser import Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import await_commits
from relay.core.errors import BadRecord, Busy, Retry, Stop
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql.catalog import read_schema
from relay.mysql.session import Session

_COMMIT_WAIT = 2.0
# DDL that the stream has yet to show can cause any of these, and none is a reason to stop.
_READ_ERRORS = (Stop, Busy, BadRecord, ValueError, LookupError, ArithmeticError)
DISK_ERRORS = (sqlite3.Error, OSError)


class Resolver:
    """Its methods block on MySQL, and raise `Retry` if the task's own session is lost."""

    def __init__(
        self,
        session: Session,
        settings: CaptureSettings,
        tables: CaptureFilter,
        exclusions: Exclusions,
        views: ReadViews,
    ) -> None:
        self._session = session
        self._settings = settings
        self._tables = tables
        self._keys = tables.foreign_keys
        self._exclusions = exclusions
        self._views = views
        self._uses_views = settings.cascades == "records" and not logs_cascades(session)
        self.server: str = session.value("SELECT @@server_uuid")
        self.history = History()
        # The captured tables whose cascades are not known, until the caller takes them.
        self.stale: StaleTables = {}
        self._children: dict[TableName, ChildTable] = {}
        # Those that have been read since `confirm`, and the place of the last cascade.
        self._unconfirmed: dict[TableName, ChildTable] = {}
        self._place: Place = 0
        self._keep_views()

    def resolve(self, event: ParentEvent, place: Place) -> Generator[None, None, list[Outcome]]:
        """Yields whenever the caller may pause. The outcomes' rows last until the next call."""
        self._keys.expire(place)
        self._place, cascades = place, self._keys.cascades
        cause = f"{'a delete from' if event.is_delete else 'an update of'} {event.schema} may have cascaded"
        with self._views.borrowed(self.server, place) as view:
            if view is None or event.changes is None:
                self._doubt(self._first_steps(event), cause)
                return []
            cascade = Cascade(event, place, cascades, self.history, view, self._open_table)
            try:
                self.history.prune(view.low)
                yield from cascade.resolve()
            except (*_READ_ERRORS, *DISK_ERRORS) as error:
                if isinstance(error, DISK_ERRORS):
                    self.history.lose_all(place + 1)
                self._doubt(self._first_steps(event), f"{cause}, and its rows could not be read")
                return []
        for name, doubt in cascade.doubts.items():
            self._mark_stale([name], f"{cause}, and {doubt}")
        return [outcome for outcome in cascade.outcomes if outcome.table.name not in cascade.doubts]

    def confirm(self) -> set[TableName]:
        """Call it before anything resolved is published. It returns the tables whose outcomes are void."""
        read, self._unconfirmed = list(self._unconfirmed.values()), {}
        void: set[TableName] = set()
        for table in changed_tables(self._session, read) if read else ():
            reached = {table.name, *self._keys.cascades.below(table.name)}
            self._mark_stale(reached, f"{table.whole} was altered while a cascade was read from it")
            void |= reached
        self._forget(void, self._place + 1)
        return void

    def tend(self, place: Place) -> None:
        """Call it after each read of the stream, unless a cascade is under way."""
        self._keys.expire(place)
        try:
            self.history.prune(self._views.oldest_needed(self.server, place))
            self.history.limit_memory()
        except DISK_ERRORS:
            # The place may be the start of a transaction that is handled in part.
            self.history.lose_all(place + 1)

    def follow_ddl(
        self, statement: LoggedStatement, tokens: list[Token], effects: list[Effect], position: dict[str, Any]
    ) -> None:
        """It loads the keys that the statement may have changed, and waits for its commit to do so."""
        keys, place = self._keys, place_of(statement.origin.file, statement.origin.position)
        if not self._settings.follows_cascades:
            return
        self.stale = keys.missed_cascades(place, tokens, effects) | self.stale
        concerned, until = {effect.table for effect in effects}, place + 1
        if databases := keys.databases_to_load(tokens, effects):
            if not await_commits(self._session, position, _COMMIT_WAIT):
                raise Retry(f"{self._session.place} has logged DDL that it has not committed yet.")
            concerned |= keys.follow_ddl(place, tokens, effects, databases)
            # A parent may have been renamed and back by now.
            concerned = concerned.union(*(keys.cascades.below(each.table) for each in effects if each.source))
            until = keys.loaded_at
        self._forget(concerned, until)
        self._keep_views(None if concerned.isdisjoint(keys.cascades.by_child) else until, place)

    def follow_skip(self, names: Iterable[TableName]) -> None:
        for name in names:
            self._mark_stale(self._keys.cascades.below(name), "skipped changes may have cascaded")
        if self._settings.follows_cascades:
            self._keys.load_all()
            self._children.clear()
            self.history.lose_all(self._keys.loaded_at)
            self._keep_views(since=self._keys.loaded_at)

    def _keep_views(self, since: Place | None = None, stream_at: Place = 0) -> None:
        is_needed = self._uses_views and bool(self._keys.cascades.keys)
        self._views.keep(is_needed)
        if is_needed and since is not None:
            self._views.renew(since=since, stream_at=stream_at)

    def _first_steps(self, event: ParentEvent) -> list[Step]:
        if event.is_delete:
            return self._keys.cascades.after_delete(event.table)
        changed = event.changes and {
            fold_name(name)
            for old, new, _ in event.changes
            if old and new
            for name in old
            if old[name] != new[name]
        }
        return self._keys.cascades.after_update(event.table, changed or None)

    def _doubt(self, first: list[Step], reason: str) -> None:
        reached = {step.key.child for step in self._keys.cascades.walk(first)}
        self._forget(reached, self._place + 1)
        self._mark_stale(reached, reason)

    def _mark_stale(self, names: Iterable[TableName], reason: str) -> None:
        for name in filter(self._tables.captures, names):
            self.stale.setdefault(name, reason)

    def _forget(self, names: Iterable[TableName], until: Place) -> None:
        for name in names:
            self._children.pop(name, None)
            self.history.note_gap(name, until)

    def _open_table(self, name: TableName, view: ReadView) -> ChildTable:
        if name not in self._children:
            whole = None
            with suppress(Stop, Busy):
                whole = read_schema(self._session, *name)
            if whole is None:
                raise Doubt("the table's columns could not be read")
            unpublished = frozenset(column.name for column in whole.columns)
            if self._tables.captures(name):
                unpublished = self._exclusions.of(whole)
            self._children[name] = ChildTable(
                self._session, view, name, whole, self._keys.cascades, unpublished
            )
        table = self._unconfirmed[name] = self._children[name]
        return table
