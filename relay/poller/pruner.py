"""Deletes published rows once they are older than the retention."""

import logging
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

import orjson

from relay.core.activity import Activity
from relay.core.errors import Retry, Stop
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.poller.owner import require_cursor_row
from relay.poller.position import OutboxPosition
from relay.poller.preflight import connect_to_primary

log = logging.getLogger(__name__)

_ROWS_PER_TRANSACTION = 1000
# The binlog and every replica get a copy of each deleted row.
_BYTES_PER_TRANSACTION = 8 * 1024 * 1024
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1.0, 60.0
# A range or an IN list may lock rows and gaps that the application needs. A join locks only its own rows.
_DELETE = (
    "DELETE outbox FROM JSON_TABLE(%s, '$[*]' COLUMNS (id BIGINT UNSIGNED PATH '$')) AS expired"
    " STRAIGHT_JOIN outbox FORCE INDEX (PRIMARY) ON outbox.id = expired.id"
)


class Pruner:
    def __init__(
        self, database: Database, retention: float, activity: Activity, committed: OutboxPosition
    ) -> None:
        self._database = database
        self._retention = retention
        self._activity = activity
        # Only what Kafka has committed may go.
        self.committed = committed

    def prune(self) -> Iterator[None]:
        """Deletes all that is due, and yields between transactions."""
        with connect_to_primary(self._database) as session:
            session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            after: int | None = 0
            while after is not None:
                after = self._prune_page(session, after)
                yield

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """On its own thread and connection, so that no event waits for a delete."""
        ended = threading.Event()
        thread = threading.Thread(target=self._keep_pruning, args=[ended], daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()

    def _keep_pruning(self, ended: threading.Event) -> None:
        interval = min(max(self._retention / 10, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        pause = _SHORTEST_INTERVAL
        while not ended.wait(pause):
            pause = interval
            try:
                started = time.monotonic()
                for _ in self.prune():
                    # Rest as long as the work took, which leaves the server at least half of the time.
                    if ended.wait(time.monotonic() - started):
                        return
                    started = time.monotonic()
                self._activity.notices.pop("pruning", None)
            except (Retry, Stop) as error:
                # Rows only pile up meanwhile. What endangers events, the poller finds for itself.
                if not ended.is_set():
                    self._activity.notices["pruning"] = f"Pruning failed: {error}"
                    log.warning("Pruning failed, and will be tried again: %s", error)

    def _prune_page(self, session: Session, after: int) -> int | None:
        """Returns the id to go on from, or None when nothing more is due."""
        position = self.committed
        with session.transaction():
            # This also holds off a TRUNCATE until the commit, so the ids below are still the published rows.
            require_cursor_row(session, position)
            rows = session.rows(
                "SELECT id, size, created_at <= UTC_TIMESTAMP(6) - INTERVAL %s MICROSECOND FROM outbox"
                " WHERE id > %s AND id < %s ORDER BY id LIMIT %s",
                [int(self._retention * 1e6), after, position.cursor, _ROWS_PER_TRANSACTION],
            )
            totals = list(accumulate(size for _, size, _ in rows))
            rows = rows[: bisect_left(totals, _BYTES_PER_TRANSACTION) + 1]
            due = [row_id for row_id, _, expired in rows if expired and position.is_published(row_id)]
            deleted = session.execute(_DELETE, [orjson.dumps(due).decode()]) if due else 0
        self._activity.pruned += deleted
        # Ids follow time closely, so a page with nothing expired is the end.
        return rows[-1][0] if any(expired for _, _, expired in rows) else None
