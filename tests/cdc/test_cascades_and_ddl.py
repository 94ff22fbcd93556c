"""Cascades meet the other features: DDL in place, online swaps, snapshots without a key, and repairs."""

import pytest

from tests.cdc.online_tools import GhOst, pt_online_schema_change
from tests.cdc.plain_consumer import catch_up, renewed, start_live
from tests.cdc.test_cascade_records import BOTH, NULLS, digits
from tests.cdc.test_online_changes import everything_in_kafka
from tests.sink.pipelines import Mirror
from tests.support.waiting import wait_until

FAMILY = (
    "CREATE TABLE customers (id INT PRIMARY KEY, note VARCHAR(9))",
    "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, a VARCHAR(9), b VARCHAR(9), secret VARCHAR(9),"
    f" CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES customers (id) {NULLS})",
    "CREATE TABLE items (id INT PRIMARY KEY, o INT, note VARCHAR(9),"
    f" CONSTRAINT part FOREIGN KEY (o) REFERENCES orders (id) {BOTH})",
    f"INSERT INTO customers SELECT n, '' FROM {digits(20)}",
    f"INSERT INTO orders SELECT n, n % 20, 'a', 'b', 'hunter2' FROM {digits(60)}",
    f"INSERT INTO items SELECT n, n % 60, '' FROM {digits(120)}",
)
EXCLUDING = ("--exclude-column", "orders.secret")


@pytest.fixture
def mirror(relay, db, make_db, kafka, topics, name):
    return Mirror(relay, db, make_db("target"), kafka, topics, name)


def cascade(cdc, number):
    catch_up(cdc)
    cdc.db.execute_all(
        f"DELETE FROM customers WHERE id = {number}", f"DELETE FROM orders WHERE id = {number}"
    )
    catch_up(cdc)


def assert_verified(mirror):
    mirror.drain()
    mirror.relay.ok("verify", "--source", mirror.source.url, "--target", mirror.url)


def test_cascades_between_harmless_statements_cost_no_snapshot_and_leak_nothing(cdc, mirror, db):
    db.execute_all(*FAMILY)
    start_live(cdc, *EXCLUDING)

    for number, statement in enumerate(
        (
            "orders RENAME COLUMN a TO b, RENAME COLUMN b TO a",
            "orders CHANGE customer buyer INT",
            "orders MODIFY a VARCHAR(300) FIRST",
            "orders CHANGE secret token VARCHAR(9), ADD n INT DEFAULT 7",
            "orders DROP b",
            "items DROP note, RENAME COLUMN o TO parent",
            "customers MODIFY note TEXT",
        )
    ):
        db.execute(f"ALTER TABLE {statement}")
        cascade(cdc, number)

    assert renewed(cdc) == set()
    assert_verified(mirror)
    assert b"hunter2" not in everything_in_kafka(mirror)


@pytest.mark.slow
def test_cascades_are_records_again_after_online_swaps_of_a_child_and_of_a_parent(cdc, mirror, db):
    db.execute_all(*FAMILY)
    start_live(cdc, *EXCLUDING)

    pt_online_schema_change(db, "items", "MODIFY note VARCHAR(300)")
    cascade(cdc, 1)
    assert renewed(cdc) == set()

    rebuilding = "--alter-foreign-keys-method=rebuild_constraints"
    pt_online_schema_change(db, "orders", "CHANGE secret token VARCHAR(300)", rebuilding)
    cascade(cdc, 2)
    pt_online_schema_change(db, "customers", "MODIFY note VARCHAR(300)", rebuilding)
    cascade(cdc, 3)

    assert renewed(cdc) == set()
    assert_verified(mirror)
    assert b"hunter2" not in everything_in_kafka(mirror)


