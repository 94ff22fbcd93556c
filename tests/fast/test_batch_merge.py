"""The merge of a relay's batches, against a model of Kafka in which everything happens in any order."""

import random
from collections import Counter

import pytest

from relay.model.batch_mark import BatchMark
from relay.sink.runtime.merge import BatchMerge, Segment

LIMIT = 30
LARGEST_BATCH = 8


class Log:
    """A relay and its topics. A record is (batch, source transaction, mark). None is a marker."""

    def __init__(self, rng):
        self.rng = rng
        self.partitions = {(topic, n): [] for topic in "abc" for n in range(rng.randint(1, 3))}
        # The offsets below which a partition can be read, which a commit moves one partition at a time.
        self.stable = dict.fromkeys(self.partitions, 0)
        self.announced = []
        self.sizes = Counter()
        self.number = self.transaction = 0
        self.span_start = None

    def publish(self, may_continue=True):
        rng = self.rng
        self.number += rng.randint(1, 3)
        continues = may_continue and rng.random() < (0.8 if self.span_start else 0.15)
        was_in_span, self.span_start = (
            self.span_start,
            (self.span_start or self.number) if continues else None,
        )
        mark = BatchMark(self.number, self.span_start)
        # A batch may lie wholly in topics that this sink does not read.
        for partition in rng.choices(list(self.partitions), k=rng.randint(0, LARGEST_BATCH)):
            self.partitions[partition] += [None] * (rng.random() < 0.2) + [
                (self.number, self.transaction, mark)
            ]
            self.sizes[self.transaction] += 1
        for records in self.partitions.values():
            records += [None] * (rng.random() < 0.3)
        self.transaction += not continues
        if was_in_span and not continues:
            self.announced.append(self.number)


class Reader:
    def __init__(self, log, rng):
        self.log, self.rng = log, rng
        self.merge = BatchMerge(dict.fromkeys(log.partitions, 0))
        self.reading = dict.fromkeys(log.partitions, 0)
        self.offsets = dict(self.reading)
        self.schemas_read = 0
        self.applied = []
        self.is_open = False

    def stabilise(self):
        partition = self.rng.choice(list(self.log.partitions))
        self.log.stable[partition] = len(self.log.partitions[partition])

    def fetch(self):
        if not self.reading:
            return
        partition = self.rng.choice(list(self.reading))
        start = self.reading[partition]
        end = self.reading[partition] = max(
            min(start + self.rng.randint(1, 9), self.log.stable[partition]), start
        )
        for offset in range(start, end):
            if record := self.log.partitions[partition][offset]:
                self.merge.add(Segment(partition, offset, offset + 1, [record], 1), record[2])
        self.merge.advance(partition, end)
        for each in self.merge.shed(LIMIT):
            del self.reading[each]
        assert self.merge.size <= LIMIT

    def read_schemas(self):
        self.schemas_read = self.rng.randint(self.schemas_read, len(self.log.announced))
        if self.schemas_read:
            self.merge.note_boundary(self.log.announced[self.schemas_read - 1])
        self.merge.note_schemas(self.schemas_read)

    def ask(self):
        if self.merge.needs_ends:
            ends = {partition: len(records) for partition, records in self.log.partitions.items()}
            self.merge.note_ends(ends, len(self.log.announced))

    def release(self):
        release = self.merge.release(self.rng.randint(1, 20), 100, only_full=self.rng.random() < 0.3)
        if release is None:
            return
        self.reading |= self.merge.refill(LIMIT)
        records = [record for segment in release.segments for record in segment.records]
        assert release.starts == {each: self.offsets[each] for each in release.ends}
        passed = [self.log.partitions[each][release.starts[each] : end] for each, end in release.ends.items()]
        assert sorted(records) == sorted(record for each in passed for record in each if record)
        self.offsets |= release.ends
        self.applied += records
        self.is_open = release.continues
        published = sorted(record for each in self.log.partitions.values() for record in each if record)
        assert self.applied == [record for record in published if record[0] <= self.merge.released]
        # Not even an open transaction may wait for the relay.
        assert all(transaction < self.log.transaction for _, transaction, _ in records)
        if not release.continues:
            counts = Counter(transaction for _, transaction, _ in self.applied)
            assert counts == {transaction: self.log.sizes[transaction] for transaction in counts}

    def step(self):
        steps = [self.stabilise, self.fetch, self.read_schemas, self.ask, self.release]
        self.rng.choices(steps, [2, 4, 1, 1, 2])[0]()


