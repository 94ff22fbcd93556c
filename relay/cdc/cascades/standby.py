"""Keeps read views from before the moment at which a capture task starts."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from relay.cdc.cascades.foreign_keys import read_keys
from relay.cdc.cascades.reach import Cascades
from relay.cdc.cascades.views import ReadViews, logs_cascades
from relay.cdc.settings import CaptureSettings
from relay.core.activity import Activity
from relay.core.errors import RelayError
from relay.mysql.database import Database
from relay.publish.source import Position

_POSITION_INTERVAL = 2.0
# Without cascading keys there are no views, and a standby looks for a first such key this often.
_KEYS_INTERVAL = 30.0


class ViewKeeper:
    """Owns the process's read views, and tells them how far the leader, whichever that is, has committed."""

    def __init__(self, database: Database, activity: Activity) -> None:
        self.views = ReadViews(database, self._committed)
        self._database = database
        self._activity = activity
        # None while this relay leads.
        self._leaders_position: Position | None = None
        self._next_position = self._next_keys = 0.0

    def stand_by(self, settings: CaptureSettings, read_position: Callable[[], Position | None]) -> None:
        now = time.monotonic()
        if now >= self._next_keys:
            self._next_keys = now + _KEYS_INTERVAL
            self._start_if_needed(settings)
        if self.views.are_kept and now >= self._next_position:
            self._next_position = now + _POSITION_INTERVAL
            self._leaders_position = read_position()

    def lead(self, settings: CaptureSettings, *, starts_afresh: bool) -> None:
        """Call it before the task's start is chosen: a view must be older than the cascades it serves."""
        self._leaders_position = None
        if starts_afresh:
            # The binlog may have been reset since the earlier views were opened.
            self.views.close()
            self._start_if_needed(settings)

    def _start_if_needed(self, settings: CaptureSettings) -> None:
        if settings.cascades == "records" and not self.views.are_kept:
            with suppress(RelayError), self._database.connect() as session:
                keys = set() if logs_cascades(session) else read_keys(session, settings.selection)
                self.views.keep(bool(Cascades(keys, settings.selection.captures).keys))

    def _committed(self) -> dict[str, Any] | None:
        return (self._leaders_position or self._activity.position or {}).get("stream")
