"""Reads the committed records of a topic's partitions in batches, from given offsets to given ends."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from relay.core.errors import Stop
from relay.kafka.cluster import Cluster, Properties
from relay.kafka.errors import translate, translated
from relay.kafka.offsets import Offsets

LARGEST_BATCH = 5000
FETCH_SIZE = 256 * 1024
_BATCH_BYTES = 4 * 1024 * 1024
# The user's own properties override these.
_TUNING: Properties = {
    "fetch.wait.max.ms": 100,
    # The client unpacks a whole answer at once, into many times its size.
    # The broker sends a larger record all the same.
    "fetch.max.bytes": FETCH_SIZE,
    "queued.min.messages": 4 * LARGEST_BATCH,
    "queued.max.messages.kbytes": 8192,
    "fetch.queue.backoff.ms": 2,
}
_REQUIRED: Properties = {"enable.partition.eof": True}


class RecordsDeleted(Stop):
    """The next offset to read is no longer in the partition."""


class RangeReader:
    """Without `ends` it follows the topic."""

    def __init__(self, cluster: Cluster, topic: str, ends: Offsets | None, settings: Properties) -> None:
        self.topic = topic
        # Where each partition goes on, after all that `read` has returned.
        self.offsets: Offsets = {}
        self._ends = ends
        self._unfinished: set[int] = set()
        self._place = f"{cluster}, topic {topic}"
        self._heard_at = time.monotonic()
        self._fitting_count = 1
        self._consumer = cluster.consumer({**_TUNING, **cluster.properties, **_REQUIRED, **settings})

    @property
    def done(self) -> bool:
        return self._ends is not None and not self._unfinished

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._heard_at

    def add(self, starts: Offsets) -> None:
        self.offsets |= starts
        if wanted := self._begin(starts):
            with translated(self._place):
                self._consumer.incremental_assign(wanted)

    def has_reached(self, ends: Offsets) -> bool:
        return all(offset >= ends.get(partition, 0) for partition, offset in self.offsets.items())

    def acknowledge(self, *, last: bool = False) -> None:
        """Only a group's member has anyone to tell."""

    def read(self, limit: int, timeout: float) -> list[Message]:
        """What has arrived, as soon as anything has."""
        limit = min(limit, self._fitting_count)
        with translated(self._place):
            messages = self._consumer.consume(limit, 0)
            if not messages and (first := self._consumer.poll(timeout)) is not None:
                messages = [first]
            if any(map(Message.error, messages)) or not self._advance(messages):
                messages = [message for message in messages if self._accept(message)]
        if messages:
            self._heard_at = time.monotonic()
            # The client refills its queue while it is emptied, so the queue's size does not bound a batch.
            fitting = _BATCH_BYTES * len(messages) // (sum(map(len, messages)) + 1)
            self._fitting_count = max(min(fitting, 8 * self._fitting_count, LARGEST_BATCH), 1)
        return messages

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _advance(self, messages: list[Message]) -> bool:
        """The common case, with no Python code for each record. False if the batch touches an end."""
        last = dict(zip(map(partition_of, messages), messages, strict=True))
        after = {partition: _offset(message) + 1 for partition, message in last.items()}
        if not after.keys() <= self._unfinished:
            return False
        if self._ends is not None and any(after[each] >= self._ends[each] for each in after):
            return False
        self.offsets |= after
        return True

    def _accept(self, message: Message) -> bool:
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise self._failure(error, message)
        partition, offset = partition_of(message), _offset(message)
        if partition not in self._unfinished:
            return False
        # Markers, aborted records and compacted holes never arrive. Only an EOF or a later record shows them.
        after = offset if error else offset + 1
        if self._ends is None or after < self._ends[partition]:
            self.offsets[partition] = after
            return not error
        self.offsets[partition] = self._ends[partition]
        self._unfinished.remove(partition)
        self._consumer.pause([TopicPartition(self.topic, partition)])
        return not error and offset < self._ends[partition]

    def _failure(self, error: KafkaError, message: Message) -> Exception:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            partition = partition_of(message)
            return RecordsDeleted(
                f"{self._place}: partition {partition} no longer holds offset {self.offsets.get(partition)}."
            )
        return translate(error, self._place)

    def _begin(self, starts: Offsets) -> list[TopicPartition]:
        wanted = [each for each in starts if self._ends is None or starts[each] < self._ends.get(each, 0)]
        self._unfinished.update(wanted)
        return [TopicPartition(self.topic, each, starts[each]) for each in wanted]


# A fetched record always has these, although the client's types allow None.
partition_of: Callable[[Message], int] = Message.partition  # type: ignore[assignment]
_offset: Callable[[Message], int] = Message.offset  # type: ignore[assignment]
