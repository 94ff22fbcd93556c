"""Paces the snapshots that cascades call for."""

import time
from collections.abc import Callable

# After such a snapshot the relay waits nine times as long before the next. The table is stale meanwhile.
_REST_FACTOR = 9
_SHORTEST_REST = 1.0


class RefreshPacer:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started_at: float | None = None
        self._rest_until = 0.0

    def may_start(self, *, has_stale: bool, hurry: bool = False) -> bool:
        """Call it when the stream has caught up and no snapshot is running. `hurry` cuts the rest short."""
        now = self._clock()
        if self._started_at is not None:
            self._rest_until = now + max(_REST_FACTOR * (now - self._started_at), _SHORTEST_REST)
        self._started_at = now if has_stale and (hurry or now >= self._rest_until) else None
        return self._started_at is not None
