"""`relay verify --repair`, with a real relay and a real sink."""

import json
import random
import threading

import pytest

from relay.model.schema import Column
from relay.mysql.database import Database
from relay.mysql.equal_keys import equal_to_any
from relay.mysql.sql import SESSION_SETTINGS
from tests.sink.pipelines import Mirror
from tests.support.advice import paste
from tests.support.waiting import wait_until


@pytest.fixture
def mirror(relay, db, make_db, kafka, topics, name):
    return Mirror(relay, db, make_db("target"), kafka, topics, name)


def verify(mirror, *more, wait="0"):
    urls = ["--source", mirror.source.url, "--target", mirror.url]
    return mirror.relay.run("verify", *urls, "--brokers", mirror.brokers, "--wait", wait, *more)


def fill(db, table, count):
    db.execute_all(
        f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)",
        f"SET cte_max_recursion_depth = {count}",
        f"INSERT INTO {table} WITH RECURSIVE s(n) AS "
        f"(SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count}) SELECT n, 0 FROM s",
    )


def changes(mirror, table):
    """The op and the key of each record, sorted."""
    return sorted(
        (json.loads(each.value)["op"] if each.value else "tombstone", *json.loads(each.key).values())
        for each in mirror.topics.read(mirror.topic(table))
    )


def test_only_the_rows_that_differ_are_published_unless_it_takes_a_snapshot(mirror, db):
    fill(db, "orders", 100)
    fill(db, "many", 1)
    fill(db, "narrowed", 1)
    db.execute_all(
        "CREATE TABLE tags (name VARCHAR(9), day DATE, PRIMARY KEY (day, name))",
        "INSERT INTO tags VALUES ('ABC', '2024-05-01'), ('other', '2024-05-01')",
    )
    mirror.wait_until_equal(*mirror.run())
    before = {table: changes(mirror, table) for table in ("orders", "tags")}
    mirror.target.execute_all(
        "DELETE FROM orders WHERE id <= 20",
        "UPDATE orders SET n = 1 WHERE id = 50",
        "INSERT INTO orders VALUES (500, 0)",
        "UPDATE tags SET name = 'abc' WHERE name = 'ABC'",
        "INSERT INTO many SELECT a.id * 1000 + b.id * 2 + c.n, 0 FROM orders a, orders b, "
        "(SELECT 0 n UNION SELECT 1) c WHERE b.id < 500",
        "ALTER TABLE narrowed DROP COLUMN n",
    )

    result = paste(mirror.relay, verify(mirror, "--max-keys", "1").stdout, "verify")

    mirror.assert_equal()
    assert changes(mirror, "orders") == sorted(
        [*before["orders"], *(("r", n) for n in (*range(1, 21), 50)), ("d", 500), ("tombstone", 500)]
    )
    added = [("d", "abc"), ("tombstone", "abc"), ("r", "ABC")]
    assert changes(mirror, "tags") == sorted([*before["tags"], *((op, "2024-05-01", n) for op, n in added)])
    assert "published 22 rows" in result.output
    assert result.output.count("published a new snapshot") == 2


def test_relay_that_is_down_is_named_and_repairs_later_and_its_status_shows_no_key(mirror, db, name):
    db.execute_all("CREATE TABLE t (email VARCHAR(20) PRIMARY KEY)", "INSERT INTO t VALUES ('ann@private')")
    mirror.sync()
    mirror.target.execute("DELETE FROM t")

    result = verify(mirror, "--repair")
    assert (result.code, f"The relay {name} is not running" in result.stdout) == (4, True)

    def reports():
        return [
            each.value for each in mirror.topics.read("relay.status") if name.encode() in (each.value or b"")
        ]

    db.execute("LOCK TABLES t WRITE")
    relay = mirror.relay.start(*mirror.cdc)
    wait_until(lambda: any(b"Waiting to read" in each for each in reports()), "a report during the repair")
    db.execute("UNLOCK TABLES")
    mirror.wait_until_equal(relay, mirror.start())
    assert not any(b"ann@private" in each for each in reports())


def test_repair_needs_brokers(relay, db, make_db):
    result = relay.run("verify", "--source", db.url, "--target", make_db("target").url, "--repair")

    assert (result.code, "Add --brokers" in result.output) == (2, True)


def test_mysql_says_which_keys_are_equal(db):
    key = [Column("n", "int"), Column("name", "varchar", length=9, collation="latin1_swedish_ci")]
    with Database.from_url(db.url).connect() as session:
        session.execute(SESSION_SETTINGS)
        found = equal_to_any(
            session, key, [[1, "abc"], [2, "abc"], [1, "é'"], [1, "x"]], [[1, "ABC "], [1, "É'"]]
        )

    assert found == {0, 2}


@pytest.mark.slow
def test_repair_under_writes_to_the_same_keys_leaves_the_mirror_equal(mirror, db, mysql, name):
    db.execute_all("CREATE TABLE t (name VARCHAR(9) PRIMARY KEY, n INT)", "INSERT INTO t VALUES ('a', 0)")
    processes = mirror.run()
    mirror.wait_until_equal(*processes)
    generation = mirror.target.column("SELECT generation FROM _relay_mirrors")
    stop, choose = threading.Event(), random.Random(7)

    def write():
        with Database.from_url(db.url).connect() as session:
            while not stop.is_set():
                key = f"{choose.choice('kK')}{choose.randrange(3000)}"
                session.execute("DELETE FROM t WHERE name = %s", [key])
                if choose.random() < 0.7:
                    session.execute("INSERT INTO t VALUES (%s, %s)", [key, choose.randrange(99)])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(3):
            rows = ",".join(f"('k{n}', -1)" for n in range(3000))
            mirror.target.execute(f"REPLACE INTO t VALUES {rows}")
            assert "The relay has published" in verify(mirror, "--repair").stdout
    finally:
        stop.set()
        writer.join()

    mirror.wait_until_equal(*processes)
    assert mirror.target.column("SELECT generation FROM _relay_mirrors") == generation
