"""Retires gaps by proof, never by age.

An INSERT takes its id before it writes its row, and may wait in between for as long as it likes.
Once every statement that took an id has ended, each id either has a row, committed or not, or never will.
"""

from collections.abc import Sequence

from relay.mysql.metadata_locks import Lock, LocksHidden, RecordingOff, granted_locks
from relay.mysql.session import Session, quote
from relay.poller.position import Span, span_holding
from relay.poller.preflight import require_primary
from relay.poller.rows import SPANS_PER_QUERY, ids_in

_QUIET_ATTEMPTS = 3
# Looking at a few published rows between two gaps is cheaper than one more range.
_MERGE_DISTANCE = 32
_IDS_PER_LOOK = 20_000
_ON_THE_OUTBOX = "object_type = 'TABLE' AND object_schema = DATABASE() AND object_name = 'outbox'"
_READ_LOCKS = {"SHARED", "SHARED_HIGH_PRIO", "SHARED_READ", "SHARED_READ_ONLY"}


class OutboxProbe:
    """What a proof asks the server. Every method blocks, and raises the session's errors."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # Without FROM, MySQL lists the outbox of every database that the user may see.
        self._open_tables = f"SHOW OPEN TABLES FROM {quote(session.value('SELECT DATABASE()'))} LIKE 'outbox'"

    def require_primary(self) -> None:
        require_primary(self._session)

    def statements(self) -> int | None:
        """How many statements use the table now. MySQL counts them without the Performance Schema."""
        counts = [in_use for _, _, in_use, _ in self._session.rows(self._open_tables)]
        return counts[0] if len(counts) == 1 else None

    def locks(self) -> tuple[Sequence[Lock], int | None]:
        """The table's locks, with one of our own, and `statements` just after. May raise `LocksHidden`."""
        with self._session.transaction():
            # If the list lacks this lock of ours, it spells the table's name in another way.
            self._session.execute("SELECT 1 FROM outbox LIMIT 0")
            return granted_locks(self._session, _ON_THE_OUTBOX), self.statements()

    def occupied_ids(self, spans: Sequence[Span], limit: int) -> list[int]:
        """The lowest ids in the spans that have a row, committed or not."""
        self._session.execute("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
        with self._session.transaction():
            rows = self._session.rows(
                f"SELECT id FROM outbox FORCE INDEX (PRIMARY) WHERE {ids_in(spans)}"
                f" ORDER BY id LIMIT {limit:d}"
            )
        return [row_id for (row_id,) in rows]


class GapProver:
    def __init__(self, probe: OutboxProbe) -> None:
        self._probe = probe
        # Every statement that took an id up to this one has ended.
        self._settled = 0
        # Who held the table at some moment, and the highest id that had been handed out by then.
        self._holders: set[Lock] = set()
        self._held_up_to = 0
        # Why the last proof could not list the locks, and the fix.
        self._why_locks_are_hidden: str | None = None
        # Recording was off, and the table has not been idle since.
        self._missed_locks = False

    @property
    def cannot_see_locks(self) -> bool:
        """If so, waiting may never close a gap."""
        return self._why_locks_are_hidden is not None

    @property
    def obstacle(self) -> str:
        if self._why_locks_are_hidden is None:
            return "A transaction that wrote to the outbox is still open. End it."
        return (
            f"The outbox is never idle, and the relay cannot see who holds it. {self._why_locks_are_hidden}"
        )

    def open_gaps(self, gaps: Sequence[Span], newest_id: int) -> list[Span]:
        """The gaps that may still be filled. `newest_id` must have been seen before this call."""
        if gaps[-1][1] > self._settled:
            self._settle(newest_id)
        settled = [gap for gap in gaps if gap[1] <= self._settled]
        return self._occupied(settled) + list(gaps[len(settled) :])

    def _settle(self, newest_id: int) -> None:
        settled = self._settled
        if any(self._probe.statements() == 0 for _ in range(_QUIET_ATTEMPTS)):
            settled, self._why_locks_are_hidden, self._missed_locks = newest_id, None, False
        elif (holders := self._writers()) is not None:
            self._holders &= holders
            if not self._holders:
                settled = max(settled, self._held_up_to if holders else newest_id)
                self._holders, self._held_up_to = holders, newest_id
        # On a server that has become a replica, ids are handed out elsewhere and silence proves nothing.
        self._probe.require_primary()
        self._settled = settled

    def _writers(self) -> set[Lock] | None:
        """None where the Performance Schema cannot be trusted to list them all."""
        try:
            locks, statements = self._probe.locks()
        except LocksHidden as hidden:
            self._why_locks_are_hidden = str(hidden)
            self._missed_locks |= isinstance(hidden, RecordingOff)
            return None
        if self._missed_locks:
            self._why_locks_are_hidden = (
                "Its locks were not recorded for a while. "
                "Start the relay again once the transactions from that time have ended."
            )
            return None
        self._why_locks_are_hidden = None
        # Each statement has a lock. Either one has just begun, or its lock was never recorded.
        if statements is None or statements > len(locks) - 1:
            return None
        return {lock for lock in locks if lock.type not in _READ_LOCKS}

    def _occupied(self, gaps: list[Span]) -> list[Span]:
        occupied: set[Span] = set()
        unseen = _merged(gaps)
        while unseen:
            spans = unseen[:SPANS_PER_QUERY]
            ids = self._probe.occupied_ids(spans, _IDS_PER_LOOK)
            occupied.update(filter(None, (span_holding(gaps, row_id) for row_id in ids)))
            seen = spans[-1][1]
            if len(ids) == _IDS_PER_LOOK:
                # One row is enough to keep a gap, so the rest of a large one needs no look.
                highest = max(ids)
                seen = (span_holding(gaps, highest) or (highest, highest))[1]
            unseen = [(max(first, seen + 1), last) for first, last in unseen if last > seen]
        return sorted(occupied)


def _merged(gaps: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, last in gaps:
        if merged and first - merged[-1][1] <= _MERGE_DISTANCE:
            merged[-1] = (merged[-1][0], last)
        else:
            merged.append((first, last))
    return merged
