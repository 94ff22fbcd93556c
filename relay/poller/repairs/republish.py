"""Publishes retained events again, beside the relay and without moving its position."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from relay.core.activity import Activity
from relay.core.advice import again
from relay.core.errors import RelayError, Stop
from relay.core.kafka_names import client_name
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.writer import Writer
from relay.mysql.database import Database
from relay.mysql.session import Row, Session
from relay.poller.position import OutboxPosition, Span, clipped, span_holding
from relay.poller.preflight import COMMAND_READ_TIMEOUT, open_outbox
from relay.poller.repairs.relay_state import published_position
from relay.poller.routing import DEFAULT_TEMPLATE, Router
from relay.poller.rows import LARGEST_ID, SPANS_PER_QUERY, RowReader, ids_in
from relay.poller.source import TEMPLATE_SETTING


@dataclass(frozen=True)
class EventRange:
    from_id: int | None
    to_id: int | None
    since: datetime | None
    until: datetime | None
    skip_pruned: bool = False

    def spans(self, position: OutboxPosition, after: int) -> list[Span]:
        """Published ids only: the relay has yet to send the others, and they would arrive twice."""
        first = max(self.from_id or 1, after + 1)
        last = min(self.to_id or position.cursor, position.cursor)
        starts = [first, *(max(gap_last + 1, first) for _, gap_last in position.gaps)]
        ends = [*(min(gap_first - 1, last) for gap_first, _ in position.gaps), last]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start <= end]

    def condition(self) -> str:
        bounds = [(">=", self.since), ("<", self.until)]
        tests = [f"created_at {sign} '{time:%Y-%m-%d %H:%M:%S.%f}'" for sign, time in bounds if time]
        return " AND ".join(tests) or "TRUE"


def republish(
    database: Database,
    cluster: Cluster,
    selection: EventRange,
    template: str | None,
    activity: Activity,
    shutdown: Shutdown,
) -> str | None:
    """Returns a sentence on what `skip_pruned` has passed over, if anything."""
    with open_outbox(database, read_timeout=COMMAND_READ_TIMEOUT) as session:
        position, stored = published_position(session, cluster, activity.name)
        usual = stored.settings.get(TEMPLATE_SETTING, DEFAULT_TEMPLATE)
        router = Router(template or usual)
        reader, condition = RowReader(session), selection.condition()
        transactional_id = f"{client_name(activity.name)}.republish" if stored.exactly_once else None
        done, shortfall = 0, None
        try:
            with Writer(Admin(cluster), transactional_id, shutdown) as writer:
                while not shutdown.requested:
                    # In one snapshot, since the relay goes on pruning.
                    with session.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT"):
                        shortfall = _shortfall(session, selection, position, done) or shortfall
                        if shortfall and not selection.skip_pruned:
                            break
                        if not (spans := reader.fitting(selection.spans(position, done), condition)[0]):
                            return shortfall
                        page = reader.read(spans, condition)
                    events = page.events
                    if router.template != usual:
                        # Copies that are meant for elsewhere must not reach a live topic that a row names.
                        events = events._replace(topics=[b""] * len(page.ids))
                    for run in router.runs(events):
                        writer.write(run)
                    writer.commit()
                    done = spans[-1][1]
                    activity.records += len(page.ids)
                else:
                    raise Stop("Interrupted.")
        except RelayError as error:
            raise Stop(f"{error} To go on, run {again(**_rest(done))}.") from None
        raise Stop(f"{shortfall} To send the rest, run {again(**_rest(done), skip_pruned=True)}.")


def _rest(done: int) -> dict[str, int]:
    return {"from_id": done + 1} if done else {}


def _shortfall(session: Session, selection: EventRange, position: OutboxPosition, after: int) -> str | None:
    """Pruning takes the oldest published rows, so what it took lies below the first one that is left."""
    if not (wanted := selection.spans(position, after)):
        return None
    published = EventRange(None, None, None, None).spans(position, 0)
    oldest_id, created_at = _first_row(session, [*published, (position.cursor + 1, LARGEST_ID)])
    if selection.since and created_at < selection.since.replace(tzinfo=None):
        return None
    absent = clipped(wanted, oldest_id - 1)
    set_aside = session.rows(
        "SELECT DISTINCT outbox_id FROM outbox_set_aside WHERE outbox_id < %s", [oldest_id]
    )
    explained = sum(span_holding(absent, row_id) is not None for (row_id,) in set_aside)
    if sum(last - first + 1 for first, last in absent) == explained:
        return None
    return (
        f"The range starts before the oldest retained event: {session.place} has no row before id "
        f"{oldest_id}, of {created_at:%Y-%m-%dT%H:%M:%SZ}. Any earlier event has been pruned."
    )


def _first_row(session: Session, spans: Sequence[Span]) -> Row:
    for start in range(0, len(spans), SPANS_PER_QUERY):
        some = ids_in(spans[start : start + SPANS_PER_QUERY])
        if row := session.row(f"SELECT id, created_at FROM outbox WHERE {some} ORDER BY id LIMIT 1"):
            return row
    raise Stop(f"The outbox in {session.place} has been emptied.")
