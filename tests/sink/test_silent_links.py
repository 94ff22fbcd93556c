"""SIGTERM does not wait for a MySQL that has gone silent."""

import sys

import pytest

from tests.sink.handlers import JOURNAL
from tests.support.outbox import Outbox

# With no read timeout, only the shutdown can end the wait.
PATIENT_RELAY = """
from relay.cli.main import main
from relay.mysql.session import Session

patient = Session.set_read_timeout
Session.set_read_timeout = lambda session, seconds: patient(session, None)
main()
"""


@pytest.fixture
def proxy(mysql, make_proxy):
    return make_proxy(mysql.port)


@pytest.mark.slow
def test_sink_ends_cleanly_and_loses_nothing(sink, relay, target, proxy):
    sink.url = target.url_through(proxy)
    sink.send(("a", "1"))
    running = relay.spawn(sys.executable, "-c", PATIENT_RELAY, *sink.arguments(*JOURNAL))
    sink.wait_for_journal(1)
    proxy.silence()
    sink.send(("a", "2"))

    assert running.stop().code == 0

    proxy.restore()
    sink.drain(*JOURNAL)
    assert sink.journal() == ["1", "2"]


def test_outbox_relay_ends_cleanly(db, kafka, topics, relay, proxy):
    outbox = Outbox(db, kafka.bootstrap, topics, relay)
    outbox.url = db.url_through(proxy)
    running = relay.spawn(sys.executable, "-c", PATIENT_RELAY, *outbox.arguments())
    outbox.insert(1)
    outbox.wait_for(1)
    proxy.silence()

    assert running.stop().code == 0
