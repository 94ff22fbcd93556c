"""Gives a relay a new position after its outbox was restored or its position was lost."""

from dataclasses import replace
from datetime import datetime

from relay.core.advice import command
from relay.core.errors import Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.poller.owner import choose_a_start, read_owner, resume_with_all
from relay.poller.position import OutboxPosition, clipped, span_holding
from relay.poller.preflight import COMMAND_READ_TIMEOUT, open_outbox
from relay.poller.repairs.last_published import candidates, newest_in_kafka
from relay.poller.repairs.relay_state import require_stopped
from relay.poller.routing import DEFAULT_TEMPLATE, Router
from relay.poller.rows import LARGEST_ID
from relay.poller.source import KIND, TEMPLATE_SETTING
from relay.publish.rewrite import rewrite_position, stored_position
from relay.publish.source import Position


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
                    f"{choose_a_start(session)}"
                )
            return stored

        last = stored_position(cluster, owner.name, KIND)
        router = Router((last.settings if last else {}).get(TEMPLATE_SETTING, DEFAULT_TEMPLATE))
        handed_over = None
        if owner.has_published and owner.name != name and from_id is None and since is None:
            # Only the owner's position is current. Writing it again fences a relay that was paused.
            handed_over = rewrite_position(cluster, owner.name, KIND, ours)

        def choose(stored: Position | None) -> Position:
            if from_id is not None:
                return _before(session, owner.token, from_id).encode()
            if since is not None:
                return _before_time(session, owner.token, since).encode()
            # Another outbox's position under this name is not ours to overwrite.
            own = ours(stored or handed_over)
            return _after_restore(
                session, cluster, router, OutboxPosition.decode(handed_over or own)
            ).encode()

        position = rewrite_position(cluster, name, KIND, choose)
        session.execute("UPDATE outbox_owner SET name = %s, has_published = 1", [name])
        return OutboxPosition.decode(position)


def _after_restore(session: Session, cluster: Cluster, router: Router, old: OutboxPosition) -> OutboxPosition:
    if session.value("SELECT event_id FROM outbox WHERE id = %s", [old.cursor]) == old.event_id:
        return old
    new = _before(session, old.token, _last_published(session, cluster, router, old) + 1)
    # The cursor's row counts as published, so it cannot lie in a gap.
    while gap := span_holding(old.gaps, new.cursor):
        new = _before(session, old.token, gap[0])
    return replace(new, gaps=clipped(old.gaps, new.cursor))


def _last_published(session: Session, cluster: Cluster, router: Router, old: OutboxPosition) -> int:
    if not (rows := candidates(session, old, router)):
        return 0
    try:
        with Admin(cluster) as topics:
            if found := newest_in_kafka(topics, rows):
                return found
        cause = f"{cluster} has none of them, so a clock is behind or Kafka has deleted them."
    except Stop as refusal:
        cause = f"Looking for them in Kafka needs Read on their topics. {refusal}"
    by_the_clock = min([rows[0].id + 1, *(first for first, _ in old.gaps)])
    raise Stop(
        f"By the clock of {session.place}, the rows up to id {rows[0].id} were published, but that cannot be "
        f"confirmed. {cause} To publish all retained events, run {resume_with_all(session)}. "
        f"If you know that the servers' clocks agreed, run {command('resume', from_id=by_the_clock)}."
    )


def _before_time(session: Session, token: str, since: datetime) -> OutboxPosition:
    # The application goes on writing, and a row that came between two looks would count as published.
    with session.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT"):
        first = session.value("SELECT MIN(id) FROM outbox WHERE created_at >= %s", [since])
        return _before(session, token, first or LARGEST_ID)


def _before(session: Session, token: str, first_id: int) -> OutboxPosition:
    row = session.row(
        "SELECT id, event_id, CAST(UTC_TIMESTAMP(6) AS CHAR) FROM outbox"
        " WHERE id < %s ORDER BY id DESC LIMIT 1",
        [first_id],
    )
    return OutboxPosition(token, *row or ())
