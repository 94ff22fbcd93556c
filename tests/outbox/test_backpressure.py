"""A backlog shares long transactions, but the client never holds more than a few batches of it."""

import pytest

from relay.core.activity import Activity
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.kafka.records import Run
from relay.kafka.writer import Writer
from relay.publish.loop import Publisher, Publishing
from relay.publish.source import Batch, Source

RECORD = bytes(500_000)
BATCHES = 40


class Backlog(Source):
    """Is always ready with 4 MB more, which is far quicker than any broker."""

    kind = "outbox"
    settings = {}  # noqa: RUF012
    preflight = check = is_done = explain = lambda *_: None

    def __init__(self, topic):
        self.topic = topic

    def open(self, position, topics):
        for number in range(BATCHES):
            yield Batch([Run(self.topic, [None] * 8, [RECORD] * 8)], {"number": number}, more=True)


@pytest.mark.parametrize("exactly_once", [True, False])
def test_source_waits_for_the_broker_inside_a_transaction(kafka, name, monkeypatch, exactly_once):
    monkeypatch.setattr("relay.publish.loop._TRANSACTION_SECONDS", 20)
    held = []
    write = Writer.write
    monkeypatch.setattr(
        Writer, "write", lambda self, run: (held.append(len(self._producer)), write(self, run))
    )
    activity = Activity("outbox", name)

    Publisher(
        Backlog(name), Cluster(kafka.bootstrap), Publishing(exactly_once), activity, Shutdown(), drain=True
    ).run()

    assert (activity.records, activity.position) == (8 * BATCHES, {"number": BATCHES - 1})
    assert activity.transactions < BATCHES / 10
    assert max(held) * len(RECORD) <= 16_000_000
