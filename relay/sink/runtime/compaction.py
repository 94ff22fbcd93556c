"""Notices when compaction may have removed a tombstone that the sink needed and has not read.

Kafka keeps a tombstone for `delete.retention.ms` after the cleaning that removes its key's older records.
Then it leaves only a gap in the offsets, as transaction markers and superseded records do. So the sink keeps
a safe time for each compacted partition: no tombstone that it still needs was cleaned before then.
A gap is harmless until the retention has passed since then. The time moves up to:

- when the sink began to read from nothing, since it never sees a key that was cleaned away earlier;
- when Kafka reported an end that the sink has now reached;
- the timestamp of the last record read, since what follows was written later.

A partition may have no time yet, as after an upgrade. It gets one if it has applied a recent record.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import cast

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec

from relay.kafka.admin import Admin
from relay.kafka.offsets import find_offsets
from relay.kafka.topic_admin import visible_configs
from relay.model.sink_tables import READ_TIMES
from relay.sink.applier import Applier, Partition, PartitionOffsets
from relay.sink.runtime import discovery
from relay.sink.runtime.fetcher import FetchedBatch
from relay.sink.settings import SinkSettings
from relay.sink.state import ensure_optional_table
from relay.sink.target import TargetConnection

_KAFKAS_DEFAULT_RETENTION_MS = 86_400_000
_REFRESH_INTERVALS = (0.5, 60.0)


@dataclass(frozen=True)
class CompactionInfo:
    """What Kafka says of the compacted topics. Times are in milliseconds."""

    taken_at: int = 0
    retentions: Mapping[str, int] = field(default_factory=dict)
    offsets: Mapping[Partition, PartitionOffsets] = field(default_factory=dict)
    # Topics that count as compacted only because their settings may not be read.
    hidden: Collection[str] = ()
    # Each partition's first offset from the last half of its retention, or -1, and when that half began.
    recent: Mapping[Partition, tuple[int, int]] = field(default_factory=dict)

    @property
    def interval(self) -> float:
        """Seconds until Kafka should be asked again."""
        shortest, longest = _REFRESH_INTERVALS
        return max(shortest, min([longest, *(each / 4000 for each in self.retentions.values())]))


def read_compaction(admin: Admin, known: Mapping[str, discovery.Topic]) -> CompactionInfo:
    taken_at = _now()
    configs = visible_configs(admin, known)
    hidden = {name for name in known if not configs[name]}
    retentions = {
        name: int(config.get("delete.retention.ms", _KAFKAS_DEFAULT_RETENTION_MS))
        for name, config in configs.items()
        if name in hidden or "compact" in config.get("cleanup.policy", "")
    }
    offsets = discovery.read_offsets(admin, {name: known[name] for name in retentions})
    recent: dict[Partition, tuple[int, int]] = {}
    for retention in set(retentions.values()):
        names = [name for name in retentions if retentions[name] == retention]
        partitions = {name: range(known[name].partitions) for name in names}
        since = max(taken_at - retention // 2, 0)
        found = find_offsets(admin, partitions, OffsetSpec.for_timestamp(since))
        recent |= {each: (offset, since) for each, offset in found.items()}
    return CompactionInfo(taken_at, retentions, offsets, hidden, recent)


class TombstoneWatch:
    """Runs in the writer's thread."""

    def __init__(self, target: TargetConnection, applier: Applier, settings: SinkSettings) -> None:
        self._target = target
        self._applier = applier
        self._settings = settings
        self._compaction = CompactionInfo()
        self._resumed_at = 0
        self._safe_at: dict[Partition, int] = {}
        # The end that each partition is heading for, and when Kafka reported it.
        self._next_ends: dict[Partition, tuple[int, int]] = {}

    def resume(
        self, compaction: CompactionInfo, applied: Mapping[Partition, int], new: Collection[Partition]
    ) -> None:
        """Runs before anything is fetched. `new` are the partitions that are read from their earliest."""
        self._resumed_at = _now()
        self._safe_at, self._next_ends = {}, {}
        self.update(compaction, applied)
        self._store({each: self._resumed_at for each in new if self._applier.empty_at(each) is not None})

    def update(self, compaction: CompactionInfo, applied: Mapping[Partition, int]) -> None:
        self._compaction = compaction
        if not (watched := applied.keys() & compaction.offsets.keys()):
            return
        if not watched <= self._safe_at.keys():
            self._safe_at = dict.fromkeys(watched, 0) | self._load()
        for each in watched:
            first_recent, since = compaction.recent[each]
            if not self._safe_at[each] and 0 <= first_recent < applied[each]:
                self._store({each: since})
            if each not in self._next_ends or applied[each] >= compaction.offsets[each].end:
                self._next_ends[each] = compaction.offsets[each].end, compaction.taken_at
        self._store({each: self._reached_at(each, applied[each]) for each in watched})

    def check(self, batch: FetchedBatch) -> None:
        """Stops if the batch may lack a delete. Runs in the batch's transaction."""
        watched = batch.ends.keys() & self._safe_at.keys() & self._compaction.offsets.keys()
        self._store(
            {
                each: max(self._check_partition(each, batch), self._reached_at(each, batch.ends[each]))
                for each in watched
            }
        )

    def _check_partition(self, partition: Partition, batch: FetchedBatch) -> int:
        """Stops at a gap that may hide a delete. Returns the partition's safe time after the batch."""
        now, safe_at = _now(), self._safe_at[partition]
        expired_before = now - self._compaction.retentions[partition[0]]
        expected, run = batch.starts[partition], batch.runs.get(partition, [])
        empty_at = self._applier.empty_at(partition)
        if empty_at is not None and expected <= empty_at:
            expected, safe_at = empty_at, max(safe_at, self._resumed_at)
        for record in run:
            if safe_at > expired_before:
                break
            offset = cast(int, record.offset())
            self._require_no_gap(partition, range(expected, offset))
            expected, safe_at = max(expected, offset + 1), max(safe_at, _written_at(record, now))
        if safe_at <= expired_before:
            self._require_no_gap(partition, range(expected, batch.ends[partition]))
        return max(safe_at, _written_at(run[-1], now)) if run else safe_at

    def _require_no_gap(self, partition: Partition, gap: range) -> None:
        topic, number = partition
        if len(gap) < self._applier.records_per_delete or discovery.matches(topic, self._settings.start_over):
            return
        retention = self._compaction.retentions[topic]
        cause = (
            f"is compacted, and the sink is further behind than its delete.retention.ms={retention}"
            if topic not in self._compaction.hidden
            else "may be compacted. Allow the sink DescribeConfigs on it, and start again. Without that ACL, "
            f"the sink assumes delete.retention.ms={retention}, and it is further behind than that"
        )
        self._applier.on_missed_deletes(
            topic,
            f"{topic} {cause}, so Kafka may have removed deletes "
            f"at offsets {gap[0]} to {gap[-1]} of partition {number}",
        )

    def _reached_at(self, partition: Partition, offset: int) -> int:
        """When Kafka reported an end that the offset has reached, or else 0."""
        if partition in self._next_ends and offset >= self._next_ends[partition][0]:
            return self._next_ends.pop(partition)[1]
        return 0

    def _load(self) -> dict[Partition, int]:
        session = self._target.session
        ensure_optional_table(session, READ_TIMES)
        query = f"SELECT topic, partition_id, safe_at_ms FROM {READ_TIMES} WHERE group_id = %s"
        return {(topic, number): at for topic, number, at in session.rows(query, [self._settings.group])}

    def _store(self, times: Mapping[Partition, int]) -> None:
        if later := {each: at for each, at in times.items() if at > self._safe_at.get(each, at)}:
            self._target.session.execute(
                f"INSERT INTO {READ_TIMES} VALUES {', '.join(['%s'] * len(later))} AS new "
                "ON DUPLICATE KEY UPDATE safe_at_ms = new.safe_at_ms",
                [(self._settings.group, *each, at) for each, at in sorted(later.items())],
            )
            self._safe_at |= later


def _written_at(record: Message, now: int) -> int:
    """A timestamp from the future says nothing."""
    at = record.timestamp()[1]
    return at if at <= now else 0


def _now() -> int:
    return time.time_ns() // 1_000_000
