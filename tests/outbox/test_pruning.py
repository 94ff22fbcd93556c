from relay.core.activity import Activity
from relay.mysql.database import Database
from relay.poller.position import OutboxPosition
from relay.poller.pruner import Pruner
from tests.support.outbox import texts


def test_only_published_rows_past_the_retention_are_pruned(outbox):
    outbox.insert(*range(1, 2501))
    outbox.db.execute(
        "UPDATE outbox SET created_at = created_at - INTERVAL 31 DAY WHERE id <= 2400 AND id <> 7"
    )

    outbox.drain()

    assert outbox.published_keys() == texts(range(1, 2501))
    assert outbox.ids() == [7, *range(2401, 2501)]


def test_pruning_does_not_wait_for_an_open_transaction_nor_block_an_insert(outbox):
    outbox.insert(*range(50))
    slow = outbox.begin()
    outbox.insert("slow", connection=slow)
    outbox.insert(*range(50))

    outbox.drain("--retention", "0")
    slow.commit()

    assert outbox.ids() == [51, 101]


def test_large_rows_are_pruned_in_small_transactions(outbox):
    outbox.insert(*range(21), payload=bytes(900_000))
    activity = Activity("outbox", "name")
    position = OutboxPosition("token", 21, outbox.db.scalar("SELECT event_id FROM outbox WHERE id = 21"))

    steps = [activity.pruned for _ in Pruner(Database.from_url(outbox.url), 0, activity, position).prune()]

    assert steps == [10, 20, 20]
