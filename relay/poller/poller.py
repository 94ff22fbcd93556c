"""Finds the rows that follow a position."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import orjson

from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.mysql.session import Session
from relay.poller.gaps import GapProver, OutboxProbe
from relay.poller.owner import reset_error
from relay.poller.position import OutboxPosition, Span
from relay.poller.preflight import IS_READ_ONLY, read_only_error
from relay.poller.rows import BATCH_BYTES, BATCH_ROWS, EMPTY_PAGE, Page, RowReader

log = logging.getLogger(__name__)

# With more gaps than this the relay reads no further. If it also cannot see locks, it stops at the timeout.
MOST_GAPS = 50_000
GAP_TIMEOUT = 60.0

FEW_GAPS = 100
_PROOF_INTERVAL = 0.1
_GAP_NOTICE_AFTER = 10.0
# MySQL reads every row of a guess, however large, so guesses start small and widen only so far.
_FIRST_STRIDE = 16
_LONGEST_STRIDE = 100 * BATCH_ROWS
# The outbox's state as one cheap column, because an idle relay runs nothing else.
_STATE = (
    "JSON_ARRAY((SELECT event_id FROM outbox WHERE id = {cursor:d}),"
    " (SELECT MIN(id) FROM outbox WHERE id > {cursor:d}), (SELECT MAX(id) FROM outbox), UTC_TIMESTAMP(6),"
    " (SELECT created_at FROM outbox WHERE id > {cursor:d} ORDER BY id LIMIT 1),"
    f" {IS_READ_ONLY})"
)


@dataclass(frozen=True)
class Poll:
    page: Page
    # Rows are left over, and whether some of those are below the cursor.
    more: bool
    late_left_over: bool


@dataclass(frozen=True)
class _Plan:
    late: list[Span]
    late_left_over: bool
    # Where there is a tail, MySQL is already reading it together with the late spans.
    tail: Span | None


class GapAlarm:
    """Reports a gap that stays open, and stops a relay that has too many gaps and no way to prove them."""

    def __init__(
        self, prover: GapProver, place: str, activity: Activity, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._prover = prover
        self._place = place
        self._activity = activity
        self._clock = clock
        self._oldest_gap: tuple[Span | None, float] = (None, 0.0)
        self._too_many_since: float | None = None

    def check(self, gaps: Sequence[Span]) -> None:
        """Call it after each poll. It raises `Stop`, and never blocks."""
        now = self._clock()
        self._activity.open_gaps = len(gaps)
        oldest = gaps[0] if gaps else None
        if oldest != self._oldest_gap[0]:
            self._oldest_gap = (oldest, now)
        if oldest and now - self._oldest_gap[1] > _GAP_NOTICE_AFTER:
            self._activity.notices["gaps"] = f"Id {oldest[0]} may still commit. {self._prover.obstacle}"
        else:
            self._activity.notices.pop("gaps", None)
        if len(gaps) <= MOST_GAPS:
            self._too_many_since = None
            return
        message = (
            f"The outbox in {self._place} has more than {MOST_GAPS:,} gaps in its ids "
            f"that may still be filled, so later events wait. {self._prover.obstacle}"
        )
        if self._too_many_since is None:
            self._too_many_since = now
            log.warning("%s", message)
        elif self._prover.cannot_see_locks and now - self._too_many_since > GAP_TIMEOUT:
            raise Stop(message)


class Poller:
    def __init__(self, session: Session, position: OutboxPosition, activity: Activity) -> None:
        self.position = position
        self._session = session
        self._activity = activity
        self._reader = RowReader(session)
        self._prover = GapProver(OutboxProbe(session))
        self._alarm = GapAlarm(self._prover, session.place, activity)
        self.newest_id = 0
        # How many ids are likely to fill one batch.
        self._stride = _FIRST_STRIDE
        self._found_rows = False
        # By the database's clock.
        self._now = self._waiting_since = ""
        self._read_ahead: _Plan | None = None
        self._next_proof = 0.0

    def poll(self) -> Poll:
        """Moves `position` past what it returns."""
        if self.position.gaps:
            # Two snapshots could show an aggregate's later event and hide its earlier one.
            with self._session.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT"):
                poll = self._finish(self._plan())
        else:
            poll = self._finish(self._read_ahead or self._plan())
        if len(self.position.gaps) > FEW_GAPS or time.monotonic() >= self._next_proof or poll.more:
            self.retire_gaps()
        self._alarm.check(self.position.gaps)
        # MySQL packs the next page while this one goes to Kafka.
        self._read_ahead = self._plan() if poll.more and not self.position.gaps else None
        return poll

    def retire_gaps(self) -> None:
        if self.position.gaps:
            started = time.monotonic()
            gaps = self._prover.open_gaps(self.position.gaps, self.newest_id)
            self._next_proof = time.monotonic() + max(_PROOF_INTERVAL, 10 * (time.monotonic() - started))
            if len(gaps) != len(self.position.gaps):
                self.position = replace(self.position, gaps=gaps)

    def _check_state(self, answer: str | None = None) -> int | None:
        """Checks the outbox, by an answer that came with a page or by a new one. Returns the next id."""
        position = self.position
        event_id, next_id, newest_id, self._now, waiting_since, read_only = orjson.loads(
            answer or self._session.value(f"SELECT {_STATE.format(cursor=position.cursor)} AS state")
        )
        if read_only:
            # A failover leaves this connection open, on a server that may never get another row.
            raise read_only_error(self._session)
        if event_id != position.event_id:
            raise reset_error(self._session, position)
        self.newest_id = newest_id or 0
        self._waiting_since = waiting_since or self._now
        return None if next_id is None else int(next_id)

    def _plan(self) -> _Plan:
        position = self.position
        # While rows keep coming, the state that comes with each page is enough.
        next_id = position.cursor + 1 if self._found_rows and not position.gaps else self._check_state()
        late, late_left_over = self._reader.fitting(position.gaps)
        tail = None
        if next_id is not None and not late_left_over and len(position.gaps) <= MOST_GAPS:
            # From the cursor: without a snapshot, an id below `next_id` may commit after the state was read.
            tail = (position.cursor + 1, next_id + self._stride - 1)
            self._reader.request([*late, tail], _STATE.format(cursor=position.cursor))
        return _Plan(late, late_left_over, tail)

    def _finish(self, plan: _Plan) -> Poll:
        before = self.position
        if plan.tail:
            page = self._receive([*plan.late, plan.tail])
        else:
            page = self._reader.read(plan.late) if plan.late else EMPTY_PAGE
        self._found_rows = bool(page.ids)
        if page.ids:
            self.position = before.after(page.ids, page.events.event_ids[-1].decode(), self._now)
            age = datetime.fromisoformat(self._now) - datetime.fromisoformat(self._waiting_since)
            self._activity.oldest_pending_at = time.time() - age.total_seconds()
        self._activity.backlog = backlog = max(self.newest_id - self.position.cursor, 0)
        late_left_over = plan.late_left_over or bool(
            plan.late and plan.tail and self.position.cursor == before.cursor
        )
        return Poll(page, late_left_over or bool(plan.tail and backlog), late_left_over)

    def _receive(self, spans: list[Span]) -> Page:
        page, state = self._reader.receive()
        if page is None:
            fitting = self._reader.fitting(spans)[0]
            page = self._reader.read(fitting) if fitting else EMPTY_PAGE
            self._stride = max(len(page.ids), 1)
            # After the read, because nothing held off a TRUNCATE since the last check.
            self._check_state()
            return page
        self._check_state(state)
        if page.ids and self.position.cursor < page.ids[-1] < self.newest_id:
            covered = min(self._stride, page.ids[-1] - self.position.cursor)
            growth = min(BATCH_BYTES / page.size, BATCH_ROWS / len(page.ids), 8)
            self._stride = max(1, min(int(covered * growth), _LONGEST_STRIDE))
        return page
