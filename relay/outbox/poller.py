"""Finds the rows that follow a position."""

import time
from dataclasses import dataclass, replace
from datetime import datetime

import orjson

from relay.errors import Stop
from relay.monitor.activity import Activity
from relay.mysql.session import Session
from relay.outbox.gaps import GapProver
from relay.outbox.owner import require_cursor_row, reset_error
from relay.outbox.position import OutboxPosition, Span
from relay.outbox.rows import BATCH_BYTES, BATCH_ROWS, Page, RowReader

# With more gaps than this the relay reads no further, and after that long it stops.
MOST_GAPS = 50_000
GAP_PATIENCE = 60.0

_FEW_GAPS = 100
_PROOF_INTERVAL = 0.1
_GAP_NOTICE_AFTER = 10.0
_FIRST_STRIDE = 100


@dataclass(frozen=True)
class Poll:
    page: Page | None
    # Rows are left over, and whether some of those are below the cursor.
    more: bool
    late_left_over: bool


class Poller:
    def __init__(self, session: Session, position: OutboxPosition, activity: Activity) -> None:
        self.position = position
        self._session = session
        self._activity = activity
        self._reader = RowReader(session)
        self._prover = GapProver(session)
        self._newest_id = 0
        # How many ids are likely to fill one batch.
        self._stride = _FIRST_STRIDE
        self._next_proof = 0.0
        self._oldest_gap: tuple[Span | None, float] = (None, 0.0)
        self._crowded_since: float | None = None

    def poll(self) -> Poll:
        """Moves `position` past what it returns."""
        if self.position.gaps:
            # Two snapshots could show an aggregate's later event and hide its earlier one.
            with self._session.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT"):
                poll = self._read()
        else:
            poll = self._read()
        if len(self.position.gaps) > _FEW_GAPS or time.monotonic() >= self._next_proof:
            self.retire_gaps()
        self._watch_gaps()
        return poll

    def retire_gaps(self) -> None:
        if self.position.gaps:
            started = time.monotonic()
            gaps = self._prover.open_gaps(self.position.gaps, self._newest_id)
            self._next_proof = time.monotonic() + max(_PROOF_INTERVAL, 10 * (time.monotonic() - started))
            if len(gaps) != len(self.position.gaps):
                self.position = replace(self.position, gaps=gaps)

    def _read(self) -> Poll:
        position, cursor = self.position, self.position.cursor
        event_id, next_id, newest_id, now, waiting_since = self._look()
        if event_id != position.event_id:
            raise reset_error(self._session, position)
        self._newest_id = newest_id or 0
        late, late_left_over = self._reader.fitting(position.gaps)
        if late_left_over or next_id is None or len(position.gaps) > MOST_GAPS:
            page = self._reader.read(late) if late else None
            more = late_left_over
        else:
            page = self._read_tail(late, next_id)
            late_left_over = bool(page.ids) and page.ids[-1] < cursor
            more = not page.ids or page.ids[-1] < newest_id
        if page and page.ids:
            if not position.gaps:
                # No transaction held off a TRUNCATE between the look and the read.
                require_cursor_row(self._session, position)
            self.position = position.after(page.ids, page.events.event_ids[-1].decode(), now)
            age = datetime.fromisoformat(now) - datetime.fromisoformat(waiting_since or now)
            self._activity.oldest_pending_at = time.time() - age.total_seconds()
        self._activity.backlog = max(self._newest_id - max(cursor, self.position.cursor), 0)
        return Poll(page if page and page.ids else None, more, late_left_over)

    def _look(self) -> tuple[str | None, int | None, int, str, str | None]:
        """One cheap statement, which is all that an idle relay runs."""
        cursor = self.position.cursor
        packed: str = self._session.value(
            "SELECT JSON_ARRAY("
            f"(SELECT event_id FROM outbox WHERE id = {cursor:d}),"
            f"(SELECT MIN(id) FROM outbox WHERE id > {cursor:d}),"
            "(SELECT MAX(id) FROM outbox),"
            "UTC_TIMESTAMP(6),"
            f"(SELECT created_at FROM outbox WHERE id > {cursor:d} ORDER BY id LIMIT 1))"
        )
        return tuple(orjson.loads(packed))

    def _read_tail(self, late: list[Span], next_id: int) -> Page:
        # From the cursor: without a snapshot, an id below `next_id` may have committed since the look.
        spans = [*late, (self.position.cursor + 1, min(next_id + self._stride - 1, self._newest_id))]
        page = self._reader.try_read(spans)
        if page is None:
            page = self._reader.read(self._reader.fitting(spans)[0] or spans[-1:])
            self._stride = max(len(page.ids), 1)
        elif page.ids and page.ids[-1] < self._newest_id:
            self._stride = max(1, min(self._stride * BATCH_BYTES // page.size, 8 * self._stride, BATCH_ROWS))
        return page

    def _watch_gaps(self) -> None:
        gaps, now = self.position.gaps, time.monotonic()
        self._activity.open_gaps = len(gaps)
        oldest = gaps[0] if gaps else None
        if oldest != self._oldest_gap[0]:
            self._oldest_gap = (oldest, now)
        if oldest and now - self._oldest_gap[1] > _GAP_NOTICE_AFTER:
            self._activity.notices["gaps"] = f"Id {oldest[0]} may still commit. {self._prover.obstacle}"
        else:
            self._activity.notices.pop("gaps", None)
        self._crowded_since = (self._crowded_since or now) if len(gaps) > MOST_GAPS else None
        if self._crowded_since and now - self._crowded_since > GAP_PATIENCE:
            raise Stop(
                f"The outbox in {self._session.place} has more than {MOST_GAPS:,} gaps in its ids "
                f"that may still be filled. {self._prover.obstacle}"
            )
