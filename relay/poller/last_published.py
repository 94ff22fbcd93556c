"""Finds where the published rows end in an outbox that was restored, or that a lagging replica took over.

New rows there take ids that published ones had. `created_at` suggests which are which, but only as well as
two servers' clocks agree. So a row counts as published only once its event is found in Kafka.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from relay.core.errors import Retry
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.headers import kept_headers
from relay.kafka.offsets import Partitions, choose_partitions
from relay.kafka.range_reader import LARGEST_BATCH, RangeReader
from relay.kafka.topics import Admin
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


def newest_in_kafka(topics: Admin, rows: Sequence[Candidate]) -> int | None:
    # With good clocks it is the first, which takes only a short look.
    return _search(topics, rows[:1]) or _search(topics, rows[1:])


def _search(topics: Admin, rows: Sequence[Candidate]) -> int | None:
    by_topic = defaultdict(list)
    for row in rows:
        by_topic[row.topic].append(row)
    found = [
        _search_topic(Partitions(topics, name, choose_partitions(description)), by_topic[name])
        for name, description in topics.describe_all(by_topic).items()
    ]
    return max(found, default=0) or None


def _search_topic(partitions: Partitions, rows: Sequence[Candidate]) -> int:
    # Where rows share an event id, the record proves only the oldest.
    wanted: dict[bytes | None, int] = {row.event_id: row.id for row in rows}
    starts = partitions.at_time(min(row.created_at for row in rows) - _CLOCK_MARGIN)
    cluster, newest = partitions.admin.cluster, 0
    settings = {"auto.offset.reset": "earliest"}
    with RangeReader(cluster, partitions.topic, partitions.end(settled=True), settings) as reader:
        reader.add(starts)
        while not reader.done and newest != rows[0].id:
            if reader.idle_seconds > REQUEST_TIMEOUT:
                raise Retry(f"{cluster}, topic {partitions.topic}: reading it timed out.")
            for record in reader.read(LARGEST_BATCH, 0.1):
                newest = max(newest, wanted.get(dict(kept_headers(record)).get("id"), 0))
    return newest
