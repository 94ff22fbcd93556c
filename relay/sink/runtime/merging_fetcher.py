"""Reads a mirror's partitions, and cuts them only between the source's transactions."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, cast

from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from relay.core.errors import BadRecord
from relay.kafka.admin import Admin
from relay.kafka.errors import translated
from relay.kafka.headers import kept_headers
from relay.kafka.offsets import find_offsets
from relay.model.batch_mark import BATCH_HEADER, BatchMark
from relay.model.generation import HEADER, Stamp, schema_topic
from relay.sink.applier import Partition
from relay.sink.errors import Outdated
from relay.sink.runtime.fetcher import BATCH_BYTES, LONGEST_WAIT, STEP, FetchedBatch, Fetcher
from relay.sink.runtime.merge import BatchMerge, Release, Segment
from relay.sink.runtime.topic_watch import TopicWatch
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings

# How much may wait for other partitions. What lies further ahead is read again later.
_WAITING_BYTES = 40 * 1024 * 1024
_RECORD_OVERHEAD = 300
_SHORT_WAIT = 0.005
_PROPERTIES = {
    # Small shares keep the partitions close together during a backlog.
    "max.partition.fetch.bytes": 64 * 1024,
    # The client drops what it has queued of a partition that is stopped, so the merge gets the memory.
    "queued.max.messages.kbytes": 4096,
}

_Origin = tuple[Stamp, BatchMark] | None


class _Stream(NamedTuple):
    """The topics that are merged with each other."""

    # None for topics that no relay describes.
    relay: str | None
    # Topics that were left behind catch up apart, since the others would have to wait for them.
    is_late: bool = False


class MergingFetcher(Fetcher):
    """After a batch that `continues`, it returns only the rest of that source transaction."""

    def __init__(
        self, admin: Admin, settings: SinkSettings, schemas: SchemaFollower, topics: TopicWatch
    ) -> None:
        super().__init__(admin.cluster, settings, _PROPERTIES)
        self._admin = admin
        self._schemas = schemas
        self._topics = topics
        self._merges: dict[_Stream, BatchMerge[Message]] = {}
        self._streams: dict[str, _Stream] = {}
        self._released: dict[Partition, int] = {}
        # The client's position is of use only once a partition has delivered since it was assigned.
        self._delivering: set[Partition] = set()
        self._late: set[str] = set()
        self._opened_at: float | None = None

    @property
    def late_topics(self) -> set[str]:
        return {
            topic for stream, merge in self._merges.items() if stream.is_late for topic, _ in merge.partitions
        }

    @property
    def unfinished(self) -> set[Partition]:
        return {each for merge in self._merges.values() if merge.awaits_span_end for each in merge.partitions}

    def start_at(self, offsets: Mapping[Partition, int], batches: Mapping[str, int]) -> None:
        tables = self._schemas.tables
        self._streams = {
            topic: _Stream(tables[topic].relay, topic in self._late) if topic in tables else _Stream(None)
            for topic, _ in offsets
        }
        shares: dict[_Stream, dict[Partition, int]] = defaultdict(dict)
        for partition, offset in offsets.items():
            shares[self._streams[partition[0]]][partition] = offset
        for stream in list(shares):
            shares.setdefault(_Stream(stream.relay), {})
        self._merges = {
            stream: BatchMerge(share, 0 if stream.is_late else batches.get(stream.relay or "", 0))
            for stream, share in shares.items()
        }
        self._late = self.late_topics
        self._released, self._delivering, self._opened_at = dict(offsets), set(), None
        super().start_at(offsets, batches)

    def read(self) -> FetchedBatch | None:
        with translated(self._place):
            self._regroup()
            if batch := self._release(only_full=True):
                return batch
            has_more = self._consume()
            self._regroup()
            if not any(merge.has_work or stream.is_late for stream, merge in self._merges.items()):
                self._opened_at = None
                self._wait(LONGEST_WAIT)
                return None
            self._opened_at = self._opened_at or time.monotonic()
            left = self._opened_at + self._settings.batch_timeout - time.monotonic()
            waiting = sum(merge.records for merge in self._merges.values())
            if left > 0 and not has_more and waiting < self._settings.batch_size:
                # Waking for each record of a steady trickle costs more than the records do.
                time.sleep(min(left, 0.02))
                return None
            self._ask_for_ends()
            # Now, before the other topics move on again.
            self._regroup()
            if (batch := self._release()) is None and not has_more:
                self._wait(_SHORT_WAIT if left > -1 else LONGEST_WAIT)
            return batch

    @property
    def _limit(self) -> int:
        return _WAITING_BYTES // max(sum(merge.size > 0 for merge in self._merges.values()), 1)

    def _consume(self) -> bool:
        """Takes up to a batch of what has arrived. Returns whether there may be more."""
        records = size = 0
        while records < self._settings.batch_size and size < BATCH_BYTES:
            if not (messages := self._consumer.consume(STEP, 0)):
                return False
            self._add(messages)
            records, size = records + len(messages), size + sum(map(len, messages))
        return True

    def _wait(self, seconds: float) -> None:
        if (message := self._consumer.poll(seconds)) is not None:
            self._add([message])

    def _add(self, messages: list[Message]) -> None:
        super()._add(messages)
        self._opened_at = self._opened_at or time.monotonic()
        limit = self._limit
        if ahead := [each for merge in self._merges.values() for each in merge.shed(limit)]:
            self._consumer.incremental_unassign([TopicPartition(*each) for each in ahead])
            self._delivering.difference_update(ahead)

    def _add_run(self, partition: Partition, run: list[Message]) -> None:
        topic = partition[0]
        stream = self._streams[topic]
        merge = self._merges[stream]
        self._delivering.add(partition)
        for origin, records in _by_batch(run):
            mark = None
            if origin and origin[0].relay_name == stream.relay:
                mark = origin[1]
                if mark.number <= merge.released and not stream.is_late:
                    self._late.add(topic)
            elif origin and self._schemas.explain(topic, origin[0]).relay != stream.relay:
                raise Outdated(f"{topic} has a new relay.")
            elif not (origin or stream.is_late) and merge.is_held_up_by(partition) and _is_change(records[0]):
                self._late.add(topic)
            first, last = cast(int, records[0].offset()), cast(int, records[-1].offset())
            size = sum(map(len, records)) + _RECORD_OVERHEAD * len(records)
            merge.add(Segment(partition, first, last + 1, records, size), mark)

    def _move(self, partition: Partition, offset: int) -> None:
        self._merges[self._streams[partition[0]]].advance(partition, offset)

    def _regroup(self) -> None:
        """Sets late topics apart, and takes them back once they have caught up."""
        if any(merge.is_in_span for merge in self._merges.values()):
            return
        for stream, merge in self._merges.items():
            if stream.is_late and merge.has_released(self._merges[_Stream(stream.relay)].released):
                self._late -= {topic for topic, _ in merge.partitions}
        if self._late != self.late_topics:
            self.start_at(self._released, self._last_batches())

    def _last_batches(self) -> dict[str, int]:
        return {
            stream.relay: merge.released
            for stream, merge in self._merges.items()
            if stream.relay and not stream.is_late
        }

    def _ask_for_ends(self) -> None:
        for stream, merge in self._merges.items():
            if stream.relay is None or not (merge.has_work or stream.is_late):
                continue
            merge.note_boundary(self._schemas.span_end(stream.relay))
            merge.note_boundary(self._merges[_Stream(stream.relay)].released if stream.is_late else 0)
            schemas = schema_topic(stream.relay)
            if merge.needs_ends:
                partitions = defaultdict(list, {schemas: [0]})
                for topic, number in merge.partitions:
                    partitions[topic].append(number)
                ends = find_offsets(self._admin, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
                merge.note_ends(ends, ends[schemas, 0])
            merge.note_schemas(self._schemas.read_up_to(schemas, self._topics.revision))
            # The position passes a transaction's marker at once, while an EOF takes another fetch.
            if short := [TopicPartition(*each) for each in merge.short_of_ends() if each in self._delivering]:
                for each in self._consumer.position(short):
                    merge.advance((each.topic, each.partition), each.offset)

    def _release(self, *, only_full: bool = False) -> FetchedBatch | None:
        in_span = [stream for stream, merge in self._merges.items() if merge.is_in_span]
        records, size = self._settings.batch_size, BATCH_BYTES + _RECORD_OVERHEAD * self._settings.batch_size
        for stream in in_span or list(self._merges):
            merge = self._merges[stream]
            if not merge.has_work or (only_full and merge.records < records and merge.size < size):
                continue
            through = self._merges[_Stream(stream.relay)].released if stream.is_late else None
            if release := merge.release(records, size, only_full=only_full, through=through):
                # The streams take turns.
                self._merges[stream] = self._merges.pop(stream)
                self._opened_at = time.monotonic() if merge.has_work else None
                if offsets := merge.refill(self._limit):
                    self._consumer.incremental_assign([TopicPartition(*p, at) for p, at in offsets.items()])
                return self._as_batch(release)
        return None

    def _as_batch(self, release: Release[Message]) -> FetchedBatch:
        batch = FetchedBatch(starts=release.starts, ends=release.ends, continues=release.continues)
        batch.last_batches = self._last_batches()
        for segment in release.segments:
            batch.runs.setdefault(segment.partition, []).extend(segment.records)
            batch.records += len(segment.records)
        self._released |= release.ends
        return batch


def _by_batch(run: list[Message]) -> Iterator[tuple[_Origin, list[Message]]]:
    """Numbers never fall within a partition, so few headers have to be read."""
    start, last = 0, _origin(run[-1])
    while start < len(run):
        if (origin := _origin(run[start])) is None:
            # A numbered record may lie anywhere among those without a number.
            end = next((n for n in range(start + 1, len(run)) if _origin(run[n])), len(run))
        elif origin == last:
            end = len(run)
        else:
            end = bisect_left(run, True, start + 1, key=lambda record: _origin(record) != origin)
        yield origin, run[start:end]
        start = end


def _is_change(record: Message) -> bool:
    return HEADER in dict(kept_headers(record))


def _origin(record: Message) -> _Origin:
    headers = dict(kept_headers(record))
    return _decode(headers.get(HEADER), headers[BATCH_HEADER]) if BATCH_HEADER in headers else None


@lru_cache(4096)
def _decode(stamp: bytes | None, mark: bytes | None) -> _Origin:
    try:
        return Stamp.decode(stamp), BatchMark.decode(mark)
    except BadRecord:
        return None
