"""Paces the snapshots that cascades call for."""

import time
from collections.abc import Callable

# After such a snapshot the relay waits nine times as long before the next. The table is stale meanwhile.
_REST_FACTOR = 9
_SHORTEST_REST = 1.0
# Until the next read view is open, each further cascade would make the new snapshot stale again.
_WAIT_FOR_A_VIEW = 2.0


class RefreshPacer:
    def __init__(self, clock: Callable[[], float] = time.monotonic, *, uses_views: bool = False) -> None:
        self._delay = _WAIT_FOR_A_VIEW if uses_views else 0.0
        self._clock = clock
        self._started_at: float | None = None
        self._rest_until = self._turn_at = 0.0

    def note_turn(self, *, has_rows: bool) -> None:
        """Call it in each turn of the loop. A snapshot that waits, as for a locked table, earns no rest."""
        if self._started_at is not None:
            now = self._clock()
            if not has_rows:
                self._started_at += now - self._turn_at
            self._turn_at = now

    def may_start(self, *, has_stale: bool, hurry: bool = False) -> bool:
        """Call it when the stream has caught up and no snapshot is running. `hurry` cuts the rest short."""
        now = self._clock()
        if self._started_at is not None:
            self._rest_until = now + max(_REST_FACTOR * (now - self._started_at), _SHORTEST_REST)
        if not has_stale:
            self._rest_until = max(self._rest_until, now + self._delay)
        self._started_at = now if has_stale and (hurry or now >= self._rest_until) else None
        self._turn_at = now
        return self._started_at is not None
