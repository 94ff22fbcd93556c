"""On a compacted topic, a sink is right or stops. Kafka's real cleaner removes the tombstones."""

import signal
import time

import pytest

from scripts.servers.kafka import Kafka
from tests.sink.pipelines import EventSink, Mirror
from tests.support.advice import paste
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

RETENTION = 5
COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": str(RETENTION * 1000),
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0",
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    server = Kafka(tmp_path_factory.mktemp("kafka"), properties={"log.cleaner.backoff.ms": 200})
    try:
        yield server.start()
    finally:
        server.stop()


@pytest.fixture
def mirror(relay, db, target, broker, make_topics, name):
    mirror = Mirror(relay, db, target, broker, make_topics(broker), name)
    mirror.topics.create(mirror.topic("t"), 1, COMPACTED)
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.execute_many("INSERT INTO t VALUES (%s, 0)", [(n,) for n in range(100)])
    mirror.capture()
    return mirror


@pytest.fixture
def sink(relay, target, broker, make_topics, name):
    sink = EventSink(relay, target, broker, make_topics(broker), name)
    sink.topics.create(sink.topic, 1, COMPACTED)
    return sink


def wait_until_tombstones_are_gone(topics, topic, write):
    """Only a later record closes a segment, and only a closed segment is cleaned."""

    def are_gone():
        write()
        return all(record.value is not None for record in topics.read(topic))

    wait_until(are_gone, "the cleaner to remove the tombstones", interval=1)


def delete_half_and_compact(mirror):
    def write():
        mirror.source.execute("UPDATE t SET v = v + 1 WHERE id = 99")
        mirror.capture()

    mirror.source.execute("DELETE FROM t WHERE id < 50")
    wait_until_tombstones_are_gone(mirror.topics, mirror.topic("t"), write)


def test_mirror_that_was_away_stops_until_a_new_snapshot(mirror):
    mirror.drain()
    offsets = mirror.offsets()
    delete_half_and_compact(mirror)

    message = mirror.refusal()

    assert "may have removed deletes" in message
    assert mirror.offsets() == offsets
    mirror.resnapshot_as_told(message)


def test_mirror_that_runs_but_falls_behind_is_parked(mirror):
    running = mirror.start("--session-timeout", "5m")
    mirror.wait_until_equal(running)
    running.signal(signal.SIGSTOP)
    # It answers the fetch that was waiting, which would otherwise bring the deletes.
    mirror.source.execute("UPDATE t SET v = 1 WHERE id = 98")
    mirror.capture()
    delete_half_and_compact(mirror)

    running.signal(signal.SIGCONT)

    running.wait_for_log("may have removed deletes")


def test_new_mirror_of_a_compacted_topic_is_right(mirror):
    delete_half_and_compact(mirror)

    mirror.drain("--batch-size", "10")

    mirror.assert_equal()


def test_mirror_that_was_away_goes_on_if_nothing_was_removed(mirror, db):
    mirror.drain()
    away_until = time.monotonic() + RETENTION
    for row in range(2):
        db.execute("INSERT INTO t VALUES (%s, 0)", [100 + row])
        mirror.capture()
    wait_until(lambda: time.monotonic() > away_until + RETENTION)

    mirror.drain()

    mirror.assert_equal()


def test_table_that_was_away_stops_until_the_loss_is_accepted(sink, relay, target):
    sink.send(("a", "1"), ("b", "1"))
    sink.drain("--table", "latest")
    sink.send(("a", None))
    wait_until_tombstones_are_gone(sink.topics, sink.topic, lambda: sink.send(("c", "1")))

    message = sink.refusal("--table", "latest")

    assert "may have removed deletes" in message
    paste(relay, message, "sink")
    assert target.column("SELECT aggregate_id FROM latest") == ["a", "b", "c"]
    sink.drain("--table", "rebuilt")
    assert target.column("SELECT aggregate_id FROM rebuilt") == ["b", "c"]


def test_new_sink_that_takes_too_long_over_its_first_read_stops(sink, target):
    sink.send(("a", "1"), ("b", "1"), ("c", "1"))
    sink.fail("1", "retry")
    sink.refusal("--handler", "handlers:journal", "--max-retries", "0")
    # As if it had been stopped after its first record.
    target.execute("UPDATE _relay_offsets SET next_offset = 1")
    sink.heal()
    sink.send(("a", None))
    wait_until_tombstones_are_gone(sink.topics, sink.topic, lambda: sink.send(("d", "1")))

    assert "may have removed deletes" in sink.refusal("--handler", "handlers:journal")
