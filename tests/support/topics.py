"""Looks at Kafka through kafka-python, a client that shares no code with the product's."""

import time
from functools import cached_property

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from tests.support.waiting import TIMEOUT, wait_until

LARGE = 128 << 20


def headers(record):
    return dict(record.headers)


class Topics:
    """`server` is a local Kafka. Records come in each partition's order, one partition after another."""

    def __init__(self, server, **client_options):
        self._options = {"bootstrap_servers": server.bootstrap.split(","), **client_options}

    @cached_property
    def admin(self):
        return KafkaAdminClient(**self._options)

    def close(self):
        if "admin" in vars(self):
            self.admin.close()

    def names(self, containing=""):
        return sorted(topic for topic in self.admin.list_topics() if containing in topic)

    def create(self, topic, partitions=1, config=None, replicas=-1):
        settings = {"num_partitions": partitions, "replication_factor": replicas, "configs": config or {}}
        self.admin.create_topics({topic: settings})
        self.admin.wait_for_topics([topic], timeout_ms=TIMEOUT * 1000)
        return topic

    def delete(self, topic):
        self.admin.delete_topics([topic])
        wait_until(lambda: topic not in self.names(), f"{topic} to go")

    def write(self, topic, records):
        """Each record is a value, or a dict of `value`, `key`, `headers`, `partition`, `timestamp_ms`."""
        producer = KafkaProducer(**self._options, max_request_size=LARGE)
        try:
            fields = (record if isinstance(record, dict) else {"value": record} for record in records)
            for sent in [producer.send(topic, **record) for record in fields]:
                sent.get(TIMEOUT)
        finally:
            producer.close()

    def read(self, topic, *, settle=True, isolation="read_committed", timeout=TIMEOUT):
        """Every committed record; none if the topic is missing.

        A commit returns before its markers are written, so this waits for open transactions to end.
        With `settle=False` it returns what a consumer can see right now.
        """
        if topic not in self.names():
            return []
        with self._consumer(topic, isolation) as consumer:
            partitions = list(consumer.assignment())
            with self._consumer(topic, "read_uncommitted" if settle else isolation) as probe:
                ends = probe.end_offsets(partitions)

            def at_end(_):
                return all(consumer.position(partition) >= ends[partition] for partition in partitions)

            return _poll(consumer, at_end, f"the end of {topic} (is a transaction open?)", timeout)

    def ends(self, containing):
        """The end offset of each partition, in the topics whose names contain this."""
        with self._unassigned_consumer("read_uncommitted") as consumer:
            return consumer.end_offsets(
                [partition for topic in self.names(containing) for partition in _partitions(consumer, topic)]
            )

    def read_between(self, starts, ends, *, timeout=TIMEOUT):
        """The committed records from one result of `ends` to another, and perhaps some later ones."""
        grown = [partition for partition, end in ends.items() if end > starts.get(partition, 0)]
        with self._unassigned_consumer("read_committed") as consumer:
            consumer.assign(grown)
            for partition in grown:
                consumer.seek(partition, starts.get(partition, 0))

            def at_end(_):
                return all(consumer.position(partition) >= ends[partition] for partition in grown)

            return _poll(consumer, at_end, "the topics' ends", timeout)

    def wait_for(self, topic, count, *, timeout=TIMEOUT):
        """Wait for at least `count` committed records, and return those seen by then."""
        wait_until(lambda: topic in self.names(), f"topic {topic}", timeout=timeout, interval=0.1)
        with self._consumer(topic, "read_committed") as consumer:
            return _poll(consumer, lambda seen: len(seen) >= count, f"{count} records in {topic}", timeout)

    def _consumer(self, topic, isolation):
        consumer = self._unassigned_consumer(isolation)
        consumer.assign(_partitions(consumer, topic))
        return consumer

    def _unassigned_consumer(self, isolation):
        return KafkaConsumer(
            **self._options,
            isolation_level=isolation,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            fetch_max_wait_ms=100,
            max_poll_records=100_000,
            receive_message_max_bytes=LARGE,
            metrics_enabled=False,
        )


def _partitions(consumer, topic):
    numbers = wait_until(lambda: consumer.partitions_for_topic(topic), f"partitions of {topic}")
    return [TopicPartition(topic, number) for number in numbers]


def _poll(consumer, done, what, timeout):
    records = []
    deadline = time.monotonic() + timeout
    while not done(records):
        assert time.monotonic() < deadline, f"Waited {timeout} s for {what}; saw {len(records)} records"
        for batch in consumer.poll(timeout_ms=100).values():
            records += batch
    return sorted(records, key=lambda record: (record.partition, record.offset))
