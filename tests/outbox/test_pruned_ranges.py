"""`relay republish` never passes off a part of a range as the whole."""

import pytest

from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.kafka.writer import Writer
from relay.mysql.database import Database
from relay.poller import rows
from relay.poller.repairs.republish import EventRange, republish
from tests.support.advice import paste


def insert_aged(outbox, **days_by_key):
    for key, days in days_by_key.items():
        outbox.db.execute("SET timestamp = UNIX_TIMESTAMP() - %s * 86400", [days])
        outbox.insert(key)
        outbox.db.execute("SET timestamp = DEFAULT")


def test_rows_outlive_kafkas_default_retention_and_a_range_that_is_partly_gone_says_so(outbox):
    insert_aged(outbox, pruned=31, old=29, week=8, new=0)
    outbox.drain()
    assert outbox.ids() == [2, 3, 4]

    for start in (("--from-id", "1"), ("--to-id", "3"), ("--since", "2020-01-01T00:00:00Z")):
        message = outbox.relay.run(*outbox.command("republish", *start)).last_words(1)
        assert "no row before id 2" in message
    assert outbox.published_keys()[4:] == []

    assert "no row before id 2" in paste(outbox.relay, message, "republish").stderr
    assert outbox.published_keys()[4:] == ["old", "week", "new"]


def test_row_that_was_set_aside_is_not_missed(outbox):
    outbox.drain()
    outbox.insert("aside", "kept")
    outbox.relay.ok(*outbox.command("set-aside", "--id", "1"))
    outbox.drain()

    outbox.relay.ok(*outbox.command("republish", "--from-id", "1"))

    assert outbox.published_keys() == ["kept", "kept"]


def test_rows_that_are_pruned_during_the_run_are_missed(outbox, monkeypatch):
    outbox.insert(1, 2, 3, 4)
    outbox.drain()
    commit = Writer.commit

    def commit_and_prune(writer):
        commit(writer)
        outbox.db.execute("DELETE FROM outbox WHERE id < 4")

    monkeypatch.setattr(rows, "BATCH_ROWS", 2)
    monkeypatch.setattr(Writer, "commit", commit_and_prune)
    with pytest.raises(Stop, match=r"no row before id 4.*--from-id 3 --skip-pruned"):
        republish(
            Database.from_url(outbox.url),
            Cluster(outbox.brokers),
            EventRange(1, None, None, None),
            None,
            Activity("outbox", f"outbox-{outbox.kind}"),
            Shutdown(),
        )
