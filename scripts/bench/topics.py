"""Times and reads what a contender writes to Kafka, in the same way for both sides."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from scripts.bench.arena import Arena
from scripts.bench.figures import Sample, require
from scripts.bench.workers import STALL_SECONDS, Reading, Worker

QUIET_SECONDS = 0.5


def consumer(arena: Arena, isolation: str = "read_committed", *, eof: bool = False) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": arena.kafka.bootstrap,
            "group.id": "bench",
            "enable.auto.commit": False,
            "enable.partition.eof": eof,
            "isolation.level": isolation,
            "fetch.queue.backoff.ms": 1,
            "fetch.wait.max.ms": 100,
            "topic.metadata.refresh.fast.interval.ms": 10,
            "log_level": 3,
        }
    )


class Output:
    """New topics of one partition each, which a contender is about to fill."""

    def __init__(self, arena: Arena, topics: Sequence[str]) -> None:
        arena.create_topics(topics)
        self.arena = arena
        self.topics = topics
        # Looking must cost the machine little, also when there are many topics.
        self._interval = max(0.02, len(topics) / 4000)
        self._written, self._committed = consumer(arena, "read_uncommitted"), consumer(arena)

    def close(self) -> None:
        self._written.close()
        self._committed.close()

    def rate(self, worker: Worker, count: int) -> Sample:
        """Records a second, from the first one written to the last one committed."""
        first = self.wait_for_first(worker)
        seen, last = 0, first

        def finished() -> bool:
            # Transaction markers take offsets too, so reaching the count is not yet the end.
            nonlocal seen, last
            if (total := self._total(self._committed)) > seen:
                seen, last = total, worker.reading()
            quiet = time.monotonic() - last.at
            require(quiet < STALL_SECONDS, f"Stalled at about {seen} of {count} records.")
            return seen >= count and quiet > QUIET_SECONDS and self._total(self._written) == seen

        worker.wait(finished, self._interval)
        return worker.between(first, last, count)

    def wait_for_first(self, worker: Worker) -> Reading:
        return worker.wait(lambda: self._total(self._written), self._interval, STALL_SECONDS)

    def warm_up(self, worker: Worker, count: int, seconds: float) -> float:
        """Let it work until it is done or the time is up, and return the time that is left."""
        end = self.wait_for_first(worker).at + seconds
        last = worker.wait(lambda: time.monotonic() > end or self._total(self._committed) >= count, 0.2)
        return end - last.at

    def batches(self) -> Iterator[list[Message]]:
        """Every committed record."""
        with closing(consumer(self.arena, eof=True)) as reader:
            reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in self.topics])
            unfinished = set(self.topics)
            last_seen = time.monotonic()
            while unfinished:
                if messages := reader.consume(10_000, 0.1):
                    last_seen = time.monotonic()
                require(
                    time.monotonic() - last_seen < STALL_SECONDS,
                    f"Could not read {min(unfinished)} to its end.",
                )
                ended = {message.topic() for message in messages if message.error()}
                unfinished -= ended
                yield [message for message in messages if not message.error()] if ended else messages

    def _total(self, client: Consumer) -> int:
        try:
            ends = client.offsets_for_times([TopicPartition(name, 0, OFFSET_END) for name in self.topics], 60)
        except KafkaException:  # A new topic has no leader for a moment.
            return 0
        return sum(max(end.offset, 0) for end in ends)
