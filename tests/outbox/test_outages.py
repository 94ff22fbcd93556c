import psutil
import pytest

from tests.support.outbox import Outbox, texts
from tests.support.waiting import wait_until


def test_mysql_restart_is_waited_out(own_mysql, make_db, kafka, topics, relay):
    mysql = own_mysql()
    outbox = Outbox(make_db(server=mysql), kafka.bootstrap, topics, relay)
    running = outbox.start()
    outbox.insert(1)
    outbox.wait_for(1)

    mysql.stop()
    running.wait_for_log("Trying again")
    mysql.start()
    outbox.insert(2)

    outbox.wait_for(2)
    assert running.stop().code == 0
    assert outbox.published_keys() == ["1", "2"]


@pytest.mark.slow
def test_deleted_topic_is_made_again_and_no_other_is_blamed(outbox):
    running = outbox.start()
    outbox.insert(1)
    outbox.wait_for(1)

    outbox.topics.delete(outbox.topic)
    outbox.insert(2)

    outbox.wait_for(1)
    assert outbox.published_keys() == ["2"]
    assert "Purged in queue" not in running.stderr


def test_lost_acknowledgements_and_a_dead_broker_are_waited_out(proxied_kafka, make_topics, db, relay):
    kafka, proxy = proxied_kafka
    outbox = Outbox(db, proxy.address, make_topics(kafka), relay)
    running = outbox.start("--retention", "0")
    outbox.insert(0)
    outbox.wait_for(1)

    proxy.silence(replies_only=True)
    outbox.insert(*range(1, 2000))
    proxy.cut()
    proxy.restore()
    outbox.wait_for(2000)
    kafka.kill()
    outbox.insert(*range(2000, 4000))
    kafka.start()

    outbox.wait_until_only([4000])
    assert running.stop().code == 0
    outbox.topics = make_topics(kafka)
    assert outbox.published_keys() == texts(range(4000))


@pytest.mark.slow
def test_relay_ends_cleanly_while_the_broker_is_away(proxied_kafka, make_topics, db, relay):
    kafka, proxy = proxied_kafka
    outbox = Outbox(db, proxy.address, make_topics(kafka), relay)
    running = outbox.start()
    outbox.insert(0)
    outbox.wait_for(1)
    proxy.cut()
    outbox.insert(1)

    assert running.stop().code == 0

    proxy.restore()
    outbox.drain()
    assert outbox.published_keys() == ["0", "1"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_broker_that_is_down_for_minutes_is_waited_out(own_kafka, make_topics, db, relay):
    kafka = own_kafka()
    outbox = Outbox(db, kafka.bootstrap, make_topics(kafka), relay)
    running = outbox.start("--retention", "0")
    outbox.insert(0)
    outbox.wait_for(1)

    memory = psutil.Process(running.pid).memory_info
    before = memory().rss

    kafka.kill()
    outbox.insert(*range(1, 100_000), payload=bytes(2000))
    wait_until(lambda: running.stderr.count("Trying again") >= 10, "ten failed attempts", timeout=400)
    assert len(outbox.ids()) == 100_000
    assert memory().rss - before < 100_000_000, "Half of the backlog"
    kafka.start()

    outbox.wait_until_only([100_000])
    outbox.topics = make_topics(kafka)
    assert outbox.published_keys() == texts(range(100_000))


def test_locked_table_is_named_and_waited_out(outbox):
    running = outbox.start()
    running.wait_for_log("leading")

    outbox.db.execute("LOCK TABLES outbox WRITE")
    running.wait_for_log("Trying again")
    outbox.insert(1)
    outbox.db.execute("UNLOCK TABLES")

    outbox.wait_for(1)
    assert "Lock wait timeout" in running.stderr


def test_interrupted_drain_does_not_pass_for_a_finished_one(outbox):
    outbox.insert(1, 2)
    locker = outbox.begin()
    locker.cursor().execute("SELECT id FROM outbox WHERE id = 1 FOR UPDATE")
    draining = outbox.start("--drain", "--retention", "0")
    draining.wait_for_log("leading")

    result = draining.stop()

    assert (result.code, "interrupted" in result.stderr) == (1, True)


def test_table_that_is_locked_at_the_start_is_waited_out(outbox):
    outbox.insert("first")
    locker = outbox.db.connect().cursor()
    locker.execute("LOCK TABLES outbox WRITE")

    running = outbox.start("--drain")
    running.wait_for_log("Lock wait timeout")
    locker.execute("UNLOCK TABLES")

    assert running.wait().code == 0
    assert outbox.published_keys() == ["first"]
