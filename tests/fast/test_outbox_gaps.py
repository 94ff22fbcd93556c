"""The outbox's position, its gap proofs and its throttle, with a model of the server and a clock."""

import random
from datetime import datetime

import pytest

from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.mysql.catalog import TableCounters
from relay.mysql.metadata_locks import Lock, LocksHidden, RecordingOff
from relay.poller import gaps
from relay.poller.gaps import GapProver
from relay.poller.poller import GAP_TIMEOUT, MOST_GAPS, GapAlarm
from relay.poller.position import OutboxPosition, span_holding
from relay.poller.preflight import NotPrimary
from relay.poller.throttle import Throttle

NO_GRANT = LocksHidden("The user may not see MySQL's locks.", "GRANT it.")


class Server:
    """Answers as `OutboxProbe` does. Each transaction inserts one row, and is known by that row's id."""

    def __init__(self, hidden=None):
        self.hidden, self.is_replica = hidden, False
        self.last_id = 0
        # An INSERT has taken its id; it has written its row; its transaction has committed.
        self.inserting, self.written, self.committed = set(), set(), set()

    def take_id(self):
        self.last_id += 1
        self.inserting.add(self.last_id)
        return self.last_id

    def write(self, row_id):
        self.inserting.remove(row_id)
        self.written.add(row_id)

    def end(self, row_id, *, commit):
        self.inserting.discard(row_id)
        self.written.discard(row_id)
        if commit:
            self.committed.add(row_id)

    def insert(self, *, commit=True):
        self.end(self.take_id(), commit=commit)

    def require_primary(self):
        if self.is_replica:
            raise NotPrimary("It is a replica.")

    def statements(self):
        return len(self.inserting)

    def locks(self):
        if self.hidden:
            raise self.hidden
        writers = [Lock("SHARED_WRITE", each, each, 0) for each in self.inserting | self.written]
        return [Lock("SHARED_READ", 0, 0, 0), *writers], self.statements()

    def occupied_ids(self, spans, limit):
        return sorted(each for each in self.written | self.committed if span_holding(spans, each))[:limit]


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize("hidden", [None, NO_GRANT], ids=["locks", "no-locks"])
@pytest.mark.parametrize("seed", range(20))
def test_every_committed_row_is_published_once_and_no_gap_outlives_its_writer(seed, hidden, monkeypatch):
    monkeypatch.setattr(gaps, "_IDS_PER_LOOK", 3)
    chance, server = random.Random(seed), Server(hidden)
    prover, position, published = GapProver(server), OutboxPosition("token"), []

    def poll():
        nonlocal position
        if ids := sorted(each for each in server.committed if not position.is_published(each)):
            published.extend(ids)
            position = position.after(ids, "event", "now")
        if position.gaps:
            still_open = prover.open_gaps(position.gaps, max(server.committed))
            position = OutboxPosition.decode(position.encode() | {"gaps": list(map(list, still_open))})

    for _ in range(300):
        step = chance.random()
        if step < 0.25:
            server.take_id()
        elif step < 0.55 and server.inserting:
            server.write(chance.choice(sorted(server.inserting)))
        elif step < 0.85 and server.written:
            server.end(chance.choice(sorted(server.written)), commit=chance.random() < 0.7)
        else:
            poll()
    for row_id in server.inserting | server.written:
        server.end(row_id, commit=True)
    poll()

    assert sorted(published) == sorted(server.committed)
    assert list(position.gaps) == []


def test_late_row_splits_its_gap_and_leaves_the_cursor():
    position = OutboxPosition("token").after([1, 7], "seventh", "now").after([4], "fourth", "later")

    assert position == OutboxPosition("token", 7, "seventh", "now", [(2, 3), (5, 6)])


def test_gap_closes_on_a_table_that_is_never_idle_once_its_earlier_writers_have_ended():
    server = Server()
    prover = GapProver(server)
    server.insert(commit=False)
    server.insert()
    earlier = server.take_id()
    assert prover.open_gaps([(1, 1)], 2) == [(1, 1)]
    server.take_id()
    assert prover.open_gaps([(1, 1)], 2) == [(1, 1)]

    server.end(earlier, commit=False)

    assert prover.open_gaps([(1, 1)], 2) == []


