"""A look at a topic's newest records, without a group."""

import time
from typing import Any

from confluent_kafka import Message

from relay.core.errors import Retry
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.offsets import partitions_of
from relay.kafka.range_reader import RangeReader
from relay.kafka.topics import Admin
from relay.tools.record_json import as_json

_MOST_BYTES = 16 * 1024 * 1024


def latest_records(
    admin: Admin, topic: str, count: int, partition: int | None = None
) -> list[dict[str, Any]]:
    """At most `count` committed records, newest first, in the form of `relay consume --json`."""
    partitions = partitions_of(admin, topic, partition)
    first, ends = partitions.first(), partitions.end(settled=True)
    newest: list[Message] = []
    deadline = time.monotonic() + REQUEST_TIMEOUT
    with RangeReader(admin.cluster, topic, ends, {"auto.offset.reset": "earliest"}) as reader:
        # Each record may be followed by its transaction's marker, which takes an offset too.
        reader.add({each: max(first[each], ends[each] - 2 * count) for each in ends})
        while not reader.done:
            if time.monotonic() > deadline:
                raise Retry(f"{admin.cluster}, topic {topic}: reading it timed out.")
            newest += reader.read(count, 0.1)
            newest.sort(key=lambda message: (message.timestamp()[1], message.offset()), reverse=True)
            del newest[count:]
            while len(newest) > 1 and sum(map(len, newest)) > _MOST_BYTES:
                newest.pop()
    return as_json(newest)
