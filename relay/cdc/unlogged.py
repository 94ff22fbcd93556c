"""Notices transactions that the server says it has, although its binlog never held them.

A dump of a server with GTIDs turns the binlog off while it loads, and adds those GTIDs to gtid_purged.
Nothing shows when its last row has loaded, so the relay stops and leaves the snapshot to the operator.
"""

import time
from typing import Any

from relay.binlog.position import End, StreamPosition, check_position, has_reached, server_end, short_gtids
from relay.binlog.protocol.gtid import GtidSet
from relay.cdc.position import CapturePosition
from relay.core import advice
from relay.core.errors import Retry, Stop
from relay.mysql.session import Session

_LOOK_INTERVAL = 2.0


def executed_gtids(session: Session) -> str:
    return str(GtidSet.parse(session.value("SELECT @@global.gtid_executed")))


def require_all_logged(session: Session, position: CapturePosition) -> None:
    """Also checks that the stream can go on from the position, so that no purge explains what is missing."""
    assert position.stream is not None
    unseen = unlogged_gtids(session, position)
    check_position(session, position.stream)
    if not unseen:
        return
    stream = StreamPosition.from_json(position.stream)
    here = stream.gtids or f"{stream.file}:{stream.offset}"
    raise Stop(
        f"{session.place} has the transactions {short_gtids(unseen)}, which were never in its binlog. "
        "A dump of another server does that, so any table may have changed unseen. "
        f"Wait until the dump has loaded, then run {advice.command('resnapshot', all=True)}. If it holds "
        f"no captured table, run {advice.command('position set', here, same_place=True)} instead."
    )


def unlogged_gtids(session: Session, position: CapturePosition) -> GtidSet:
    """Empty also where the position cannot tell yet."""
    # Inside a transaction, setting the position would publish a part of it again.
    if position.accepted_gtids is None or position.stream is None or position.stream.get("partial"):
        return GtidSet()
    [(mode, purged)] = session.rows("SELECT @@gtid_mode, @@global.gtid_purged")
    if (handled := position.stream["gtids"]) is None and mode != "OFF":
        return GtidSet()
    return GtidSet.parse(purged) - GtidSet.parse(f"{position.accepted_gtids},{handled or ''}")


class UnloggedWatch:
    """Ends a capture task that meets such transactions. The next task stops at the committed position."""

    def __init__(self, session: Session, position: CapturePosition) -> None:
        self._session = session
        self._accepted = position.accepted_gtids
        self._had_gtids = bool(position.stream and position.stream["gtids"] is not None)
        self._next_look = time.monotonic() + _LOOK_INTERVAL
        # A binlog may be purged while its last events are on their way, so these get time to arrive.
        self._suspected: tuple[GtidSet, End] | None = None

    def accepted_at(self, stream: dict[str, Any]) -> str | None:
        """What to store beside this position of the stream."""
        had_gtids, self._had_gtids = self._had_gtids, stream["gtids"] is not None
        if had_gtids and not self._had_gtids:
            # The server has turned GTIDs off, so the stream no longer accounts for those that it logged.
            self._accepted = None
        return self._accepted

    def look(self, stored: CapturePosition) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_INTERVAL
        if self._accepted is None:
            self._accepted = executed_gtids(self._session)
        if not (unseen := unlogged_gtids(self._session, stored)):
            self._suspected = None
            return
        suspects, end = self._suspected = self._suspected or (unseen, server_end(self._session))
        if stored.stream and has_reached(stored.stream, end):
            self._suspected = None
            arrived = suspects - unseen
            if suspects - arrived:
                raise Retry(f"{self._session.place} has transactions that were never in its binlog.")
