"""Decides which tables' rows the stream keeps, and holds the foreign keys that this depends on."""

from functools import lru_cache

from relay.cdc.cascades.foreign_keys import ForeignKeys
from relay.cdc.cascades.reach import Cascades
from relay.cdc.settings import CaptureSettings
from relay.mysql.session import Session

_REMEMBERED_NAMES = 65_536


class CaptureFilter:
    """Wants captured tables, outbox tables, and the parents whose changes may cascade to a captured table."""

    def __init__(self, session: Session, settings: CaptureSettings) -> None:
        self._selection = settings.selection
        self.captures = lru_cache(_REMEMBERED_NAMES)(self._selection.captures)
        self.foreign_keys = ForeignKeys(session, self._selection, self.captures)
        if settings.follows_cascades:
            self.foreign_keys.load_all()

    @property
    def cascades(self) -> Cascades:
        return self.foreign_keys.cascades

    def wants(self, database: str, table: str) -> bool:
        name = self._selection.fold((database, table))
        return self.captures(name) or self._selection.routes(name) or name in self.cascades.tables

    def wants_database(self, database: str) -> bool:
        return self._selection.may_want(database) or any(database == each for each, _ in self.cascades.tables)
