"""All that a member does in its database. It runs in one thread, while another reads ahead."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import chain

from relay.core import advice
from relay.core.activity import Activity
from relay.core.errors import Retry
from relay.sink.applier import Applier, Partition, PartitionOffsets, Write
from relay.sink.dead_letters.bisection import Bisection
from relay.sink.dead_letters.table import DeadLetterTable, Failure
from relay.sink.dead_letters.topic import DeadLetterTopic
from relay.sink.errors import Outdated
from relay.sink.offsets import UNSET, Offsets
from relay.sink.runtime.compaction import CompactionInfo, TombstoneWatch
from relay.sink.runtime.discovery import matches
from relay.sink.runtime.fetcher import FetchedBatch
from relay.sink.settings import SinkSettings
from relay.sink.target import TargetConnection
from relay.telemetry.tracing import applying

log = logging.getLogger(__name__)

# Seconds between looks at the stored offsets. These also keep MySQL from closing an idle connection.
_CHECK_INTERVAL = 2.0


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
        self._next_check = 0.0
        # While a source transaction takes several batches: the open transaction, and what it holds.
        self._transaction: ExitStack | None = None
        self._uncommitted = _Uncommitted()

    def resume(
        self, held: Mapping[Partition, PartitionOffsets], compaction: CompactionInfo
    ) -> dict[Partition, int]:
        """Claims the partitions, and returns the offsets to read from."""
        self.roll_back()
        self.offsets.release(self.offsets.claimed - held.keys())
        self.offsets.claim(held, self.applier.description)
        self.applier.sync_schema({topic for topic, _ in held})
        stored = self.offsets.read()
        self._applied, new = {}, []
        for partition, found in held.items():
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
                self.offsets.set_start(row, found.topic_id, start)
        self._tombstones.resume(compaction, self._applied, new)
        self._dead_letter_topic.copy_new(self.target.session, held)
        self._count_dead_letters()
        return dict(self._applied)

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
        self.applier.sync_schema({topic for topic, _ in self._applied})
        if time.monotonic() < self._next_check:
            return
        self._count_dead_letters()
        stored = {partition: row.next_offset for partition, row in self.offsets.read().items()}
        if any(stored.get(partition) != offset for partition, offset in self._applied.items()):
            raise Outdated("An offset has moved.")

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
        self.applier.sync_schema({topic for topic, _ in ends})
        # If a mirror's table has been dropped, `sync_schema` has just rewound its topic.
        stored = self.offsets.read()
        return not is_behind()

    def release(self, partitions: Collection[Partition]) -> None:
        self.roll_back()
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
