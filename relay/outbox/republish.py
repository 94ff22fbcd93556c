"""Publishes retained events again, beside the relay and without moving its position."""

from dataclasses import dataclass
from datetime import datetime

from relay.errors import RelayError, Stop
from relay.kafka.cluster import Cluster
from relay.kafka.names import client_name
from relay.kafka.topics import Topics
from relay.kafka.writer import Writer
from relay.monitor.activity import Activity
from relay.mysql.database import Database
from relay.outbox.position import OutboxPosition, Span
from relay.outbox.preflight import COMMAND_READ_TIMEOUT, open_outbox
from relay.outbox.published import published_position
from relay.outbox.routing import DEFAULT_TEMPLATE, Router
from relay.outbox.rows import RowReader
from relay.outbox.source import TEMPLATE_SETTING
from relay.shutdown import Shutdown


@dataclass(frozen=True)
class Selection:
    from_id: int | None
    to_id: int | None
    since: datetime | None
    until: datetime | None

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
    selection: Selection,
    template: str | None,
    activity: Activity,
    shutdown: Shutdown,
) -> None:
    with open_outbox(database, read_timeout=COMMAND_READ_TIMEOUT) as session:
        position, stored = published_position(session, cluster, activity.name)
        usual = stored.settings.get(TEMPLATE_SETTING, DEFAULT_TEMPLATE)
        router = Router(template or usual)
        reader, condition = RowReader(session), selection.condition()
        transactional_id = f"{client_name(activity.name)}.republish" if stored.exactly_once else None
        done = 0
        try:
            with Writer(Topics(cluster), transactional_id, shutdown) as writer:
                while spans := reader.fitting(selection.spans(position, done), condition)[0]:
                    if shutdown.requested:
                        raise Stop("Interrupted.")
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
        except RelayError as error:
            raise Stop(
                f"{error} To go on, run this again with --from-id {max(done + 1, selection.from_id or 1)}."
            ) from None
