"""Reads the member's partitions from the database's offsets, and cuts them into batches."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import filterfalse, groupby
from typing import Any, cast

from confluent_kafka import KafkaError, Message, TopicPartition

from relay.kafka.cluster import Cluster, Properties
from relay.kafka.errors import translate, translated
from relay.sink.applier import Partition
from relay.sink.errors import Outdated
from relay.sink.settings import SinkSettings

BATCH_BYTES = 8 * 1024 * 1024
# The size in bytes is checked after each such step.
STEP = 2000
LONGEST_WAIT = 0.1
_PROPERTIES = {
    # Transaction markers have offsets but never arrive. Only an EOF shows that they were passed.
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "fetch.wait.max.ms": 200,
    # This counts compressed bytes, which can grow twentyfold.
    "fetch.max.bytes": 1024 * 1024,
}


@dataclass
class FetchedBatch:
    runs: dict[Partition, list[Message]] = field(default_factory=dict)
    # For each partition that moved, the offset before the batch and the offset after it.
    starts: dict[Partition, int] = field(default_factory=dict)
    ends: dict[Partition, int] = field(default_factory=dict)
    records: int = 0
    size: int = 0
    opened_at: float = 0.0
    # Whether a source transaction goes on in the next batch, so that the two must commit together.
    continues: bool = False
    # By relay, the number of its last batch that is applied once this one is.
    last_batches: dict[str, int] = field(default_factory=dict)

    @property
    def written_at(self) -> float | None:
        """When its oldest record was written, in seconds since 1970."""
        return min((run[0].timestamp()[1] / 1000 for run in self.runs.values()), default=None)


class Fetcher:
    def __init__(self, cluster: Cluster, settings: SinkSettings, tuning: Properties | None = None) -> None:
        self._place = str(cluster)
        self._settings = settings
        self._consumer = cluster.consumer({**_PROPERTIES, **(tuning or {})})
        self._positions: dict[Partition, int] = {}
        self._batch = FetchedBatch()

    @property
    def late_topics(self) -> set[str]:
        """The topics that were left behind, and are catching up apart from the others."""
        return set()

    @property
    def unfinished(self) -> set[Partition]:
        """The partitions that wait for their relay to publish the rest of a source transaction."""
        return set()

    def start_at(self, offsets: Mapping[Partition, int], batches: Mapping[str, int]) -> None:
        """Drops all that was read before. `batches` has the last that was applied of each relay."""
        self._positions = dict(offsets)
        self._batch = FetchedBatch()
        with translated(self._place):
            self._consumer.assign([TopicPartition(*each, offset) for each, offset in offsets.items()])

    def read(self) -> FetchedBatch | None:
        """The next batch, or None if none has closed after a short wait."""
        batch, settings = self._batch, self._settings
        with translated(self._place):
            while batch.records < settings.batch_size and batch.size < BATCH_BYTES:
                # With a timeout, `consume` would wait for all that it was asked for.
                if messages := self._consumer.consume(min(settings.batch_size - batch.records, STEP), 0):
                    self._add(messages)
                    continue
                left = batch.opened_at + settings.batch_timeout - time.monotonic()
                if batch.ends and left <= 0:
                    break
                if batch.ends and left <= LONGEST_WAIT:
                    # Waking for each record of a steady trickle costs more than the records do.
                    time.sleep(min(left, 0.01))
                    continue
                if (message := self._consumer.poll(LONGEST_WAIT)) is not None:
                    self._add([message])
                return None
        self._batch = FetchedBatch()
        return batch

    def backlog(self, applied: Mapping[Partition, int]) -> int:
        """Counts up to the end offsets that came with the last fetches, so it sends no request."""
        with translated(self._place):
            return sum(
                max(self._consumer.get_watermark_offsets(TopicPartition(*each), cached=True)[1] - offset, 0)
                for each, offset in applied.items()
            )

    def close(self) -> None:
        self._consumer.close()

    def _add(self, messages: list[Message]) -> None:
        if not self._batch.ends:
            self._batch.opened_at = time.monotonic()
        # Only C code runs for each record here.
        if signals := list(filter(Message.error, messages)):
            messages = list(filterfalse(Message.error, messages))
        for topic, of_topic in groupby(messages, Message.topic):
            for number, of_partition in groupby(of_topic, Message.partition):
                self._add_run(cast(Partition, (topic, number)), list(of_partition))
        for signal in signals:
            self._on_signal(signal)

    def _add_run(self, partition: Partition, run: list[Message]) -> None:
        batch = self._batch
        batch.runs.setdefault(partition, []).extend(run)
        batch.records += len(run)
        batch.size += sum(map(len, run))
        self._move(partition, cast(int, run[-1].offset()) + 1)

    def _on_signal(self, message: Any) -> None:
        error = message.error()
        if error.code() == KafkaError._PARTITION_EOF:
            self._move((message.topic(), message.partition()), message.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise Outdated(f"{self._place}, topic {message.topic()}: {error.str()}.")
        else:
            raise translate(error, f"{self._place}, topic {message.topic()}")

    def _move(self, partition: Partition, offset: int) -> None:
        if offset > self._positions[partition]:
            self._batch.starts.setdefault(partition, self._positions[partition])
            self._batch.ends[partition] = self._positions[partition] = offset
