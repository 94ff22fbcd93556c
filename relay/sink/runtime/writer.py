"""All that a member does in its database. It runs in one thread, while another reads ahead."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from relay.core import advice
from relay.core.activity import Activity
from relay.core.errors import Retry
from relay.sink.applier import Applier, Partition, PartitionOffsets, Write
from relay.sink.blocking import blockers
from relay.sink.dead_letters.bisection import Bisection
from relay.sink.dead_letters.table import DeadLetterTable, Failure
from relay.sink.dead_letters.topic import DeadLetterTopic
from relay.sink.errors import Locked, Outdated, Parked
from relay.sink.last_batches import LastBatches
from relay.sink.offsets import UNSET, Offsets, StoredOffset
from relay.sink.runtime.compaction import CompactionInfo, TombstoneWatch
from relay.sink.runtime.discovery import matches
from relay.sink.runtime.fetcher import FetchedBatch
from relay.sink.runtime.parking import LONGEST_DELAY
from relay.sink.settings import SinkSettings
from relay.sink.target import TargetConnection
from relay.telemetry.tracing import applying

log = logging.getLogger(__name__)

# Seconds between looks at the stored offsets, which others may move. Each batch checks them too.
_CHECK_INTERVAL = 2.0
_IDLE_CHECK_INTERVAL = 60.0
_IDLE_AFTER = 5.0


class Resumed(NamedTuple):
    offsets: dict[Partition, int]
    # By relay, the last batch that was applied.
    batches: dict[str, int]
    parked: list[Parked]


@dataclass
class _Uncommitted:
    ends: dict[Partition, int] = field(default_factory=dict)
    records: int = 0
    failures: list[Failure] = field(default_factory=list)


class BatchWriter:
    def __init__(
        self,
        target: TargetConnection,
        offsets: Offsets,
        applier: Applier,
        dead_letter_topic: DeadLetterTopic,
        settings: SinkSettings,
        activity: Activity,
    ) -> None:
        self.target = target
        self.offsets = offsets
        self.applier = applier
        self._dead_letter_topic = dead_letter_topic
        self._dead_letters = DeadLetterTable(target, settings.group)
        self._settings = settings
        self._activity = activity
        self._applied: dict[Partition, int] = {}
        self._tombstones = TombstoneWatch(target, applier, settings)
        self._next_check = self._changed_at = self._checked_at = 0.0
        self._ended: set[str] = set()
        self._batches: dict[str, int] = {}
        # Members that share tables are each at a batch of their own.
        self._last_batches = None if settings.share_tables else LastBatches(target, settings.group)
        # While a source transaction takes several batches: the open transaction, and what it holds.
        self._transaction: ExitStack | None = None
        self._uncommitted = _Uncommitted()

    def resume(
        self, held: Mapping[Partition, PartitionOffsets], parked: Collection[str], compaction: CompactionInfo
    ) -> Resumed:
        """Claims the partitions, and finds where to read all but those of parked or finished tables."""
        self.roll_back()
        self.offsets.release(self.offsets.claimed - held.keys())
        self.offsets.claim(held, self.applier.description)
        topics = _by_topic(held.values())
        failures = self._sync_all(topics.keys() - parked)
        stored, self.offsets.has_rewound = self.offsets.read(), False
        self._applied, self._ended = {}, set()
        for topic in sorted(topics.keys() - parked - {each.topic for each in failures}):
            try:
                self._start_topic(topics[topic], stored)
            except Parked as error:
                failures.append(error)
        new = [each for each in self._applied if self._stored_offset(held[each], stored[each]) is None]
        self._tombstones.resume(compaction, self._applied, new)
        self._dead_letter_topic.copy_new(self.target.session, held)
        self._count_dead_letters()
        if self._last_batches and held:
            self._batches = {**self._last_batches.read(), **self._batches}
        self._changed_at = time.monotonic()
        return Resumed(dict(self._applied), dict(self._batches), failures)

    def check_parked(self, error: Parked, age: float, held: Collection[PartitionOffsets]) -> None:
        """Raises Parked unless another write is worth a try. `age` is the seconds since the last one."""
        if (
            isinstance(error, Locked)
            and age < LONGEST_DELAY
            and blockers(self.target.session, error.table) == error.holders
        ):
            raise error.with_traceback(None)
        self.applier.sync_schema([error.topic])
        stored = self.offsets.read(error.topic)
        for found in held:
            if row := stored.get((found.topic, found.partition)):
                self.applier.resume_at(found, row.topic_id, self._stored_offset(found, row))

    def _sync_all(self, topics: set[str]) -> list[Parked]:
        failures: list[Parked] = []
        while True:
            try:
                self.applier.sync_schema(topics)
                return failures
            except Parked as error:
                failures.append(error)
                topics.remove(error.topic)

    def _start_topic(self, held: list[PartitionOffsets], stored: Mapping[Partition, StoredOffset]) -> None:
        starts = {}
        for found in held:
            row = stored[partition := (found.topic, found.partition)]
            offset = self._stored_offset(found, row)
            if offset is None and row.next_offset != UNSET:
                loss = found.loss(row.topic_id, row.next_offset)
                log.warning("%s. Starting over at offset %d.", loss, found.first)
            start = starts[partition] = self.applier.resume_at(found, row.topic_id, offset)
            if (found.topic_id, start) != (row.topic_id, row.next_offset):
                self.offsets.set_start(partition, row, found.topic_id, start)
        if self._has_ended(held[0].topic, starts):
            self._ended.add(held[0].topic)
            if all(starts[each.topic, each.partition] >= each.end for each in held):
                return
        self._applied |= starts

    def _stored_offset(self, found: PartitionOffsets, row: StoredOffset) -> int | None:
        """None for a partition that is new, or that starts over."""
        if row.next_offset == UNSET:
            return None
        is_lost = found.loss(row.topic_id, row.next_offset)
        return None if is_lost and matches(found.topic, self._settings.start_over) else row.next_offset

    def _has_ended(self, topic: str, offsets: Mapping[Partition, int]) -> bool:
        ends = self.applier.ends_at(topic)
        return ends is not None and all(offsets.get((topic, n), end) >= end for n, end in enumerate(ends))

    def apply(self, batch: FetchedBatch, write: Write | None) -> dict[Partition, int]:
        """Returns the offsets that it has committed. A batch that `continues` stays uncommitted."""
        transaction, self._transaction = self._transaction, None
        if transaction is None:
            # DDL would commit, so every table that a later batch may need is brought up to date now.
            self.applier.sync_schema(
                {topic for topic, _ in (self._applied if batch.continues else batch.ends)}
            )
            transaction, self._uncommitted = ExitStack(), _Uncommitted()
            transaction.enter_context(self.target.transaction())
        with applying(list(chain.from_iterable(batch.runs.values()))), transaction:
            if batch.ends:
                self._write(batch, write)
            if batch.continues:
                self._transaction = transaction.pop_all()
                return {}
        done = self._uncommitted
        self._applied |= done.ends
        self._batches |= batch.last_batches
        self._changed_at = time.monotonic()
        self._activity.records += done.records
        self._activity.transactions += 1
        if done.failures:
            self._report_failures(done.failures)
        return done.ends

    def _write(self, batch: FetchedBatch, write: Write | None) -> None:
        self.offsets.lock(batch.starts)
        self._tombstones.check(batch)
        if batch.runs:
            limit = self._settings.max_dead_letters
            bisection = Bisection(self.target, self.applier, self._dead_letters, limit)
            self._uncommitted.failures += bisection.apply(batch.runs, write)
        # Last, so that a handler which commits by mistake cannot make the sink pass over records.
        self.offsets.advance(batch.ends)
        self._uncommitted.ends |= batch.ends
        self._uncommitted.records += batch.records

    def roll_back(self) -> None:
        """Gives up a source transaction that is partly written."""
        transaction, self._transaction = self._transaction, None
        if transaction:
            with suppress(Retry), transaction:
                raise Outdated("The transaction is given up.")

    def housekeeping(self) -> None:
        """The work between batches: swaps tables that are ready, and notices offsets that others moved."""
        if self._transaction:
            return
        topics = {topic for topic, _ in self._applied}
        self.applier.sync_schema(topics)
        self._show_blocked()
        if self.offsets.has_rewound:
            raise Outdated("A table is being built again.")
        if (now := time.monotonic()) < self._next_check:
            return
        is_idle = now > self._changed_at + _IDLE_AFTER and not self._activity.dead_letters
        if is_idle and now < self._checked_at + _IDLE_CHECK_INTERVAL:
            self._next_check = now + _CHECK_INTERVAL
            self.target.ping()
            return
        self._checked_at = now
        self._count_dead_letters()
        self._store_batches()
        stored = {partition: row.next_offset for partition, row in self.offsets.read().items()}
        if any(stored.get(partition) != offset for partition, offset in self._applied.items()):
            raise Outdated("An offset has moved.")
        if any(self._has_ended(topic, self._applied) for topic in topics - self._ended):
            raise Outdated("A table has ended, so its topic need not be read any more.")

    def _show_blocked(self) -> None:
        before = self._activity.blocked
        self._activity.blocked = {
            name: (before[name][0] if name in before else time.time(), cause)
            for name, cause in self.applier.blocked().items()
        }

    def _store_batches(self) -> None:
        if self._last_batches:
            self._last_batches.store(self._batches)

    def update_compaction(self, compaction: CompactionInfo) -> None:
        self._tombstones.update(compaction, self._applied)

    def has_drained(self, ends: Mapping[Partition, PartitionOffsets]) -> bool:
        """Whether the whole group has applied the partitions to these ends, and every due swap is done."""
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
        self._store_batches()
        self.applier.sync_schema({topic for topic, _ in ends})
        # If a mirror's table has been dropped, `sync_schema` has just rewound its topic.
        stored = self.offsets.read()
        return not is_behind()

    def release(self, partitions: Collection[Partition]) -> None:
        self.roll_back()
        self._batches = {}
        self._applied = {each: offset for each, offset in self._applied.items() if each not in partitions}
        with suppress(Retry):
            self.offsets.release(partitions)

    def _report_failures(self, failures: list[Failure]) -> None:
        listing = advice.command("dead-letters list", group=self._settings.group)
        for record, cause in failures:
            if cause is not None:
                place = f"{record.topic()}, partition {record.partition()}, offset {record.offset()}"
                log.warning("%s is a dead letter: %s See %s.", place, cause, listing)
        self._count_dead_letters()
        self._dead_letter_topic.copy_new(self.target.session, self._applied)

    def _count_dead_letters(self) -> None:
        self._next_check = time.monotonic() + _CHECK_INTERVAL
        self._activity.dead_letters = self._dead_letters.count(waiting_too=True)


def _by_topic(partitions: Iterable[PartitionOffsets]) -> dict[str, list[PartitionOffsets]]:
    topics = defaultdict(list)
    for each in partitions:
        topics[each.topic].append(each)
    return topics
