"""Decides which tables' rows the stream keeps, and holds the foreign keys that this depends on."""

from functools import lru_cache

from relay.binlog.items import LoggedStatement
from relay.binlog.position import End, order, server_end
from relay.cdc.cascades.reach import Cascades, StaleTables, read_cascades
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import await_commits
from relay.core.errors import Retry
from relay.mysql.session import Session
from relay.publish.source import Position

_REMEMBERED_NAMES = 65_536
# These may remove a foreign key, or change a name by which the stream's earlier rows knew it.
_HIDING = (Action.CHANGED, Action.DROPPED, Action.MENTIONED)
_COMMIT_WAIT = 2.0


class CaptureFilter:
    """Wants captured tables, outbox tables, and the parents whose changes may cascade to a captured table."""

    def __init__(self, session: Session, settings: CaptureSettings) -> None:
        self._session = session
        self._selection = settings.selection
        self._follows_cascades = settings.follows_cascades
        self.captures = lru_cache(_REMEMBERED_NAMES)(self._selection.captures)
        self.cascades = Cascades((), self.captures)
        self._loaded_at: End | None = None
        self.load_foreign_keys()

    def wants(self, database: str, table: str) -> bool:
        name = self._selection.fold((database, table))
        return self.captures(name) or self._selection.routes(name) or bool(self.cascades.descendants(name))

    def wants_database(self, database: str) -> bool:
        return self._selection.may_want(database) or any(database == each for each, _ in self.cascades.tables)

    def load_foreign_keys(self) -> None:
        if self._follows_cascades:
            self.cascades = read_cascades(self._session, self._selection, self.captures)
            self._loaded_at = server_end(self._session)

    def missed_cascades(self, statement: LoggedStatement, effects: list[Effect]) -> StaleTables:
        """The keys may have been loaded after this DDL. Then cascades before it may have gone unnoticed."""
        loaded, at = self._loaded_at, statement.origin
        if loaded is None or order(at.file, at.position) >= order(loaded.file, loaded.offset):
            return {}
        stale: StaleTables = {}
        for parent in (effect.table for effect in effects if effect.action in _HIDING):
            for name in self.cascades.descendants(parent):
                stale.setdefault(name, f"{'.'.join(parent)} may have cascaded before DDL")
        return stale

    def follow_ddl(self, tokens: list[Token], effects: list[Effect], position: Position) -> None:
        """Loads the foreign keys again if the statement may have changed them. It waits for its commit."""
        if not (self._follows_cascades and effects):
            return
        names_a_key = any(token.keyword == "REFERENCES" for token in tokens)
        if names_a_key or any(effect.table in self.cascades.tables for effect in effects):
            if not await_commits(self._session, position, _COMMIT_WAIT):
                raise Retry(f"{self._session.place} has logged DDL that it has not committed yet.")
            self.load_foreign_keys()
