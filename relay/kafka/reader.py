"""The one reader of topics: in batches, from given offsets, and either to given ends or for ever."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from relay.core.errors import Retry, Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster, Properties
from relay.kafka.errors import translate, translated
from relay.kafka.offsets import Offsets, Partitions

LARGEST_BATCH = 5000
FETCH_SIZE = 256 * 1024
_BATCH_BYTES = 4 * 1024 * 1024
_WAIT = 0.1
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


class Reader:
    """Reads with one client, and joins no group. `settings` override the user's client properties.

    An error that it `tolerates` is not raised. It comes back among the records, as a message with an
    `error()`, and finishes its partition if that has an end.
    """

    def __init__(
        self,
        cluster: Cluster,
        settings: Properties,
        tolerates: Callable[[KafkaError], bool] = lambda _error: False,
    ) -> None:
        # By topic, where each partition goes on, after all that `read` has returned.
        self.offsets: dict[str, Offsets] = {}
        # By topic, where each partition last had nothing more to read.
        self.caught_up_at: dict[str, Offsets] = {}
        self._ends: dict[str, Offsets | None] = {}
        self._unfinished: dict[str, set[int]] = {}
        self._cluster = cluster
        self._tolerates = tolerates
        self._heard_at = time.monotonic()
        self._fitting_count = 1
        tuning = {name: cluster.properties.get(name, value) for name, value in _TUNING.items()}
        self._consumer = cluster.consumer({**tuning, **_REQUIRED, **settings})

    @property
    def done(self) -> bool:
        """Whether every partition is read to its end. Never true while a topic is followed."""
        return None not in self._ends.values() and not any(self._unfinished.values())

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._heard_at

    def add(self, topic: str, starts: Offsets, ends: Offsets | None = None) -> None:
        """Begins to read these partitions too. Without `ends`, it follows the topic.

        The first call for a topic decides its ends.
        """
        ends = self._ends.setdefault(topic, ends)
        self.offsets.setdefault(topic, {}).update(starts)
        self.caught_up_at.setdefault(topic, {})
        wanted = [each for each in starts if ends is None or starts[each] < ends.get(each, 0)]
        self._unfinished.setdefault(topic, set()).update(wanted)
        if wanted:
            with translated(self._place(topic)):
                self._consumer.incremental_assign([TopicPartition(topic, n, starts[n]) for n in wanted])

    def read(self, limit: int, timeout: float) -> list[Message]:
        """Returns as soon as anything has arrived, and after `timeout` seconds at the latest.

        Raises RecordsDeleted, Retry or Stop for an error that the cluster reports. An outage is only silence.
        """
        limit = min(limit, self._fitting_count)
        with translated(str(self._cluster)):
            messages = self._consumer.consume(limit, 0)
            if not messages and (first := self._consumer.poll(timeout)) is not None:
                messages = [first]
            if messages and (any(map(Message.error, messages)) or not self._advance(messages)):
                messages = [message for message in messages if self._accept(message)]
        if messages:
            self._heard_at = time.monotonic()
            # The client refills its queue while it is emptied, so the queue's size does not bound a batch.
            fitting = _BATCH_BYTES * len(messages) // (sum(map(len, messages)) + 1)
            self._fitting_count = max(min(fitting, 8 * self._fitting_count, LARGEST_BATCH), 1)
        return messages

    def records(self, until: Callable[[], bool] | None = None) -> Iterator[Message]:
        """Reads to the ends, or until the condition holds. Raises Retry if the cluster stays silent."""
        deadline = time.monotonic() + REQUEST_TIMEOUT
        while not (until() if until else self.done):
            if time.monotonic() > deadline:
                topic = min(name for name, partitions in self._unfinished.items() if partitions)
                raise Retry(f"{self._place(topic)}: reading it timed out.")
            if messages := self.read(LARGEST_BATCH, _WAIT):
                yield from messages
                deadline = time.monotonic() + REQUEST_TIMEOUT

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _advance(self, messages: list[Message]) -> bool:
        """The common case, with no Python code for each record. False for several topics, or at an end."""
        if len(self._ends) > 1:
            return False
        [(topic, ends)] = self._ends.items()
        last = dict(zip(map(partition_of, messages), messages, strict=True))
        after = {partition: _offset(message) + 1 for partition, message in last.items()}
        if not after.keys() <= self._unfinished[topic]:
            return False
        if ends is not None and any(after[each] >= ends[each] for each in after):
            return False
        self.offsets[topic] |= after
        return True

    def _accept(self, message: Message) -> bool:
        """Notes how far the message takes its partition, and tells whether the caller gets it."""
        topic, partition, error = message.topic() or "", partition_of(message), message.error()
        is_unfinished, ends = partition in self._unfinished.get(topic, ()), self._ends.get(topic)
        if error and error.code() != KafkaError._PARTITION_EOF:
            if not self._tolerates(error):
                raise self._failure(error, topic, partition)
            if is_unfinished and ends is not None:
                self._finish(topic, partition)
            return True
        if not is_unfinished:
            return False
        # Markers, aborted records and compacted holes never arrive. Only an EOF or a later record shows them.
        offset = _offset(message)
        after = offset if error else offset + 1
        if error:
            self.caught_up_at[topic][partition] = offset
        if ends is None or after < ends[partition]:
            self.offsets[topic][partition] = after
            return not error
        self.offsets[topic][partition] = ends[partition]
        self._finish(topic, partition)
        return not error and offset < ends[partition]

    def _finish(self, topic: str, partition: int) -> None:
        self._unfinished[topic].remove(partition)
        self._consumer.pause([TopicPartition(topic, partition)])

    def _failure(self, error: KafkaError, topic: str, partition: int) -> Exception:
        if error.code() != KafkaError._AUTO_OFFSET_RESET:
            return translate(error, self._place(topic))
        offset = self.offsets[topic].get(partition)
        return RecordsDeleted(f"{self._place(topic)}: partition {partition} no longer holds offset {offset}.")

    def _place(self, topic: str) -> str:
        return f"{self._cluster}, topic {topic}" if topic else str(self._cluster)


def offset_range(admin: Admin, topic: str, *, settled: bool) -> range:
    """The offsets of partition 0. `settled` leaves out all from the first open transaction on."""
    partition = Partitions(admin, topic, [0])
    return range(partition.first()[0], partition.end(settled=settled)[0])


def read_committed(admin: Admin, topic: str, offsets: range) -> Iterator[Message]:
    """For a compacted topic: every committed record of partition 0 in the range, and perhaps later ones.

    It reads on until nothing more is there. Stopping at the range's end could cut a transaction in two,
    or miss a key whose record in the range has just been compacted away in favour of a later one.
    """
    if not offsets:
        return
    with Reader(admin.cluster, {"fetch.wait.max.ms": 10, "isolation.level": "read_committed"}) as reader:
        reader.add(topic, {0: offsets.start})
        try:
            yield from reader.records(until=lambda: reader.caught_up_at[topic].get(0, -1) >= offsets.stop)
        except RecordsDeleted as deleted:
            # The partition's start has moved since the range was looked up.
            raise Retry(str(deleted)) from None


# A fetched record always has these, although the client's types allow None.
partition_of: Callable[[Message], int] = Message.partition  # type: ignore[assignment]
_offset: Callable[[Message], int] = Message.offset  # type: ignore[assignment]
