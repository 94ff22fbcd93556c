"""Waits out commits in flight: the binlog shows a transaction a moment before a SELECT does."""

import time
from typing import Any

from relay.binlog.position import StreamPosition, committing_gtids, has_gtids
from relay.core.errors import Stop
from relay.mysql.metadata_locks import LocksHidden, granted_locks, require_complete_list
from relay.mysql.session import Session

_COMMITTING = "object_type = 'COMMIT' AND lock_type = 'INTENTION_EXCLUSIVE'"
_POLL_INTERVAL = 0.001


def why_commits_are_hidden(session: Session) -> LocksHidden | None:
    """None if `await_commits` works on this server."""
    try:
        if not has_gtids(session):
            require_complete_list(session)
    except LocksHidden as hidden:
        return hidden
    return None


def in_flight_query(with_gtids: bool) -> str:
    """Finds no row only if all that the binlog had before it is visible. It needs `await_commits` to work."""
    if with_gtids:
        return "SELECT 1 FROM DUAL WHERE @@global.gtid_owned <> ''"
    return f"SELECT 1 FROM performance_schema.metadata_locks WHERE lock_status = 'GRANTED' AND {_COMMITTING}"


def await_commits(session: Session, position: dict[str, Any], seconds: float) -> bool:
    """Whether all that the stream has read up to its position is visible by now."""
    if has_gtids(session):
        read = StreamPosition.from_json(position)
        # A transaction that is published in part is named by its GTID, or else by its file.
        is_named = read.gtids is not None and not any("." in key for key in read.partial)
        gtids = ",".join([read.gtids or "", *read.partial]) if is_named else committing_gtids(session)
        return bool(session.value("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, %s) = 0", [gtids, seconds]))
    deadline = time.monotonic() + seconds
    try:
        committing = set(granted_locks(session, _COMMITTING))
        while committing and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)
            committing.intersection_update(granted_locks(session, _COMMITTING))
    except LocksHidden as hidden:
        raise Stop(
            f"{session.place} has no GTIDs, and the relay cannot see commits in flight, so a snapshot could "
            f"miss them. {hidden}"
        ) from None
    return not committing
