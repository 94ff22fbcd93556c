"""Kafka clients hold sockets and threads. Each is closed, and none is left to the garbage collector."""

import psutil
import pytest

from tests.ops.shop import Site
from tests.sink.handlers import JOURNAL
from tests.sink.pipelines import EventSink
from tests.support.outbox import Outbox
from tests.support.waiting import wait_until

ROUNDS = 7


@pytest.fixture(autouse=True)
def without_collector(relay, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import gc; gc.disable()")
    relay.env["PYTHONPATH"] = str(tmp_path)


def open_files(running):
    return psutil.Process(running.pid).num_fds()


def assert_back_to(before, running):
    # One client takes five or more, and a few come and go.
    wait_until(lambda: open_files(running) < before + 15, f"about {before} open files", timeout=20)


def test_relay_keeps_no_client_of_an_ended_term(db, mysql, kafka, topics, relay, make_proxy):
    outbox = Outbox(db, kafka.bootstrap, topics, relay)
    proxy = make_proxy(mysql.port)
    outbox.url = db.url_through(proxy)
    running = outbox.start()
    counts = []
    for outage in range(1, ROUNDS + 1):
        outbox.kind = f"{db.name}-{outage}"
        outbox.insert(outage)
        topics.wait_for(f"outbox.event.{outbox.kind}", 1)
        counts.append(open_files(running))
        proxy.cut()
        proxy.restore()
        running.wait_for_log("Trying again", count=outage)
    outbox.kind = db.name
    outbox.insert("last")
    outbox.wait_for(1)

    assert_back_to(counts[0], running)


def test_sink_keeps_no_client_from_before_an_outage(make_db, mysql, kafka, topics, relay, make_proxy, name):
    sink = EventSink(relay, make_db("target"), kafka, topics, name)
    proxy = make_proxy(mysql.port)
    sink.url = sink.target.url_through(proxy)
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL, "--backoff", "fixed", "--retry-delay", "10ms")
    sink.wait_for_journal(1)
    before = open_files(running)

    proxy.cut()
    sink.send(("a", "2"))
    running.wait_for_log("Trying again", count=3 * ROUNDS)
    proxy.restore()
    sink.wait_for_journal(2)

    assert_back_to(before, running)


def test_page_keeps_no_client_of_a_request(kafka, topics, relay, name):
    topics.write(topics.create(name), [b"x"])
    site = Site(relay.start("ui", "--brokers", kafka.bootstrap, "--listen", "0"))
    before = open_files(site.process)

    for _ in range(ROUNDS):
        for view in ("topic", "records"):
            assert site.get(f"/api/{view}?name={name}").status == 200
            assert site.get(f"/api/{view}?name={name}-missing").status == 400

    assert_back_to(before, site.process)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_command_keeps_clients_after_outages_of_kafka(proxied_kafka, make_topics, db, make_db, relay):
    kafka, proxy = proxied_kafka
    topics = make_topics(kafka)
    outbox = Outbox(db, proxy.address, topics, relay)
    sink = EventSink(relay, make_db("target"), kafka, topics, db.name)
    sink.brokers = proxy.address
    outbox.insert(0)
    publisher, applier = outbox.start(), sink.start(*JOURNAL)
    sink.wait_for_journal(1)
    reaching = ("--brokers", proxy.address)
    site = Site(relay.start("ui", *reaching, "--listen", "0"))
    consumer = relay.start("consume", outbox.topic, *reaching, "--from-beginning")
    replay = relay.start("replay", *reaching, "--from", outbox.topic, "--to", "copy", "--follow")
    topics.wait_for("copy", 1)
    consumer.wait_for_log("{}")
    before = {each: open_files(each) for each in (publisher, applier, site.process, consumer, replay)}

    for outage in range(1, 5):
        retries = publisher.stderr.count("Trying again")
        proxy.cut()
        outbox.insert(outage)
        publisher.wait_for_log("Trying again", count=retries + 1)
        proxy.restore()
        sink.wait_for_journal(outage + 1)
        topics.wait_for("copy", outage + 1)
        # The reporters then start anew too.
        topics.delete("relay.status")
        wait_until(lambda: "relay.status" in topics.names(), "the status topic")

    for running, count in before.items():
        assert_back_to(count, running)
