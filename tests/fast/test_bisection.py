"""Batch bisection against a database in memory: dead letters, the per-key queue and the limit."""

import random
from contextlib import suppress
from itertools import count, pairwise

import pytest
from confluent_kafka import Message

from relay.core.errors import BadRecord, Retry, Stop
from relay.sink.applier import Applier
from relay.sink.dead_letters.bisection import Bisection
from relay.sink.dead_letters.table import DeadLetter
from relay.sink.errors import Duplicate, Unexplained

ERRORS = {b"bad": BadRecord, b"duplicate": Duplicate, b"bug": Unexplained, b"outage": Retry}


class Sink(Applier):
    """Plays the applier, the connection and the table of dead letters. A record's value says how it fails."""

    description = "table latest"
    group = "views"

    def __init__(self, *, supersedes=False, limit=1000):
        self.supersedes, self.limit = supersedes, limit
        self.session = self
        self.applied, self.dead_letters = [], []
        self.attempts = 0
        self._savepoints = {}
        self._offsets, self._ids = count(), count(1)

    def send(self, *records):
        """Applies one batch. Each record is "KEY VALUE" or "KEY VALUE PARTITION", and the key - is none."""
        runs = {}
        for text in records:
            key, value, partition = [*text.encode().split(), 0][:3]
            place = {"topic": "t", "partition": int(partition), "offset": next(self._offsets)}
            record = Message(key=None if key == b"-" else key, value=value, **place)
            runs.setdefault(("t", int(partition)), []).append(record)
        write = None
        with suppress(BadRecord):
            write = self.prepare(runs)
        Bisection(self, self, self, self.limit).apply(runs, write)

    def stored(self):
        return [(each.offset, "waits" if each.waiting else "failed") for each in self.dead_letters]

    def prepare(self, runs):
        records = [record for run in runs.values() for record in run]
        if any(record.value() == b"junk" for record in records):
            raise BadRecord("It cannot be decoded.")
        return lambda: self._write(records)

    def _write(self, records):
        self.attempts += 1
        for record in records:
            # Before it fails, so that a missing rollback shows.
            self.applied.append(record.offset())
            if error := ERRORS.get(record.value()):
                raise error("It is refused.")

    def execute(self, statement):
        verb, *_, name = statement.split()
        if verb == "SAVEPOINT":
            self._savepoints[name] = len(self.applied)
        else:
            del self.applied[self._savepoints[name] :]

    def count(self, *, waiting_too):
        return sum(waiting_too or not each.waiting for each in self.dead_letters)

    def failed(self, topics):
        return [each for each in self.dead_letters if each.topic in topics and not each.waiting]

    def add(self, failures):
        for record, cause in failures:
            place = ("t", record.partition(), record.offset())
            self.dead_letters.append(
                DeadLetter(next(self._ids), self.group, *place, 0, record.key(), cause, cause is None, None)
            )

    def remove(self, ids):
        self.dead_letters = [each for each in self.dead_letters if each.id not in ids]


def test_good_batch_is_written_at_once():
    sink = Sink()

    sink.send("a ok", "b ok 1", "a ok")

    assert (sink.applied, sink.attempts, sink.stored()) == ([0, 2, 1], 1, [])


def test_one_bad_record_is_found_by_halving():
    sink = Sink()

    sink.send(*(f"{n} {'bad' if n == 700 else 'ok'}" for n in range(1024)))

    assert sink.applied == [*range(700), *range(701, 1024)]
    assert (sink.stored(), sink.attempts) == ([(700, "failed")], 1 + 2 * 10)


def test_later_events_of_a_key_queue_behind_its_dead_letter():
    sink = Sink()

    sink.send("a ok", "a bad", "b ok", "a ok")
    sink.send("a ok", "b ok")

    assert (sink.applied, sink.stored()) == ([0, 2, 5], [(1, "failed"), (3, "waits"), (4, "waits")])


@pytest.mark.parametrize("supersedes", [False, True])
def test_records_without_a_key_neither_queue_nor_replace_each_other(supersedes):
    sink = Sink(supersedes=supersedes)

    sink.send("- bad", "- ok")
    sink.send("- ok")

    assert (sink.applied, sink.stored()) == ([1, 2], [(0, "failed")])


def test_later_change_of_a_mirrored_row_replaces_its_dead_letter():
    sink = Sink(supersedes=True)

    sink.send("a bad", "b bad", "c bad", "c ok")
    sink.send("a ok", "b junk")

    assert (sink.applied, sink.stored()) == ([3, 4], [(5, "failed")])


def test_duplicate_key_gets_one_more_try():
    sink = Sink()

    sink.send("a duplicate")

    assert (sink.attempts, sink.stored()) == (2, [(0, "failed")])


@pytest.mark.parametrize(
    ("value", "error", "words"), [("bug", Stop, "t, partition 0, offset 1"), ("outage", Retry, "refused")]
)
def test_bug_or_outage_makes_no_dead_letter(value, error, words):
    sink = Sink()

    with pytest.raises(error, match=words):
        sink.send("a ok", f"b {value}")

    assert sink.stored() == []


def test_batch_over_the_limit_stops_before_it_is_searched_to_its_end():
    sink = Sink(limit=2)

    with pytest.raises(Stop, match=r"offset 2: .* One batch alone has more than 2 bad records"):
        sink.send(*(f"{n} bad" for n in range(1000)))

    assert sink.stored() == []
    assert sink.attempts < 20


def test_stored_dead_letters_count_towards_the_limit_but_do_not_stop_good_records():
    sink = Sink(limit=2)
    sink.send("a bad", "b bad")
    sink.send("c ok", "a ok")

    with pytest.raises(Stop, match="With the 2 that are stored"):
        sink.send("d bad")

    assert sink.stored() == [(0, "failed"), (1, "failed"), (3, "waits")]


def test_queues_may_hold_a_hundred_times_the_limit():
    sink = Sink(limit=1)
    sink.send("a bad", *["a ok"] * 99)
    sink.send("a ok")

    with pytest.raises(Stop, match="holds 101 dead letters"):
        sink.send("a ok")


@pytest.mark.parametrize("supersedes", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_any_batching_ends_as_if_each_record_had_come_alone(seed, supersedes):
    chance = random.Random(seed)
    events = [
        (chance.randrange(12), chance.choices(["ok", "bad", "junk"], [20, 2, 1])[0]) for _ in range(120)
    ]
    sink = Sink(supersedes=supersedes)

    cuts = [0, *sorted(chance.sample(range(1, len(events)), chance.randrange(8))), len(events)]
    for start, end in pairwise(cuts):
        sink.send(*(f"{key} {value} {key % 3}" for key, value in events[start:end]))

    for key in range(12):
        applied, queue = [], []
        for offset, (_, value) in filter(lambda each: each[1][0] == key, enumerate(events)):
            if supersedes:
                queue.clear()
            if queue or value != "ok":
                queue.append((offset, "waits" if queue else "failed"))
            else:
                applied.append(offset)
        assert [offset for offset in sink.applied if events[offset][0] == key] == applied
        assert [each for each in sink.stored() if events[each[0]][0] == key] == queue