@pytest.mark.parametrize("seed", range(60))
def test_only_whole_transactions_commit_in_order_and_in_bounded_memory(seed):
    rng = random.Random(seed)
    log = Log(rng)
    reader = Reader(log, rng)
    for _ in range(rng.choice([0, 60])):
        log.publish()
    for _ in range(40):
        log.publish()
        for _ in range(rng.randint(0, 40)):
            reader.step()
    log.publish(may_continue=False)

    ends = {partition: len(records) for partition, records in log.partitions.items()}
    for _ in range(20_000):
        if reader.offsets == ends and not reader.is_open:
            break
        reader.step()

    assert (reader.offsets, reader.is_open, len(reader.applied)) == (ends, False, log.sizes.total())


def test_records_without_a_number_wait_only_for_those_before_them_in_their_partition():
    first, second = ("t", 0), ("t", 1)
    merge = BatchMerge({first: 0, second: 0})
    merge.add(Segment(first, 0, 1, ["old"], 1), None)
    merge.add(Segment(first, 1, 2, ["numbered"], 1), BatchMark(7))
    merge.add(Segment(first, 2, 3, ["foreign"], 1), None)

    assert [each.records for each in merge.release(10, 10).segments] == [["old"]]
    assert merge.release(10, 10) is None

    merge.note_ends({first: 3, second: 0}, 0)
    merge.note_schemas(0)

    assert [each.records for each in merge.release(10, 10).segments] == [["numbered"], ["foreign"]]


def test_span_that_ends_elsewhere_counts_as_released_to_its_end():
    """Topics that catch up go as far as `released`, so it must lie between two transactions."""
    partition = "t", 0
    merge = BatchMerge({partition: 0})
    merge.add(Segment(partition, 0, 1, ["first"], 1), BatchMark(10, 10))
    merge.add(Segment(partition, 1, 2, ["second"], 1), BatchMark(16, 16))
    merge.note_ends({partition: 2}, 0)
    merge.note_schemas(0)

    assert not merge.release(10, 10).continues
    assert merge.released == 15


def backlog(partitions, batches, limit, idle=0):
    """Reads one partition for as long as the merge lets it, then the next. Returns reads and stops."""
    busy = [("busy", n) for n in range(partitions)]
    ends = dict.fromkeys(busy, batches) | {("idle", n): 0 for n in range(idle)}
    merge = BatchMerge(dict.fromkeys(ends, 0))
    merge.note_boundary(batches)
    merge.note_ends(ends, 0)
    merge.note_schemas(0)
    reading, reads, stops = dict.fromkeys(busy, 0), 0, 0
    for _ in range(10 * partitions * batches):
        if partition := next((each for each, at in reading.items() if at < batches), None):
            at = reading[partition]
            merge.add(Segment(partition, at, at + 1, [at], 1), BatchMark(at + 1))
            reading[partition], reads = at + 1, reads + 1
            for each in merge.shed(limit):
                del reading[each]
                stops += 1
            assert merge.size <= limit
        if merge.release(limit // 2, limit, only_full=partition is not None):
            reading |= merge.refill(limit)
    assert merge.released == batches
    return reads, stops


def test_partitions_that_run_ahead_are_stopped_before_their_records_must_be_forgotten():
    reads, _ = backlog(partitions=12, batches=200, limit=240)

    assert reads < 1.2 * 12 * 200


def test_idle_partitions_take_no_room_from_a_busy_one():
    assert backlog(partitions=1, batches=500, limit=240, idle=50) == (500, 0)
