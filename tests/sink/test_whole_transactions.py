"""Every read of a mirror sees a state that its source had."""

import os
import random

import pytest

from tests.sink.bank import TABLES, Bank, audited
from tests.sink.pipelines import SHORT_SESSION, Mirror, contents, user_tables
from tests.support.waiting import wait_until

SEED = int(os.environ.get("SEED", "14"))


def test_reader_never_sees_half_a_transfer_through_a_backlog_kills_and_a_handover(mirror, db, target):
    rng = random.Random(SEED)
    bank = Bank(db, rng, accounts=3000)
    mirror.sync()

    def transfers():
        for _ in range(60):
            bank.transfer(rng.choice([1, 1, 5, 40]))

    def start_sink(instance):
        return mirror.start("--batch-size", "50", "--instance-id", instance, *SHORT_SESSION)

    with audited(target) as totals:
        relay = mirror.relay.start(*mirror.cdc)
        relay.wait_for_log("leading")
        transfers()
        # This one spans several batches.
        bank.transfer(bank.accounts)
        transfers()
        writer = start_sink("one")
        writer.wait_for_log("applying")
        transfers()
        writer.kill()
        writer = start_sink("one")
        writer.wait_for_log("applying")
        standby = mirror.start(*SHORT_SESSION)
        bank.transfer(bank.accounts)
        relay.kill()
        relay = mirror.relay.start(*mirror.cdc)
        standby.wait_for_log("standing by")
        transfers()
        mirror.wait_until_equal(relay, writer, standby)
        assert "applying" not in standby.stderr
        transfers()
        writer.kill()
        transfers()
        mirror.wait_until_equal(relay, standby)

    assert totals == {bank.total}


@pytest.mark.slow
def test_transaction_that_outgrows_the_sinks_memory_stays_whole(mirror, db, target):
    bank = Bank(db, random.Random(SEED), accounts=40_000)
    mirror.sync()
    bank.transfer(bank.accounts)
    bank.transfer()
    bank.transfer(bank.accounts)
    mirror.capture()

    with audited(target) as totals:
        mirror.drain()

    assert totals == {bank.total}
    mirror.assert_equal()


def test_transaction_that_ends_in_an_excluded_topic_is_applied_and_relays_share_a_sink(
    mirror, db, target, make_db, kafka
):
    other = Mirror(mirror.relay, make_db("other"), target, kafka, mirror.topics, f"{mirror.name}-other")
    other.source.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    Bank(db, random.Random(SEED), accounts=6000)
    mirror.capture()
    db.execute_all(
        "BEGIN", "UPDATE savings SET balance = 1 LIMIT 9", "UPDATE bonds SET balance = 2", "COMMIT"
    )
    mirror.capture()
    other.capture()

    mirror.drain("--topic", other.pattern, "--exclude-topic", "*.bonds")

    assert user_tables(target) == ["checking", "savings", "t"]
    assert contents(target, "savings") == contents(db, "savings")
    assert target.column("SELECT id FROM t") == [1]


def test_members_that_share_tables_never_share_one_tables_partitions(mirror, db, target):
    bank = Bank(db, random.Random(SEED), accounts=20)
    db.execute_all(*(f"CREATE TABLE t{n} (id INT PRIMARY KEY)" for n in range(17)))
    mirror.capture()
    members = [mirror.start("--share-tables") for _ in range(2)]
    mirror.wait_for_owners(2)
    for _ in range(20):
        bank.transfer(5)
    mirror.capture()

    wait_until(lambda: set(TABLES) <= set(user_tables(target)), "the tables")
    wait_until(lambda: all(contents(target, each) == contents(db, each) for each in TABLES), "the transfers")

    assert set(target.column("SELECT COUNT(DISTINCT owner) FROM _relay_offsets GROUP BY topic")) == {1}
    assert [each.stop().code for each in members] == [0, 0]