@pytest.mark.parametrize("cascades", [False, True])
def test_key_that_follows_a_renamed_parent_costs_a_snapshot_only_if_it_cascaded(cdc, db, cascades):
    db.execute_all(*FAMILY)
    cdc.drain("--exclude-table", "*customers")

    # As pt-online-schema-change moves a child's key to the parent's copy.
    db.execute_all(
        "CREATE TABLE new_customers (id INT PRIMARY KEY) SELECT id FROM customers",
        "RENAME TABLE customers TO old_customers, new_customers TO customers",
        *["DELETE FROM old_customers WHERE id = 1"] * cascades,
        "ALTER TABLE orders DROP FOREIGN KEY buyer,"
        f" ADD CONSTRAINT _buyer FOREIGN KEY (customer) REFERENCES customers (id) {NULLS}",
        "DROP TABLE old_customers",
    )
    cdc.drain("--exclude-table", "*customers")

    assert renewed(cdc) == ({"orders"} if cascades else set())
    cdc.assert_equal("orders", "items")


def test_gh_ost_that_discards_foreign_keys_while_the_relay_is_down_costs_a_snapshot(cdc, db):
    db.execute_all(*FAMILY)
    cdc.drain()

    run = GhOst(db, "items").prepare("MODIFY note VARCHAR(300)")
    db.execute("INSERT INTO _items_gho SELECT * FROM items")
    # gh-ost follows the binlog, so its copy keeps the rows that this removes.
    db.execute("DELETE FROM orders WHERE id = 1")
    run.swap()
    cdc.drain()

    cdc.assert_equal("items")


def test_unique_key_that_made_a_copy_lose_rows_costs_a_snapshot_although_it_is_gone(cdc, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, UNIQUE KEY pair (a, b))",
        "INSERT INTO t VALUES (1, 1, 1), (2, 1, 2)",
    )
    cdc.drain()

    GhOst(db, "t").prepare("DROP b").swap()
    db.execute("ALTER TABLE t DROP KEY pair")
    cdc.drain()

    assert db.column("SELECT id FROM t") == [1]
    assert len(cdc.fold("t", once=False)) == 1


@pytest.mark.slow
def test_cascades_and_harmless_ddl_during_snapshots_with_and_without_a_key(cdc, mirror, db):
    db.execute_all(
        *FAMILY,
        "CREATE TABLE visits (customer INT, page INT,"
        f" FOREIGN KEY (customer) REFERENCES customers (id) {BOTH})",
        f"INSERT INTO visits SELECT n % 20, n % 3 FROM {digits(300)}",
    )
    sink = mirror.start()
    relay = cdc.start("--snapshot-rate", "40")
    cdc.topics.wait_for(cdc.topic("visits"), 1)
    cdc.topics.wait_for(cdc.topic("orders"), 1)

    db.execute_all(
        "BEGIN",
        "DELETE FROM customers WHERE id IN (0, 19)",
        "UPDATE customers SET id = 40 WHERE id = 10",
        "COMMIT",
        "ALTER TABLE items RENAME COLUMN note TO remark, ADD note INT DEFAULT 3",
    )

    mirror.wait_until_equal(relay, sink)
    assert renewed(cdc) == set()


@pytest.mark.slow
def test_repair_meets_ddl_and_cascades_and_takes_a_snapshot_without_a_key(cdc, mirror, db):
    db.execute_all(*FAMILY, "CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1), (2)")
    relay = start_live(cdc, *EXCLUDING)
    mirror.drain()
    mirror.target.execute_all("UPDATE orders SET a = 'wrong'", "DELETE FROM items WHERE id < 50")
    repair = ["verify", "--source", db.url, "--target", mirror.url, "--brokers", mirror.brokers, "--repair"]
    relay.stop()
    assert mirror.relay.run(*repair, "--wait", "0").code == 4

    db.execute_all(
        "ALTER TABLE orders RENAME COLUMN a TO b, RENAME COLUMN b TO a, CHANGE secret token VARCHAR(20)",
        "ALTER TABLE items DROP note",
    )
    cdc.start(*EXCLUDING)
    mirror.start()
    wait_until(lambda: not cdc.position().get("repairs"), "the repair")
    cascade(cdc, 5)
    mirror.relay.ok(*repair[:-1])
    assert renewed(cdc) == set()

    mirror.target.execute("DELETE FROM visits WHERE page = 1 LIMIT 1")
    assert "published a new snapshot" in mirror.relay.ok(*repair, "--wait", "0").output
    assert sorted(mirror.target.column("SELECT page FROM visits")) == [1, 1, 2]
    assert renewed(cdc) == {"visits"}
    assert b"hunter2" not in everything_in_kafka(mirror)
