"""The delay of Kafka's transactions alone: the relay's client and settings, with no relay and no MySQL."""

import time
from collections.abc import Sequence
from functools import cache

from confluent_kafka import Producer

from relay.kafka.cluster import Cluster
from relay.publish.pause import PAUSE_AFTER_COMMIT

_VALUE = bytes(200)


@cache
def _producer(brokers: str, name: str) -> Producer:
    producer = Cluster(brokers).producer({"transactional.id": name})
    producer.init_transactions(60)
    return producer


def write(brokers: str, data: str, positions: str, numbers: Sequence[int], pause: float) -> list[float]:
    """Each transaction takes the records that are due, and a position. Returns when each record was due."""
    producer = _producer(brokers, data)
    start = time.monotonic()
    due = [start + index * pause for index in range(len(numbers))]
    sent = 0
    while sent < len(numbers):
        time.sleep(max(PAUSE_AFTER_COMMIT, due[sent] - time.monotonic()))
        producer.begin_transaction()
        while sent < len(numbers) and due[sent] <= time.monotonic():
            producer.produce(data, _VALUE, b"%d" % numbers[sent])
            sent += 1
        producer.produce(positions, _VALUE)
        producer.commit_transaction(60)
    return due
