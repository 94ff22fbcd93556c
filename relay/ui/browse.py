"""A look at a topic's newest records, without a group."""

from typing import Any

from confluent_kafka import Message

from relay.kafka.admin import Admin
from relay.kafka.offsets import partitions_of
from relay.kafka.reader import Reader
from relay.tools.record_json import as_json

_MOST_BYTES = 16 * 1024 * 1024


def latest_records(
    admin: Admin, topic: str, count: int, partition: int | None = None
) -> list[dict[str, Any]]:
    """At most `count` committed records, newest first, in the form of `relay consume --json`."""
    partitions = partitions_of(admin, topic, partition)
    first, ends = partitions.first(), partitions.end(settled=True)
    newest: list[Message] = []
    with Reader(admin.cluster, {"auto.offset.reset": "earliest"}) as reader:
        # Each record may be followed by its transaction's marker, which takes an offset too.
        reader.add(topic, {each: max(first[each], ends[each] - 2 * count) for each in ends}, ends)
        for record in reader.records():
            newest.append(record)
            newest.sort(key=lambda message: (message.timestamp()[1], message.offset()), reverse=True)
            del newest[count:]
            while len(newest) > 1 and sum(map(len, newest)) > _MOST_BYTES:
                newest.pop()
    return as_json(newest)
