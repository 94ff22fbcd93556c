"""A table without a key is mirrored as a multiset."""

import json
import random
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

ODD = (
    "CREATE TABLE odd (t VARCHAR(9), old CHAR(3) CHARSET latin1, raw BLOB, d DOUBLE, f FLOAT, doc JSON, "
    "at TIMESTAMP(3) NULL, day DATE NOT NULL, price DECIMAL(9,2), e ENUM('a','b'), s SET('a','b'), b BIT(9), "
    "place POINT, twice DOUBLE AS (d / 2), UNIQUE (f))"
)
ODD_ROWS = (
    "INSERT IGNORE INTO odd (t, old, raw, d, f, doc, at, day, price, e, s, b, place) VALUES "
    "('é\"', 'é', x'fe00ff', 1e20, 0.1, JSON_OBJECT('on', CURDATE(), 'n', 1.0e0), '2024-05-01 10:00:00.100', "
    "'0000-00-00', 1.5, 'b', 'a,b', 300, POINT(1, 2)), "
    "('', '', '', 5, NULL, '[]', NULL, '2024-05-01', 0, NULL, '', 0, NULL)"
)


def counted(mirror, table):
    """Runs the manual's consumer."""
    records = mirror.topics.read(mirror.topic(table))
    assert {(record.partition, record.key) for record in records} == {(0, None)}
    manual, example = (Path(__file__).parents[2] / "docs/keyless.md").read_text(), {}
    exec(manual.partition("```python")[2].partition("```")[0], example)
    return example["count_rows"](records)


def copies_in(db, table):
    names = [name for name, *_ in db.query(f"SHOW COLUMNS FROM {table}")]
    rows = (dict(zip(names, row, strict=True)) for row in db.query(f"SELECT * FROM {table}"))
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


def test_tables_without_a_key_are_mirrored_with_their_duplicates(mirror, relay, db, target):
    db.execute_all(
        ODD,
        ODD_ROWS,
        "CREATE TABLE words (w VARCHAR(9))",
        "INSERT INTO words VALUES ('a'), ('a'), ('a'), ('a'), ('A'), ('a '), (NULL), (NULL)",
        "CREATE TABLE isam (w VARCHAR(9)) ENGINE=MyISAM",
        "INSERT INTO isam SELECT * FROM words",
        "CREATE TABLE nothing (n INT)",
    )
    mirror.sync()
    mirror.assert_equal()
    db.execute_all(
        "UPDATE odd SET t = 'changed'",
        "DELETE FROM words WHERE CAST(w AS BINARY) = 'a' LIMIT 1",
        "DELETE FROM words WHERE w IS NULL LIMIT 1",
        "DELETE FROM isam WHERE CAST(w AS BINARY) = 'A'",
        "CREATE TABLE words_backup AS SELECT * FROM words",
        "ALTER TABLE words ADD COLUMN n INT DEFAULT 7 FIRST",
        "UPDATE words SET n = 8 WHERE CAST(w AS BINARY) = 'a' LIMIT 2",
        "CREATE TABLE k (id INT NOT NULL)",
        "INSERT INTO k VALUES (1), (2)",
    )
    mirror.sync()
    mirror.assert_equal()
    db.execute_all("ALTER TABLE k ADD PRIMARY KEY (id)", "DELETE FROM odd", "DELETE FROM words WHERE n = 7")

    mirror.sync()

    mirror.assert_equal()
    assert counted(mirror, "isam") == copies_in(db, "isam")
    assert [each[0] for each in target.query("SHOW COLUMNS FROM k")] == ["id"]
    relay.ok("verify", "--source", db.url, "--target", target.url)


@pytest.mark.slow
def test_row_that_the_mirror_has_lost_is_not_passed_over(mirror, relay, db, target):
    db.execute_all("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (2)")
    mirror.sync()
    target.execute("DELETE FROM t WHERE n = 1")
    # Later releases must find the stored rows by the same hash.
    assert target.column("SELECT HEX(_relay_hash) FROM t") == ["016BF1FE4A6F2F88C3AFA352D233F601C4"]
    db.execute("UPDATE t SET n = n + 10")
    mirror.capture()

    mirror.resnapshot_as_told(mirror.refusal())


def test_lost_offsets_add_no_row_twice(mirror, db, target):
    db.execute_all("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (2)")
    mirror.sync()
    target.execute("DELETE FROM _relay_offsets")

    target.execute(mirror.refusal().partition("run: ")[2].partition(";")[0])

    mirror.drain()
    mirror.assert_equal()