def test_locks_that_went_unrecorded_prove_nothing_until_the_table_is_idle():
    server = Server(RecordingOff("Recording is off.", "Turn it on."))
    prover = GapProver(server)
    server.insert(commit=False)
    server.insert()
    writer = server.take_id()
    prover.open_gaps([(1, 1)], 2)
    server.hidden = None
    for _ in range(3):
        server.end(writer, commit=False)
        writer = server.take_id()
        assert prover.open_gaps([(1, 1)], 2) == [(1, 1)]
    assert prover.cannot_see_locks

    server.end(writer, commit=False)

    assert (prover.open_gaps([(1, 1)], 2), prover.cannot_see_locks) == ([], False)


def test_silence_on_a_replica_closes_no_gap():
    server = Server()
    server.is_replica = True

    with pytest.raises(NotPrimary):
        GapProver(server).open_gaps([(1, 1)], 2)


def alarm_on_a_busy_table(hidden=None):
    server, clock, activity = Server(hidden), Clock(), Activity("outbox", "shop")
    prover = GapProver(server)
    server.take_id()
    prover.open_gaps([(1, 1)], 2)
    return GapAlarm(prover, "db:3306/shop", activity, clock), clock, activity


def test_gap_is_reported_after_ten_seconds_and_until_it_closes():
    alarm, clock, activity = alarm_on_a_busy_table()
    notices = []
    for seconds, open_gaps in [(0, [(1, 1)]), (9, [(1, 1)]), (2, [(1, 1), (5, 5)]), (1, [(5, 5)])]:
        clock.now += seconds
        alarm.check(open_gaps)
        notices.append(activity.notices.get("gaps"))

    notice = "Id 1 may still commit. A transaction that wrote to the outbox is still open. End it."
    assert notices == [None, None, notice, None]


def test_too_many_gaps_stop_only_a_relay_that_cannot_see_locks():
    many = [(1, 1)] * (MOST_GAPS + 1)
    alarm, clock, activity = alarm_on_a_busy_table()
    for _ in range(3):
        alarm.check(many)
        clock.now += GAP_TIMEOUT
    assert activity.open_gaps == len(many)

    alarm, clock, _ = alarm_on_a_busy_table(NO_GRANT)
    for _ in range(2):
        alarm.check(many)
        clock.now += GAP_TIMEOUT
    with pytest.raises(Stop, match="GRANT it"):
        alarm.check(many)


class Throttled:
    def __init__(self, next_id):
        self.clock = Clock()
        self.counters = TableCounters(next_id, datetime(2024, 1, 1), True)
        self.throttle = Throttle(lambda: self.counters, self.clock)

    def wait(self, poll_seconds, open_gaps=()):
        """How long the throttle holds back the poll that follows one of this duration."""
        self.throttle.note_poll(poll_seconds, open_gaps, newest_id=10)
        started = self.clock.now
        while not self.throttle.allows_poll():
            self.clock.now += 0.01
        return self.clock.now - started


def test_few_uncommitted_ids_delay_no_poll():
    assert Throttled(next_id=500).wait(1.0) == 0


def test_ids_in_gaps_count_as_uncommitted():
    assert Throttled(next_id=11).wait(0.1, [(1, 20_000)]) == pytest.approx(0.3, abs=0.02)


def test_large_open_transaction_delays_polls_until_a_commit_or_a_time_limit():
    outbox = Throttled(next_id=1_000_000)
    assert outbox.wait(0.02) == pytest.approx(0.06, abs=0.02)
    # It looks for a commit ten times a second.
    assert 4 <= outbox.wait(0.02) < 4.15
    assert 2 <= outbox.wait(0.001) < 2.15
    assert 10 <= outbox.wait(60) < 10.15

    outbox.counters = TableCounters(1_000_000, datetime(2024, 1, 2), False)

    assert outbox.wait(0.02) == pytest.approx(0.06, abs=0.02)
    # Another commit in the same second would not change the time, so the relay polls again.
    assert outbox.wait(0.02) == pytest.approx(0.06, abs=0.02)
