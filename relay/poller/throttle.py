"""Keeps polls rare while they are dear: MySQL steps over every row that still waits for its commit."""

import time
from collections.abc import Sequence
from datetime import datetime

from relay.mysql.session import Row, Session
from relay.poller.position import Span

_MANY_IDS = 10_000
_COUNT_INTERVAL, _WATCH_INTERVAL = 0.5, 0.1
# As multiples of the last poll's time: the rest after it, and the longest wait for a sign of a commit.
_REST, _PATIENCE = 3, 200
_SHORTEST_PATIENCE, _LONGEST_PATIENCE = 2.0, 10.0
# InnoDB keeps both in memory. It notes each commit's time in whole seconds, by a clock that lags a little.
_COUNTERS = (
    "SELECT IFNULL(auto_increment, 0), update_time, IFNULL(update_time < NOW(3) - INTERVAL 1.1 SECOND, TRUE)"
    " FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'outbox'"
)


class Throttle:
    """It only delays polls, so a wrong hint from MySQL loses nothing."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # Otherwise the counters come from a cache that may be a day old.
        session.execute("SET SESSION information_schema_stats_expiry = 0")
        self._is_active = False
        self._next_count = self._rest_until = self._due_at = 0.0
        # The last commit's time before the last poll, and whether that second had ended by then.
        self._polled_after: tuple[datetime | None, bool] = (None, False)

    def note_poll(self, seconds: float, gaps: Sequence[Span], newest_id: int) -> None:
        """For a poll that left no committed row behind."""
        now = time.monotonic()
        if self._is_active or now >= self._next_count:
            unseen = self._counters()[0] - newest_id + sum(last - first + 1 for first, last in gaps)
            self._is_active = unseen > _MANY_IDS
            self._next_count = now + _COUNT_INTERVAL
        self._rest_until = now + min(_REST * seconds, _LONGEST_PATIENCE)
        self._due_at = now + min(max(_PATIENCE * seconds, _SHORTEST_PATIENCE), _LONGEST_PATIENCE)

    def allows_poll(self) -> bool:
        if not self._is_active:
            return True
        if time.monotonic() < self._rest_until:
            return False
        _, committed_at, second_has_ended = self._counters()
        if self._polled_after == (committed_at, True) and time.monotonic() < self._due_at:
            self._rest_until = time.monotonic() + _WATCH_INTERVAL
            return False
        self._polled_after = (committed_at, bool(second_has_ended))
        return True

    def _counters(self) -> Row:
        # Where the table is gone, the next poll says so.
        return self._session.row(_COUNTERS) or (0, None, False)
