"""Retires gaps by proof, never by age.

An INSERT takes its id before it writes its row, and may wait in between for as long as it likes.
Once every statement that took an id has ended, each id either has a row, committed or not, or never will.
"""

from collections.abc import Sequence

from relay.mysql.errors import Refused
from relay.mysql.session import Row, Session, quote
from relay.outbox.position import Span, span_holding
from relay.outbox.preflight import require_primary
from relay.outbox.rows import SPANS_PER_QUERY, ids_in

_QUIET_ATTEMPTS = 3
# Looking at a few published rows between two gaps is cheaper than one more range.
_MERGE_DISTANCE = 32
_IDS_PER_LOOK = 20_000
_LOCKS = (
    "SELECT lock_type, object_instance_begin, owner_thread_id, owner_event_id"
    " FROM performance_schema.metadata_locks WHERE object_type = 'TABLE'"
    " AND object_schema = DATABASE() AND object_name = 'outbox' AND lock_status = 'GRANTED'"
)
_READ_LOCKS = {"SHARED", "SHARED_HIGH_PRIO", "SHARED_READ", "SHARED_READ_ONLY"}
LOCKS_GRANT = "GRANT SELECT ON performance_schema.metadata_locks"


class GapProver:
    def __init__(self, session: Session) -> None:
        self._session = session
        # Without FROM, MySQL lists the outbox of every database that the user may see.
        self._open_tables = f"SHOW OPEN TABLES FROM {quote(session.value('SELECT DATABASE()'))} LIKE 'outbox'"
        # Every statement that took an id up to this one has ended.
        self._settled = 0
        # Who held the table at some moment, and the highest id that had been handed out by then.
        self._holders: set[Row] = set()
        self._held_up_to = 0
        # The last proof failed for want of a look at the locks, so waiting may not help.
        self.is_blind = False

    @property
    def obstacle(self) -> str:
        if not self.is_blind:
            return "A transaction that wrote to the outbox is still open. End it."
        return (
            "The outbox is never idle, and the relay cannot see who holds it. Keep the Performance Schema "
            f"and its metadata lock instrument on, and run {LOCKS_GRANT} TO the relay's user."
        )

    def open_gaps(self, gaps: Sequence[Span], newest_id: int) -> list[Span]:
        """The gaps that may still be filled. `newest_id` must have been seen before this call."""
        if gaps[-1][1] > self._settled:
            self._settle(newest_id)
        settled = [gap for gap in gaps if gap[1] <= self._settled]
        return self._occupied(settled) + list(gaps[len(settled) :])

    def _settle(self, newest_id: int) -> None:
        settled = self._settled
        if any(self._is_quiet() for _ in range(_QUIET_ATTEMPTS)):
            settled, self.is_blind = newest_id, False
        elif (holders := self._writers()) is not None:
            self._holders &= holders
            if not self._holders:
                settled = max(settled, self._held_up_to if holders else newest_id)
                self._holders, self._held_up_to = holders, newest_id
        # On a server that has become a replica, ids are handed out elsewhere and silence proves nothing.
        require_primary(self._session)
        self._settled = settled

    def _is_quiet(self) -> bool:
        return [in_use for _, _, in_use, _ in self._session.rows(self._open_tables)] == [0]

    def _writers(self) -> set[Row] | None:
        """None where the Performance Schema cannot be trusted to list them all."""
        self.is_blind = True
        try:
            with self._session.transaction():
                # A list without our own lock is not being kept.
                self._session.execute("SELECT 1 FROM outbox LIMIT 0")
                locks = self._session.rows(_LOCKS)
        except Refused:
            return None
        lost = self._session.row("SHOW GLOBAL STATUS LIKE 'Performance_schema_metadata_lock_lost'")
        if not locks or lost is None or lost[1] != "0":
            return None
        self.is_blind = False
        return {lock for lock in locks if lock[0] not in _READ_LOCKS}

    def _occupied(self, gaps: list[Span]) -> list[Span]:
        occupied: set[Span] = set()
        unseen = _merged(gaps)
        while unseen:
            spans = unseen[:SPANS_PER_QUERY]
            ids = self._uncommitted_ids(spans)
            occupied.update(filter(None, (span_holding(gaps, row_id) for row_id in ids)))
            seen = spans[-1][1]
            if len(ids) == _IDS_PER_LOOK:
                # One row is enough to keep a gap, so the rest of a large one needs no look.
                highest = max(ids)
                seen = (span_holding(gaps, highest) or (highest, highest))[1]
            unseen = [(max(first, seen + 1), last) for first, last in unseen if last > seen]
        return sorted(occupied)

    def _uncommitted_ids(self, spans: Sequence[Span]) -> list[int]:
        self._session.execute("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
        with self._session.transaction():
            rows = self._session.rows(
                f"SELECT id FROM outbox FORCE INDEX (PRIMARY) WHERE {ids_in(spans)}"
                f" ORDER BY id LIMIT {_IDS_PER_LOOK}"
            )
        return [row_id for (row_id,) in rows]


def _merged(gaps: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, last in gaps:
        if merged and first - merged[-1][1] <= _MERGE_DISTANCE:
            merged[-1] = (merged[-1][0], last)
        else:
            merged.append((first, last))
    return merged