@contextmanager
def writing(db, seed, statements, writers=3):
    """Each statement may have a `{n}` for a small random number."""
    stop, failures = threading.Event(), []

    def write(chance):
        with db.connect(autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute("SET transaction_isolation = 'READ-COMMITTED'")
            while not stop.wait(chance.random() / 200):
                try:
                    cursor.execute(chance.choice(statements).format(n=chance.randrange(20)))
                except Exception as error:
                    failures.extend([] if error.args[0] == 1213 else [error])

    threads = [threading.Thread(target=write, args=[random.Random(seed * 10 + n)]) for n in range(writers)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert failures == []


@pytest.mark.parametrize(
    ("seed", "delivery"),
    [
        (1, "exactly-once"),
        pytest.param(2, "at-least-once", marks=pytest.mark.slow),
    ],
)
def test_snapshot_is_exact_under_writes_and_a_crash(mirror, relay, db, target, seed, delivery):
    tables = {"busy": "InnoDB", "isam": "MyISAM"}
    statements = []
    for table, engine in tables.items():
        db.execute(f"CREATE TABLE {table} (n INT, w VARCHAR(9), KEY (n)) ENGINE={engine}")
        db.execute_many(
            f"INSERT INTO {table} VALUES (%s, %s)", [(n % 1000, "aA"[n % 7 % 2]) for n in range(3000)]
        )
        statements += [
            f"INSERT INTO {table} VALUES (0, 'same')",
            f"INSERT INTO {table} VALUES ({{n}}, 'a'), ({{n}}, 'A'), (999, 'a')",
            f"DELETE FROM {table} WHERE n = {{n}} LIMIT 1",
            f"DELETE FROM {table} WHERE n = 999 - {{n}} LIMIT 1",
            f"UPDATE {table} SET n = 999 - n WHERE n = {{n}} LIMIT 2",
        ]
    command = [*mirror.cdc, "--chunk-rows", "100", "--delivery", delivery]

    with writing(db, seed, statements):
        first, sink = relay.start(*command), mirror.start()
        wait_until(lambda: mirror.topic("busy") in mirror.topics.names(), "the first generation")
        mirror.topics.wait_for(mirror.topic("busy"), 500)
        first.kill()
        capture = relay.start(*command)
        wait_until(lambda: set(tables) <= set(target.column("SHOW TABLES")), "both snapshots, under writes")

    mirror.wait_until_equal(capture, sink)
    for table in tables:
        assert counted(mirror, table) == copies_in(db, table)
    assert "built again" not in sink.output


@pytest.mark.slow
def test_long_snapshot_gives_way_to_ddl_and_starts_over(mirror, relay, db):
    db.execute_all("CREATE TABLE t (v MEDIUMTEXT)", "INSERT INTO t VALUES (REPEAT('x', 200000))")
    # More than the sockets' buffers hold, so that the SELECT goes on.
    db.execute_all(*["INSERT INTO t SELECT * FROM t"] * 7)
    slow = relay.start(*mirror.cdc, "--snapshot-rate", "1")
    wait_until(lambda: mirror.topic("t") in mirror.topics.names(), "the topic")
    mirror.topics.wait_for(mirror.topic("t"), 1)

    db.execute_all("SET lock_wait_timeout = 20", "TRUNCATE t", "INSERT INTO t VALUES ('y')")

    slow.wait_for_log("has given way")
    assert slow.stop().code == 0
    assert "Traceback" not in slow.output
    mirror.sync()
    mirror.assert_equal()


@pytest.mark.slow
def test_log_is_verified_while_it_is_written_all_the_time(mirror, relay, db, target):
    db.execute_all("CREATE TABLE log (line CHAR(36))", "INSERT INTO log VALUES ('first')")
    verify = ["verify", "--source", db.url, "--target", target.url]
    with writing(db, 3, ["INSERT INTO log VALUES (UUID())"], writers=1):
        processes = mirror.run()
        wait_until(lambda: "log" in target.column("SHOW TABLES"), "the snapshot")
        relay.ok(*verify)
    mirror.wait_until_equal(*processes)

    target.execute("UPDATE log SET line = 'First' WHERE line = 'first'")

    assert "Its rows differ" in relay.run(*verify, "--wait", "1s").output


@pytest.mark.slow
def test_delete_matches_its_snapshot_record_in_debeziums_format(mirror, db):
    db.execute_all(ODD, ODD_ROWS)
    mirror.capture("--format", "debezium")
    assert sum(counted(mirror, "odd").values()) == 2
    db.execute("DELETE FROM odd")

    mirror.capture("--format", "debezium")

    assert counted(mirror, "odd") == {}
