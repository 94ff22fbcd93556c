"""Finds where the published rows end in an outbox that was restored, or that a lagging replica took over.

New rows there take ids that published ones had. `created_at` suggests which are which, but only as well as
two servers' clocks agree. So a row counts as published only once its event is found in Kafka.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from relay.kafka.admin import Admin
from relay.kafka.headers import kept_headers
from relay.kafka.offsets import Partitions, choose_partitions
from relay.kafka.reader import Reader
from relay.mysql.session import Session
from relay.poller.position import OutboxPosition
from relay.poller.routing import Router

_MOST_CANDIDATES = 10_000
# The relay's clock dates a record. If it lags by more, events are repeated but not lost.
_CLOCK_MARGIN = timedelta(minutes=10)


class Candidate(NamedTuple):
    id: int
    event_id: bytes
    topic: str
    created_at: datetime


def candidates(session: Session, old: OutboxPosition, router: Router) -> list[Candidate]:
    """The last rows from before the restore if the clocks are right, newest first."""
    rows = session.rows(
        "SELECT id, event_id, aggregate_type, IFNULL(topic, ''), created_at FROM outbox"
        " WHERE id < %s AND created_at <= %s ORDER BY id DESC LIMIT %s",
        [old.cursor, old.read_at, _MOST_CANDIDATES],
    )
    return [
        Candidate(
            row_id, event_id.encode(), router.topic(kind.encode(), topic.encode()), time.replace(tzinfo=UTC)
        )
        for row_id, event_id, kind, topic, time in rows
    ]


def newest_in_kafka(admin: Admin, rows: Sequence[Candidate]) -> int | None:
    # With good clocks it is the first, which takes only a short look.
    return _search(admin, rows[:1]) or _search(admin, rows[1:])


def _search(admin: Admin, rows: Sequence[Candidate]) -> int | None:
    by_topic = defaultdict(list)
    for row in rows:
        by_topic[row.topic].append(row)
    found = [
        _search_topic(Partitions(admin, name, choose_partitions(description)), by_topic[name])
        for name, description in admin.describe_all(by_topic).items()
    ]
    return max(found, default=0) or None


def _search_topic(partitions: Partitions, rows: Sequence[Candidate]) -> int:
    # Where rows share an event id, the record proves only the oldest.
    wanted: dict[bytes | None, int] = {row.event_id: row.id for row in rows}
    starts = partitions.at_time(min(row.created_at for row in rows) - _CLOCK_MARGIN)
    newest = 0
    with Reader(partitions.admin.cluster, {"auto.offset.reset": "earliest"}) as reader:
        reader.add(partitions.topic, starts, partitions.end(settled=True))
        for record in reader.records():
            newest = max(newest, wanted.get(dict(kept_headers(record)).get("id"), 0))
            if newest == rows[0].id:
                break
    return newest
