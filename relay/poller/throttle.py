"""Polls less often while polls are slow, because MySQL steps over every row that is not committed yet."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from relay.mysql.catalog import TableCounters
from relay.poller.position import Span

_MANY_IDS = 10_000
_COUNT_INTERVAL, _WATCH_INTERVAL = 0.5, 0.1
# As multiples of the last poll's duration: the pause after it, and the wait for a sign of a commit.
_PAUSE_FACTOR, _WAIT_FACTOR = 3, 200
_SHORTEST_WAIT, _LONGEST_WAIT = 2.0, 10.0


class Throttle:
    """It only delays polls, so a wrong hint from MySQL loses nothing."""

    def __init__(
        self, read_counters: Callable[[], TableCounters], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._read_counters = read_counters
        self._clock = clock
        self._is_active = False
        self._next_count = self._paused_until = self._due_at = 0.0
        # The last commit's time before the last poll, and whether that second had ended by then.
        self._polled_after: tuple[datetime | None, bool] = (None, False)

    def note_poll(self, seconds: float, gaps: Sequence[Span], newest_id: int) -> None:
        """Call it after a poll that took `seconds` and left no committed row unread."""
        now = self._clock()
        if self._is_active or now >= self._next_count:
            unseen = self._read_counters().next_id - newest_id + sum(last - first + 1 for first, last in gaps)
            self._is_active = unseen > _MANY_IDS
            self._next_count = now + _COUNT_INTERVAL
        self._paused_until = now + min(_PAUSE_FACTOR * seconds, _LONGEST_WAIT)
        self._due_at = now + min(max(_WAIT_FACTOR * seconds, _SHORTEST_WAIT), _LONGEST_WAIT)

    def allows_poll(self) -> bool:
        if not self._is_active:
            return True
        if self._clock() < self._paused_until:
            return False
        _, committed_at, second_has_ended = self._read_counters()
        if self._polled_after == (committed_at, True) and self._clock() < self._due_at:
            self._paused_until = self._clock() + _WATCH_INTERVAL
            return False
        self._polled_after = (committed_at, bool(second_has_ended))
        return True
