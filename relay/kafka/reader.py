"""Reads one partition's committed records up to a known end."""

import time
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import KafkaError, Message, TopicPartition

from relay.core.errors import Retry
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import translate, translated
from relay.kafka.offsets import Partitions
from relay.kafka.topics import Admin


def offset_range(admin: Admin, topic: str, *, settled: bool) -> range:
    """The offsets of partition 0. `settled` leaves out all from the first open transaction on."""
    partition = Partitions(admin, topic, [0])
    return range(partition.first()[0], partition.end(settled=settled)[0])


def read_committed(admin: Admin, topic: str, offsets: range) -> Iterator[Message]:
    """Every committed record of partition 0 in the range, and perhaps later ones."""
    if not offsets:
        return
    place = f"{admin.cluster}, topic {topic}"
    settings = {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "isolation.level": "read_committed"}
    with translated(place), closing(admin.cluster.consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, 0, offsets.start)])
        deadline = time.monotonic() + REQUEST_TIMEOUT
        while time.monotonic() < deadline:
            if (message := consumer.poll(0.1)) is None:
                continue
            if (error := message.error()) is None:
                yield message
                deadline = time.monotonic() + REQUEST_TIMEOUT
            elif error.code() != KafkaError._PARTITION_EOF:
                raise translate(error, place)
            # Markers and aborted records have offsets but never arrive, so only an EOF shows the end.
            elif (message.offset() or 0) >= offsets.stop:
                return
    raise Retry(f"{place}: reading it timed out.")
