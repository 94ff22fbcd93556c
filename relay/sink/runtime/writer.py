"""All that a member does in its database. It runs in one thread, while another reads ahead."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain

from relay.core import advice
from relay.core.activity import Activity
from relay.core.errors import Retry
from relay.sink.applier import Applier, Partition, PartitionOffsets, Write
from relay.sink.dead_letters import table as letters
from relay.sink.dead_letters.bisection import Bisection, Failure
from relay.sink.dead_letters.topic import DeadLetterTopic
from relay.sink.errors import Outdated
from relay.sink.offsets import UNSET, Offsets
from relay.sink.runtime.compaction import Survey, TombstoneWatch
from relay.sink.runtime.discovery import matches
from relay.sink.runtime.fetcher import FetchedBatch
from relay.sink.settings import SinkSettings
from relay.sink.target import Target
from relay.telemetry.tracing import applying

log = logging.getLogger(__name__)

# Also keeps the connection from being closed as idle.
_CHECK_INTERVAL = 2.0


class BatchWriter:
    def __init__(
        self,
        target: Target,
        offsets: Offsets,
        applier: Applier,
        letter_topic: DeadLetterTopic,
        settings: SinkSettings,
        activity: Activity,
    ) -> None:
        self.target = target
        self.offsets = offsets
        self.applier = applier
        self._letter_topic = letter_topic
        self._settings = settings
        self._activity = activity
        self._applied: dict[Partition, int] = {}
        self._tombstones = TombstoneWatch(target, applier, settings)
        self._next_check = 0.0

    def resume(self, logs: Mapping[Partition, PartitionOffsets], survey: Survey) -> dict[Partition, int]:
        """Claims the partitions, and returns the offsets to read from."""
        self.offsets.claim(logs, self.applier.description)
        self.applier.arrange({topic for topic, _ in logs})
        stored = self.offsets.read()
        self._applied, new = {}, []
        for partition, found in logs.items():
            row = stored[partition]
            offset = None if row.next_offset == UNSET else row.next_offset
            lost = offset is not None and found.loss(row.topic_id, offset)
            if lost and matches(found.topic, self._settings.start_over):
                log.warning("%s. Starting over at offset %d.", lost, found.first)
                offset = None
            if offset is None:
                new.append(partition)
            start = self._applied[partition] = self.applier.resume_at(found, row.topic_id, offset)
            if (found.topic_id, start) != (row.topic_id, row.next_offset):
                self.offsets.place(row, found.topic_id, start)
        self._tombstones.resume(survey, self._applied, new)
        self._letter_topic.copy_new(self.target.session, logs)
        self._count_letters()
        return dict(self._applied)

    def apply(self, batch: FetchedBatch, write: Write | None) -> None:
        topics = {topic for topic, _ in batch.ends}
        self.applier.arrange(topics)
        failures: list[Failure] = []
        with applying(list(chain.from_iterable(batch.runs.values()))), self.target.transaction():
            self.offsets.lock(batch.starts)
            self._tombstones.check(batch)
            if batch.runs:
                settings = self._settings
                isolation = Bisection(self.target, self.applier, settings.group, settings.max_dead_letters)
                failures = isolation.apply(batch.runs, write)
            # Last, so that a handler which commits by mistake cannot make the sink pass over records.
            self.offsets.advance(batch.ends)
        self._applied |= batch.ends
        self._activity.records += batch.records
        self._activity.transactions += 1
        if failures:
            self._announce(failures)

    def tend(self) -> None:
        """What needs no record: tables that are due, and changes that others made."""
        self.applier.arrange({topic for topic, _ in self._applied})
        if time.monotonic() < self._next_check:
            return
        self._count_letters()
        stored = {partition: row.next_offset for partition, row in self.offsets.read().items()}
        if any(stored.get(partition) != offset for partition, offset in self._applied.items()):
            raise Outdated("An offset has moved.")

    def note(self, survey: Survey) -> None:
        self._tombstones.note(survey, self._applied)

    def has_drained(self, ends: Mapping[Partition, PartitionOffsets]) -> bool:
        """Whether the whole group has applied these logs, and the tables show it."""
        stored = self.offsets.read()

        def is_behind() -> bool:
            return any(
                each not in stored
                or stored[each].topic_id != end.topic_id
                or stored[each].next_offset < end.end
                for each, end in ends.items()
            )

        if is_behind():
            return False
        self.applier.arrange({topic for topic, _ in ends})
        # Finding a mirror gone rewinds its topic.
        stored = self.offsets.read()
        return not is_behind()

    def release(self, partitions: Collection[Partition]) -> None:
        self._applied = {each: offset for each, offset in self._applied.items() if each not in partitions}
        with suppress(Retry):
            self.offsets.release(partitions)

    def _announce(self, failures: list[Failure]) -> None:
        listing = advice.command("dead-letters list", group=self._settings.group)
        for record, cause in failures:
            if cause is not None:
                place = f"{record.topic()}, partition {record.partition()}, offset {record.offset()}"
                log.warning("%s is a dead letter: %s See %s.", place, cause, listing)
        self._count_letters()
        self._letter_topic.copy_new(self.target.session, self._applied)

    def _count_letters(self) -> None:
        self._next_check = time.monotonic() + _CHECK_INTERVAL
        session, group = self.target.session, self._settings.group
        self._activity.dead_letters = letters.count_letters(session, group, waiting_too=True)
