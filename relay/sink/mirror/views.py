"""Keeps the source's views in the mirror's database. A view that cannot be made holds up nothing."""

import logging
import time
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from pymysql.constants import ER

from relay.core.errors import Busy
from relay.model.definitions import ViewDefinition, digest
from relay.model.names import fold_name
from relay.model.patterns import fold_pattern, matches
from relay.model.schema import TableName
from relay.model.sink_tables import VIEWS
from relay.mysql import catalog
from relay.mysql.errors import Refused
from relay.mysql.server import current_account
from relay.mysql.session import quote
from relay.sink import inspection
from relay.sink.blocking import blockers
from relay.sink.state import Published, ensure_optional_table, stored_views
from relay.sink.target import TargetConnection

log = logging.getLogger(__name__)

_RETRY_INTERVAL = 5.0
# A table has yet to be swapped in or altered.
_TOO_EARLY = (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.VIEW_INVALID, ER.KEY_DOES_NOT_EXITS)

Views = Mapping[TableName, ViewDefinition]


class MirrorViews:
    def __init__(self, target: TargetConnection, group: str, excluded: tuple[str, ...]) -> None:
        self._target = target
        self._group = group
        self._excluded = tuple(map(fold_pattern, excluded))
        self._followed: Views | None = None
        # Set while a view waits for a table or a lock.
        self._retry_at: float | None = None
        self._tables_have_changed = False
        self._warnings: set[str] = set()
        # By view, why it still has an earlier form.
        self.blocked: dict[str, str] = {}

    def note_changed_table(self) -> None:
        self._tables_have_changed = True

    def sync(self, views: Views | None, tables: Mapping[str, Published]) -> None:
        """`views` is another object whenever a view has changed, and None where they are unknown."""
        is_due = self._retry_at is not None and time.monotonic() > self._retry_at
        if views is None or (
            views is self._followed and not (is_due or (views and self._tables_have_changed))
        ):
            return
        self._retry_at = None
        self._followed, self.blocked = None, {}
        # Without any table, the schema topics may just be unreadable.
        if tables:
            self._follow(self._wanted(views, tables))
        self._followed, self._tables_have_changed = views, False

    def _wanted(self, views: Views, tables: Mapping[str, Published]) -> dict[str, ViewDefinition]:
        """Those that read only what this sink mirrors, each after the views that it reads."""
        generations = [each.generation for each in list(tables.values())]
        readable = {(each.database, each.table) for each in generations if not each.ended}
        databases = {database for database, _ in readable}
        wanted: dict[str, ViewDefinition] = {}
        try:
            order = list(
                TopologicalSorter({name: views[name].reads for name in sorted(views)}).static_order()
            )
        except CycleError:
            # Only renames make a cycle, and MySQL refuses to read such views.
            order = sorted(views)
        for name in order:
            if not (view := views.get(name)) or view.database not in databases or view.name in wanted:
                continue
            is_excluded = any(matches(pattern, fold_name(view.name)) for pattern in self._excluded)
            if not is_excluded and readable.issuperset(view.reads):
                wanted[view.name] = view
                readable.add(name)
        return wanted

    def _follow(self, wanted: dict[str, ViewDefinition]) -> None:
        session = self._target.session
        ours = stored_views(session, self._group)
        fold = fold_name if (wanted or ours) and catalog.ignores_case(session) else str
        names = [fold(name) for name in wanted | ours]
        is_view = {each.name: each.engine is None for each in catalog.tables(session, None, names)}
        for name in sorted(ours.keys() - wanted.keys()):
            self._drop(name, exists=is_view.get(fold(name), False))
        for name, view in wanted.items():
            exists = fold(name) in is_view
            if exists and not (name in ours and is_view[fold(name)]):
                self._warn(f"The view {name} is left out, since {session.place} has another of that name.")
            elif not exists or ours[name] != digest(view):
                self._create(view, exists=exists)

    def _create(self, view: ViewDefinition, *, exists: bool) -> None:
        session = self._target.session
        ensure_optional_table(session, VIEWS)
        # The name is stored first, so that a view is known as the sink's even after a crash.
        store = f"REPLACE INTO {VIEWS} VALUES (%s, %s, %s)"
        session.execute(store, [view.name, self._group, ""])
        start = f"CREATE OR REPLACE ALGORITHM={view.algorithm} SQL SECURITY INVOKER VIEW {quote(view.name)}"
        try:
            if self._run(view.name, f"{start} {view.sql}", {"collation_connection": view.collation}):
                session.execute(store, [view.name, self._group, digest(view)])
        except Refused as error:
            if error.is_denial:
                database = quote(self._target.database.name)
                self._warn(
                    f"{session.place} lacks the source's views. Run this, and restart the sink: "
                    f"GRANT CREATE VIEW ON {database}.* TO {current_account(session)};"
                )
            else:
                self._warn(f"The view {view.name} is left out. {error}")
            # Its earlier form would give other answers than the source.
            self._drop(view.name, exists=exists)

    def _drop(self, name: str, *, exists: bool) -> None:
        if not exists or self._run(name, f"DROP VIEW IF EXISTS {quote(name)}", {}):
            self._target.session.execute(f"DELETE FROM {VIEWS} WHERE view_name = %s", [name])

    def _run(self, name: str, statement: str, settings: Mapping[str, object]) -> bool:
        """False if it is to be tried again later."""
        session = self._target.session
        try:
            self._target.alter(statement, settings)
        except Busy:
            self.blocked[name] = f"a change to the view {name} waits. {blockers(session, name)}"
            self._warn(f"{session.place}: {self.blocked[name]}")
        except Refused as error:
            if error.code not in _TOO_EARLY:
                raise
            if inspection.is_view(session, name):
                self.blocked[name] = f"the view {name} has kept its earlier form. {error}"
        else:
            return True
        self._retry_at = time.monotonic() + _RETRY_INTERVAL
        return False

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)
