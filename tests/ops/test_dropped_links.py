"""The link to MySQL drops at each statement of a term in turn, and the relay still gets there."""

import pytest

from tests.stream.support import Capture, created, insert
from tests.support.outbox import Outbox
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def outlast(running, topics, topic):
    wait_until(
        lambda: not running.running or len(topics.read(topic)) == 2,
        "the second record",
        timeout=800,
        interval=2,
    )
    assert running.stop().code == 0


def test_outbox(db, mysql, kafka, topics, relay, make_proxy):
    proxy = make_proxy(mysql.port)
    outbox = Outbox(db, kafka.bootstrap, topics, relay)
    outbox.url = db.url_through(proxy)
    running = outbox.start()
    outbox.insert(1)
    outbox.wait_for(1)

    proxy.cut_ever_later()
    running.wait_for_log("Trying again")
    outbox.insert(2)

    outlast(running, topics, outbox.topic)
    assert outbox.published_keys() == ["1", "2"]


def test_change_capture(db, mysql, kafka, topics, relay, make_proxy):
    proxy = make_proxy(mysql.port)
    capture = Capture(db, kafka, topics, relay)
    capture.drain()
    capture.url = db.url_through(proxy)
    running = capture.start()
    db.execute(insert(1))
    capture.wait_for(1)

    proxy.cut_ever_later()
    running.wait_for_log("Trying again")
    db.execute(insert(2))

    outlast(running, topics, capture.topic())
    assert capture.changes() == created(1, 2)
