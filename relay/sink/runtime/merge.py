"""Puts one relay's batches together again from its partitions, and releases them in order. It does no I/O.

A batch is complete once every partition is known to hold no more of it. A partition shows that in two ways:

- It has delivered a record of a later batch.
- It has been read up to an end offset that Kafka reported, at `read_uncommitted`, after a committed record
  of that batch or a later one was seen. The schema topic counts too, since it names any new topic.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from relay.model.batch_mark import BatchMark
from relay.sink.applier import Partition

Record = TypeVar("Record")


class Segment(NamedTuple, Generic[Record]):
    """Consecutive records of one partition and one batch."""

    partition: Partition
    first: int
    after: int
    records: Sequence[Record]
    # Roughly the memory that they take, in bytes.
    size: int


class Release(NamedTuple, Generic[Record]):
    segments: list[Segment[Record]]
    # For each partition that has moved, the offset before these segments and the offset after them.
    starts: dict[Partition, int]
    ends: dict[Partition, int]
    # Whether a source transaction goes on in the next release, so that this one must not be committed yet.
    continues: bool


@dataclass
class _Batch(Generic[Record]):
    span_start: int | None = None
    segments: list[Segment[Record]] = field(default_factory=list)
    records: int = 0
    size: int = 0


@dataclass
class _Progress:
    """How far one partition has been released and read."""

    released: int
    position: int
    # The highest batch that it has shown.
    last: int = 0
    # The first offset of each segment that waits, and the size of them all.
    waiting: deque[int] = field(default_factory=deque)
    size: int = 0
    # Pairs of a batch and an offset, below which lie all records up to that batch. Oldest first.
    ends: list[tuple[int, int]] = field(default_factory=list)

    @property
    def is_short_of_end(self) -> bool:
        return bool(self.ends) and self.position < self.ends[-1][1]

    def complete_through(self) -> int:
        return max([self.last - 1, *(batch for batch, end in self.ends if end <= self.position)])

    def expect(self, batch: int, end: int) -> None:
        # The oldest end that lies ahead is kept, or a partition that grows would never reach one.
        reached = [each for each in self.ends if each[1] <= self.position]
        ahead = [each for each in self.ends if self.position < each[1] < end]
        self.ends = [*reached[-1:], *ahead[:1], (batch, end)]


class BatchMerge(Generic[Record]):
    """`released` is the last batch that was applied before these offsets, or 0 if that is not known."""

    def __init__(self, offsets: Mapping[Partition, int], released: int = 0) -> None:
        self._partitions = {each: _Progress(offset, offset) for each, offset in offsets.items()}
        self.released = released
        # What waits for its turn.
        self.records = self.size = 0
        self._batches: dict[int, _Batch[Record]] = {}
        # Records without a number, which wait for nothing.
        self._loose: _Batch[Record] = _Batch()
        self._moved: set[Partition] = set()
        # The partitions that are not being read, with the size of what was forgotten of each.
        self._shed: dict[Partition, int] = {}
        self._seen = self._asked = 0
        # The latest batch that is known to end between source transactions.
        self._boundary = 0
        # The batch and the boundary when the ends were asked for, with the schema topic's end then.
        self._schema_ends: list[tuple[int, int, int]] = []
        self._described = self._described_boundary = 0
        # While a span is partly released: its first batch, and a boundary at or after its end.
        self._span: tuple[int, int] | None = None

    @property
    def partitions(self) -> list[Partition]:
        return list(self._partitions)

    @property
    def is_in_span(self) -> bool:
        return self._span is not None

    @property
    def has_work(self) -> bool:
        return bool(self.records or self._moved or self._span or self._shed)

    @property
    def needs_ends(self) -> bool:
        return self._seen > self._asked

    @property
    def awaits_span_end(self) -> bool:
        """Whether the next batch begins a source transaction that the relay has not published whole."""
        if not self._batches or self.complete_through() < (number := min(self._batches)) - 1:
            return False
        return (self._batches[number].span_start or 0) > self._boundary

    def short_of_ends(self) -> list[Partition]:
        """The partitions that are being read, and have not reached the last ends."""
        return [
            partition
            for partition, each in self._partitions.items()
            if each.is_short_of_end and partition not in self._shed
        ]

    def add(self, segment: Segment[Record], mark: BatchMark | None) -> None:
        """Takes a partition's next committed records."""
        progress = self._partitions[segment.partition]
        # Numbers go backwards only in records that somebody has copied. Those keep their partition's order.
        if mark is not None and mark.number >= progress.last:
            batch = self._batches.setdefault(mark.number, _Batch(mark.span_start))
            progress.last = mark.number
            self._seen = max(self._seen, mark.number)
            self.note_boundary(mark.number if mark.span_start is None else mark.span_start - 1)
        else:
            batch = self._batches.get(progress.last, self._loose)
        batch.segments.append(segment)
        batch.records += len(segment.records)
        batch.size += segment.size
        self.records += len(segment.records)
        self.size += segment.size
        progress.waiting.append(segment.first)
        progress.size += segment.size
        self.advance(segment.partition, segment.after)

    def advance(self, partition: Partition, offset: int) -> None:
        """Notes that the partition has no further record below the offset."""
        progress = self._partitions[partition]
        if offset > progress.position:
            progress.position = offset
            self._moved.add(partition)

    def note_boundary(self, batch: int) -> None:
        """Notes that this batch is committed, and ends between source transactions."""
        self._boundary = max(self._boundary, batch)
        self._seen = max(self._seen, batch)

    def note_ends(self, ends: Mapping[Partition, int], schema_end: int) -> None:
        """Takes end offsets that Kafka was asked for after all the calls so far."""
        self._asked = self._seen
        for partition, progress in self._partitions.items():
            progress.expect(self._seen, ends[partition])
        self._schema_ends[1:] = [(self._seen, self._boundary, schema_end)]

    def note_schemas(self, offset: int) -> None:
        """Notes that the schema topic, up to this offset, names no topic that the merge lacks."""
        while self._schema_ends and self._schema_ends[0][2] <= offset:
            self._described, self._described_boundary, _ = self._schema_ends.pop(0)

    def complete_through(self) -> int:
        return min([self._described, *(each.complete_through() for each in self._partitions.values())])

    def has_released(self, batch: int) -> bool:
        """Whether nothing up to that batch is left."""
        if self._span or self._loose.records:
            return False
        return self.complete_through() >= batch < min(self._batches, default=batch + 1)

    def is_held_up_by(self, partition: Partition) -> bool:
        """For a partition that delivers records without numbers, after batches have been applied."""
        return bool(self.released and self._batches) and not self._partitions[partition].last

    def release(
        self, records: int, size: int, *, only_full: bool = False, through: int | None = None
    ) -> Release[Record] | None:
        """Whole batches in order, until one of the two limits is reached. None if nothing may go yet.

        `through` is a boundary that it must not pass.
        """
        complete, boundary = self.complete_through(), self._described_boundary
        if through is not None:
            complete, boundary = min(complete, through), min(boundary, through)
        numbers: list[int] = []
        span = self._span
        records, size = records - self._loose.records, size - self._loose.size
        for number in sorted(self._batches):
            batch = self._batches[number]
            if number > complete or records <= 0 or size <= 0:
                break
            if span is None and batch.span_start is not None:
                # A span begins only when all of it is in Kafka, so that no transaction waits for a relay.
                if numbers or batch.span_start > boundary:
                    break
                span = batch.span_start, boundary
            elif span is not None and batch.span_start != span[0]:
                if batch.span_start is None:
                    numbers.append(number)
                else:
                    # The span has ended in other topics, before the next one began.
                    self.released = max(self.released, batch.span_start - 1)
                span = None
                break
            numbers.append(number)
            records, size = records - batch.records, size - batch.size
        if only_full and records > 0 and size > 0:
            return None
        if span and complete >= span[1] and not any(n <= span[1] for n in self._batches.keys() - numbers):
            self.released, span = max(self.released, span[1]), None
        has_closed, self._span = self._span is not None and span is None, span
        release = self._take(numbers)
        return release if release.ends or has_closed else None

    def shed(self, limit: int) -> list[Partition]:
        """Returns the partitions to stop reading, since they are too far ahead of the others.

        One that has more than its share of `limit` keeps its records. Only while more than `limit` bytes
        wait all the same are the latest batches forgotten, which means reading them twice.
        """
        before = set(self._shed)
        numbers = sorted(self._batches) if self.size > limit else []
        while self.size > limit and len(numbers) > 1:
            number = numbers.pop()
            for segment in reversed(self._remove(self._batches.pop(number))):
                progress = self._partitions[segment.partition]
                progress.position, progress.last = progress.waiting.pop(), number
                self._shed[segment.partition] = self._shed.get(segment.partition, 0) + segment.size
        if self.size > limit // 3 and self._batches:
            next_batch, share = min(self._batches), self._share_of(limit)
            for partition, progress in self._partitions.items():
                if progress.last > next_batch and progress.size > share:
                    self._shed.setdefault(partition, 0)
        return list(self._shed.keys() - before)

    def refill(self, limit: int) -> dict[Partition, int]:
        """Where to read on, in the partitions whose turn is near. Call it after each release."""
        if not self._shed:
            return {}
        room, share = limit // 2 - self.size, self._share_of(limit)
        forgotten = [self._partitions[each].last for each, size in self._shed.items() if size]
        # Every partition that may hold more of this batch is read, or nothing would be released again.
        next_batch = min([*self._batches, *forgotten], default=0)
        offsets = {}
        for partition in sorted(self._shed, key=lambda each: self._partitions[each].last):
            progress = self._partitions[partition]
            if progress.last > next_batch and (room <= 0 or progress.size > share // 2):
                continue
            room -= self._shed.pop(partition)
            offsets[partition] = progress.position
        return offsets

    def _share_of(self, limit: int) -> int:
        """A third is left for what waits before any partition is stopped. Idle partitions need no room."""
        busy = sum(bool(each.waiting) or each.is_short_of_end for each in self._partitions.values())
        return limit * 2 // 3 // max(busy, 1)

    def _take(self, numbers: list[int]) -> Release[Record]:
        batches = [self._loose, *map(self._batches.pop, numbers)]
        self._loose = _Batch()
        self.released = max([self.released, *numbers])
        segments = [segment for batch in batches for segment in self._remove(batch)]
        for segment in segments:
            self._partitions[segment.partition].waiting.popleft()
            self._moved.add(segment.partition)
        starts, ends = {}, {}
        for partition in self._moved:
            progress = self._partitions[partition]
            if (end := progress.waiting[0] if progress.waiting else progress.position) > progress.released:
                starts[partition], ends[partition], progress.released = progress.released, end, end
        self._moved = set()
        return Release(segments, starts, ends, self._span is not None)

    def _remove(self, batch: _Batch[Record]) -> list[Segment[Record]]:
        self.records -= batch.records
        self.size -= batch.size
        for segment in batch.segments:
            self._partitions[segment.partition].size -= segment.size
        return batch.segments
