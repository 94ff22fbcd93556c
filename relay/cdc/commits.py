"""Waits out commits in flight: the binlog shows a transaction a moment before a SELECT does."""

import time
from typing import Any

from relay.binlog.position import StreamPosition, committing_gtids, has_gtids
from relay.errors import Stop
from relay.mysql.errors import Refused
from relay.mysql.session import Row, Session

_COMMITTING = (
    "SELECT object_instance_begin, owner_thread_id, owner_event_id FROM performance_schema.metadata_locks"
    " WHERE object_type = 'COMMIT' AND lock_type = 'INTENTION_EXCLUSIVE' AND lock_status = 'GRANTED'"
)
# The query holds a lock on the table that it reads, so an empty answer means that none are recorded.
_LOCKS_ARE_RECORDED = "SELECT 1 FROM performance_schema.metadata_locks LIMIT 1"
_POLL_INTERVAL = 0.001


def sees_commits(session: Session) -> bool:
    try:
        return session.value(_LOCKS_ARE_RECORDED) is not None
    except Refused:
        return False


def await_commits(session: Session, position: dict[str, Any], seconds: float) -> bool:
    """Whether all that the stream has read up to its position is visible by now."""
    if has_gtids(session):
        read = StreamPosition.from_json(position)
        # A transaction that is published in part is named by its GTID, or else by its file.
        is_named = read.gtids is not None and not any("." in key for key in read.partial)
        gtids = ",".join([read.gtids or "", *read.partial]) if is_named else committing_gtids(session)
        return bool(session.value("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, %s) = 0", [gtids, seconds]))
    if not sees_commits(session):
        raise Stop(
            f"{session.place} has no GTIDs, and the relay cannot see commits in flight, so a snapshot could "
            "miss them. Keep the Performance Schema and its metadata lock instrument on, and run "
            "GRANT SELECT ON performance_schema.metadata_locks TO the relay's user."
        )
    deadline = time.monotonic() + seconds
    committing: set[Row] = set(session.rows(_COMMITTING))
    while committing and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)
        committing.intersection_update(session.rows(_COMMITTING))
    return not committing
