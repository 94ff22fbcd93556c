"""Gives a relay a new position after its outbox was restored or its position was lost."""

from dataclasses import replace
from datetime import datetime

from relay.errors import Stop
from relay.kafka.cluster import Cluster
from relay.kafka.rewrite import rewrite_position
from relay.kafka.source import Position
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.outbox.owner import read_owner
from relay.outbox.position import OutboxPosition, clipped, span_holding
from relay.outbox.preflight import COMMAND_READ_TIMEOUT, open_outbox
from relay.outbox.published import require_stopped
from relay.outbox.source import KIND

_AFTER_ALL = 2**64


def resume(
    database: Database, cluster: Cluster, name: str, from_id: int | None, since: datetime | None
) -> OutboxPosition:
    """Without an id or a time, it goes on with exactly the rows that the old position has not published."""
    with open_outbox(database, read_timeout=COMMAND_READ_TIMEOUT) as session:
        owner = read_owner(session, name)
        # A live relay has neither lost its place nor may be robbed of it.
        for relay in {name, owner.name}:
            require_stopped(cluster, relay)

        def ours(stored: Position | None) -> Position:
            if stored is None or OutboxPosition.decode(stored).token != owner.token:
                raise Stop(
                    f"{name} has no position in this outbox, so it cannot tell what is published. "
                    "Choose the first row to publish with --from-id or --since."
                )
            return stored

        handed_over = None
        if owner.has_published and owner.name != name and from_id is None and since is None:
            # Only the owner's position is current. Writing it again fences a relay that was paused.
            handed_over = rewrite_position(cluster, owner.name, KIND, ours)

        def choose(stored: Position | None) -> Position:
            # The application goes on writing, and a row that came between two looks would count as published.
            with session.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT"):
                if from_id is not None:
                    return _before(session, owner.token, from_id).encode()
                if since is not None:
                    first = session.value("SELECT MIN(id) FROM outbox WHERE created_at >= %s", [since])
                    return _before(session, owner.token, first or _AFTER_ALL).encode()
                # Another outbox's position under this name is not ours to overwrite.
                own = ours(stored or handed_over)
                return _after_restore(session, OutboxPosition.decode(handed_over or own)).encode()

        position = rewrite_position(cluster, name, KIND, choose)
        session.execute("UPDATE outbox_owner SET name = %s, has_published = 1", [name])
        return OutboxPosition.decode(position)


def _after_restore(session: Session, old: OutboxPosition) -> OutboxPosition:
    if session.value("SELECT event_id FROM outbox WHERE id = %s", [old.cursor]) == old.event_id:
        return old
    _require_later_clock(session, old)
    # A row that is younger than the last read cannot be the one that was published under its id.
    first_new = session.value(
        "SELECT MIN(id) FROM outbox WHERE id <= %s AND created_at > %s", [old.cursor, old.read_at]
    )
    new = _before(session, old.token, first_new or old.cursor)
    # The cursor's row counts as published, so it cannot lie in a gap.
    while gap := span_holding(old.gaps, new.cursor):
        new = _before(session, old.token, gap[0])
    return replace(new, gaps=clipped(old.gaps, new.cursor))


def _require_later_clock(session: Session, old: OutboxPosition) -> None:
    # Whatever row has the cursor's id now is new. If the clock dates it earlier, it may misdate others.
    if session.value(
        "SELECT IFNULL((SELECT created_at FROM outbox WHERE id = %s), UTC_TIMESTAMP(6)) <= %s",
        [old.cursor, old.read_at],
    ):
        raise Stop(
            f"By the clock of {session.place}, new rows are older than the last published one "
            f"({old.read_at} UTC), so they cannot be told apart. Either that clock is behind, or two "
            "servers took writes at once. Choose the first row to publish with --from-id."
        )


def _before(session: Session, token: str, first_id: int) -> OutboxPosition:
    row = session.row(
        "SELECT id, event_id, CAST(UTC_TIMESTAMP(6) AS CHAR) FROM outbox"
        " WHERE id < %s ORDER BY id DESC LIMIT 1",
        [first_id],
    )
    return OutboxPosition(token, *row or ())
