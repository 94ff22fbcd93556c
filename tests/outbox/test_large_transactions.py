"""Each poll steps over every row that waits for its commit, so polls must be few meanwhile."""

from itertools import islice

import pytest

from relay.core.activity import Activity
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.routing import Router
from relay.poller.source import OutboxSource

ROWS = 30_000
TURNS = 40
POLLS = (
    "SELECT count_read FROM performance_schema.table_io_waits_summary_by_table"
    " WHERE object_schema = DATABASE() AND object_name = 'outbox'"
)


def keys(batches):
    return [key for batch in batches for run in batch.runs for key in run.keys]


@pytest.mark.parametrize("in_a_gap", [False, True])
def test_outbox_is_hardly_read_while_many_rows_wait_for_their_commit(outbox, in_a_gap):
    outbox.insert("first")
    slow = outbox.begin()
    outbox.insert(*range(ROWS), connection=slow)
    outbox.insert(*["second"] * in_a_gap)
    source = OutboxSource(
        Database.from_url(outbox.url), Router(), 3600, Activity("outbox", outbox.kind), drain=False
    )

    with Admin(Cluster(outbox.brokers)) as topics:
        batches = source.open(None, topics)

        def reads_in(turns):
            before = outbox.db.scalar(POLLS)
            assert keys(islice(batches, turns)) == []
            return outbox.db.scalar(POLLS) - before

        assert keys(islice(batches, TURNS)) == [b"first", *[b"second"] * in_a_gap]
        # A poll reads at least the cursor's row, and one that comes by the clock spoils only one try.
        assert any(reads_in(10) == 0 for _ in range(10))

        outbox.insert("meanwhile")
        assert next(filter(None, (keys([batch]) for batch in batches))) == [b"meanwhile"]
        slow.commit()
        late = []
        while len(late) < ROWS:
            late += keys([next(batches)])
        batches.close()

    assert late == [b"%d" % key for key in range(ROWS)]
