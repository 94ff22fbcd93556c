"""What may pass is waited out, and never becomes a dead letter."""

import contextlib
import re

import pymysql
import pytest

from tests.sink.handlers import JOURNAL
from tests.sink.pipelines import EventSink
from tests.support.waiting import wait_until


def test_target_that_goes_away_is_waited_for(sink, target, mysql, make_proxy):
    proxy = make_proxy(mysql.port)
    sink.url = target.url_through(proxy)
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL)
    sink.wait_for_journal(1)

    proxy.cut()
    sink.send(("a", "2"), ("a", "3"))
    running.wait_for_log("Trying again", count=3)
    proxy.restore()

    sink.wait_for_journal(3)
    assert running.stop().code == 0
    assert (sink.journal(), sink.letters()) == (["1", "2", "3"], [])


def test_link_that_drops_at_each_statement_in_turn_is_waited_out(sink, target, mysql, make_proxy):
    proxy = make_proxy(mysql.port)
    sink.url = target.url_through(proxy)
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL, "--backoff", "fixed", "--retry-delay", "1ms")
    sink.wait_for_journal(1)

    proxy.cut_ever_later()
    sink.send(("a", "2"))

    wait_until(lambda: not running.running or len(sink.journal()) == 2, "the second event")
    assert running.stop().code == 0
    assert sink.journal() == ["1", "2"]


def test_outage_while_the_sink_gets_ready_is_waited_out(sink, target):
    sink.send(("a", "1"))
    sink.drain(*JOURNAL)
    sink.send(("a", "2"))
    locker = target.connect().cursor()
    locker.execute("LOCK TABLES _relay_offsets WRITE")
    running = sink.start(*JOURNAL, "--drain")
    waiting = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting%'"
    [connection] = wait_until(lambda: target.column(waiting), "the sink to read its offsets")

    target.execute(f"KILL {connection}")
    locker.execute("UNLOCK TABLES")

    assert running.wait().code == 0
    assert sink.journal() == ["1", "2"]


def test_connections_killed_at_any_moment_neither_lose_nor_double(sink, target):
    sink.send(*(("a", str(n)) for n in range(600)))
    running = sink.start(
        *JOURNAL, "--drain", "--batch-size", "5", "--backoff", "fixed", "--retry-delay", "1ms"
    )
    for count in range(1, 500, 50):
        sink.wait_for_journal(count)
        if connection := target.scalar("SELECT IS_USED_LOCK(owner) FROM _relay_offsets LIMIT 1"):
            with contextlib.suppress(pymysql.Error):
                target.execute(f"KILL {connection}")

    assert running.wait().code == 0
    assert sink.journal() == [str(n) for n in range(600)]
    assert "Trying again" in running.stderr


def test_deadlock_and_lock_wait_timeout_are_retried(sink, target):
    sink.send(("a", "1"), ("b", "1"))
    running = sink.start("--table", "latest", "--batch-timeout", "500ms")
    sink.wait_for_owners(1)
    wait_until(lambda: sink.offsets() == [2])
    rival = target.connect(autocommit=False).cursor()
    # InnoDB rolls back the smaller transaction.
    rival.executemany("INSERT INTO journal (payload) VALUES (%s)", [("x",)] * 1000)
    lock = "SELECT * FROM latest WHERE aggregate_type = %s AND aggregate_id = %s FOR UPDATE"
    rival.execute(lock, [sink.name, "b"])
    sink.send(("a", "2"), ("b", "2"))
    target.wait_for_lock_wait()

    rival.execute(lock, [sink.name, "a"])
    running.wait_for_log("Deadlock found")
    running.wait_for_log("Lock wait timeout")
    rival.connection.rollback()

    wait_until(lambda: target.column("SELECT payload FROM latest") == [b"2", b"2"])
    assert sink.letters() == []


@pytest.mark.parametrize(
    ("kind", "delays"), [("fixed", ["0.01"] * 4), ("exponential", ["0.01", "0.02", "0.04", "0.05"])]
)
def test_max_retries_stops_the_sink_after_its_back_off(sink, kind, delays):
    sink.send(("a", "1"))
    sink.fail("1", "retry")
    retries = ["--backoff", kind, "--retry-delay", "10ms", "--max-retry-delay", "50ms", "--max-retries", "4"]

    result = sink.start(*JOURNAL, *retries).wait()

    assert result.code == 1
    assert re.findall(r"Not yet. Trying again in (\S+) s", result.stderr) == delays
    assert (sink.journal(), sink.offsets(), sink.letters()) == ([], [0], [])
    sink.heal()
    sink.drain(*JOURNAL)
    assert sink.journal() == ["1"]


@pytest.mark.slow
def test_broker_that_restarts_is_waited_for(relay, target, own_kafka, make_topics, name):
    kafka = own_kafka()
    sink = EventSink(relay, target, kafka, make_topics(kafka), name)
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL)
    sink.wait_for_journal(1)

    kafka.kill()
    running.wait_for_log("Trying again")
    kafka.start()
    sink.topics = make_topics(kafka)
    sink.send(("a", "2"))

    sink.wait_for_journal(2)
    assert sink.journal() == ["1", "2"]
