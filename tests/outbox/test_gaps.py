import pytest

from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.mysql.database import Database
from relay.poller import poller
from relay.poller.gaps import GapProver, OutboxProbe
from relay.poller.position import OutboxPosition
from tests.support.outbox import Outbox, blocked_insert, texts


def test_event_that_commits_late_is_published_and_delays_no_other(outbox):
    outbox.start()
    slow = outbox.begin()
    outbox.insert("slow", connection=slow)
    outbox.insert(*range(2, 1001))
    outbox.wait_for(999)

    slow.commit()

    outbox.wait_for(1000)
    assert outbox.published_keys() == [*texts(range(2, 1001)), "slow"]


def test_late_event_survives_a_kill_and_pruning(outbox):
    relay = outbox.start("--retention", "0")
    slow = outbox.begin()
    outbox.insert("slow", connection=slow)
    outbox.insert(*range(2, 1001))
    outbox.wait_until_only([1000])
    relay.kill()

    slow.commit()
    outbox.drain("--retention", "0")

    assert outbox.published_keys() == [*texts(range(2, 1001)), "slow"]
    assert outbox.ids() == [1000]


@pytest.mark.parametrize("grants", [(), ("SELECT ON performance_schema.metadata_locks",)])
def test_insert_that_has_an_id_but_no_row_yet_is_published(outbox, grants):
    outbox.grant(*grants)
    with blocked_insert(outbox):
        outbox.insert("fourth", "fifth")
        outbox.drain("--retention", "0")
        assert outbox.ids() == [5]

    outbox.drain()

    assert outbox.published_keys() == ["first", "third", "fourth", "fifth", "blocked"]


def test_unused_ids_leave_no_trace_in_the_position(outbox):
    outbox.db.execute("SET auto_increment_increment = 3")
    for start in range(0, 3000, 100):
        outbox.db.execute("BEGIN")
        outbox.insert(*range(start, start + 100))
        outbox.db.execute("ROLLBACK" if start % 1000 == 500 else "COMMIT")
    for _ in range(3):
        outbox.db.execute(
            "INSERT INTO outbox (aggregate_type, aggregate_id, event_type)"
            " SELECT aggregate_type, aggregate_id, 'Copied' FROM outbox"
        )

    outbox.drain()

    assert outbox.event_ids() == outbox.db.column("SELECT event_id FROM outbox ORDER BY id")
    assert outbox.position()["gaps"] == []


def test_late_transaction_larger_than_a_batch_keeps_its_order(outbox):
    slow = outbox.begin()
    outbox.insert(*range(25_000), connection=slow)
    outbox.insert("fast")
    outbox.drain()
    slow.commit()
    outbox.insert("after")

    outbox.drain()

    assert outbox.published_keys() == ["fast", *texts(range(25_000)), "after"]


def test_gap_closes_on_a_table_that_is_never_idle(outbox):
    outbox.grant("SELECT ON performance_schema.metadata_locks")
    outbox.db.execute(
        "INSERT INTO outbox (id, aggregate_type, aggregate_id, event_type) VALUES (5, 'a', 'b', 'c')"
    )
    outbox.db.execute("HANDLER outbox OPEN")
    writer = outbox.begin()
    outbox.insert("open", connection=writer)

    with Database.from_url(outbox.url).connect() as session:
        prover = GapProver(OutboxProbe(session))
        assert prover.open_gaps([(1, 4)], 5) == [(1, 4)]
        writer.commit()
        outbox.insert("next", connection=writer)
        assert prover.open_gaps([(1, 4)], 6) == []


def test_too_many_unproved_gaps_stop_the_relay_and_name_the_grant(outbox, monkeypatch):
    monkeypatch.setattr(poller, "MOST_GAPS", 10)
    monkeypatch.setattr(poller, "GAP_TIMEOUT", 0)
    outbox.db.execute("SET auto_increment_increment = 2")
    outbox.insert(*range(20))
    outbox.db.execute("HANDLER outbox OPEN")

    with Database.from_url(outbox.url).connect() as session:
        polling = poller.Poller(session, OutboxPosition("token"), Activity("outbox", "name"))
        polling.poll()
        polling.poll()
        with pytest.raises(Stop, match="GRANT") as stop:
            polling.poll()

        outbox.db.execute(str(stop.value).partition("To correct that: ")[2])
        polling.retire_gaps()
        assert polling.position.gaps == []


def test_gap_closes_while_another_databases_outbox_is_in_use(outbox, make_db):
    other = Outbox(make_db("other"), outbox.brokers, outbox.topics, outbox.relay)
    other.db.execute("HANDLER outbox OPEN")
    outbox.grant(f"SELECT ON {other.db.name}.outbox")
    outbox.db.execute("SET auto_increment_increment = 2")
    outbox.insert(1, 2)

    with Database.from_url(outbox.url).connect() as session:
        assert GapProver(OutboxProbe(session)).open_gaps([(2, 2)], 3) == []


def test_sparse_ids_still_come_many_at_a_time(outbox):
    outbox.db.execute("SET auto_increment_increment = 5000")
    outbox.insert(*range(1000))

    with Database.from_url(outbox.url).connect() as session:
        polling = poller.Poller(session, OutboxPosition("token"), Activity("outbox", "name"))
        read = [row_id for _ in range(20) for row_id in polling.poll().page.ids]

    assert read == outbox.ids()


def test_long_transaction_that_leaves_too_many_gaps_is_waited_out(outbox, monkeypatch):
    monkeypatch.setattr(poller, "MOST_GAPS", 3)
    monkeypatch.setattr(poller, "GAP_TIMEOUT", 0)
    slow = outbox.begin()
    for key in range(5):
        outbox.insert("slow", connection=slow)
        outbox.insert(key)

    with Database.from_url(outbox.url).connect() as session:
        polling = poller.Poller(session, OutboxPosition("token"), Activity("outbox", "name"))
        assert [polling.poll().page.ids for _ in range(3)] == [[2, 4, 6, 8, 10], [], []]
        slow.commit()
        assert polling.poll().page.ids == [1, 3, 5, 7, 9]
