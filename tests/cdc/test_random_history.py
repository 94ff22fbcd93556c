"""Seeded writes, DDL and crashes. However they fall, the topics must add up to the tables."""

import random
import signal
from contextlib import suppress

import pymysql
import pytest

from tests.support.waiting import wait_until

TABLES = ["a", "b", "c"]
WRITES = [
    "INSERT INTO {t} (id, n) VALUES ({k}, {n}), ({k} + 50, {n}), ({k} + 100, {n})",
    "REPLACE INTO {t} (id, n) VALUES ({k}, {n})",
    "UPDATE {t} SET n = n + 1 WHERE id > {k}",
    "UPDATE {t} SET id = {n} WHERE id = {k}",
    "DELETE FROM {t} WHERE id = {k}",
    "INSERT IGNORE INTO child SELECT id + {n}, id FROM parent",
    "INSERT IGNORE INTO parent VALUES ({k})",
    "DELETE FROM parent WHERE id = {k}",
]
DDL = [
    "ALTER TABLE {t} ADD c{n} INT DEFAULT {k}",
    "ALTER TABLE {t} ADD s{n} VARCHAR(5) NOT NULL DEFAULT 'x{k}' FIRST",
    "ALTER TABLE {t} ADD g{n} INT AS (id * 2)",
    "ALTER TABLE {t} MODIFY n DECIMAL(12, 2)",
    "ALTER TABLE {t} MODIFY n BIGINT",
    "ALTER TABLE {t} ADD INDEX (n)",
    "TRUNCATE {t}",
    "DROP TABLE {t}",
    "CREATE TABLE {t} (id INT PRIMARY KEY, n INT)",
    "CREATE TABLE IF NOT EXISTS {t} (id INT PRIMARY KEY, n INT)",
    "CREATE TABLE {t} (PRIMARY KEY (id)) SELECT id, n FROM {u}",
    "RENAME TABLE {t} TO {u}",
    "RENAME TABLE {t} TO passing, {u} TO {t}, passing TO {u}",
]


def act(db, chance, count):
    for _ in range(count):
        t, u = chance.sample(TABLES, 2)
        statement = chance.choice(DDL if chance.random() < 0.05 else WRITES)
        # Many are refused, as a duplicate key or a missing table is.
        with suppress(pymysql.DatabaseError):
            db.execute(statement.format(t=t, u=u, k=chance.randrange(50), n=chance.randrange(200)))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("seed", "delivery", "crashes"),
    [
        (1, "exactly-once", 1),
        *(slow(seed, ("exactly-once", "at-least-once")[seed % 2], 4) for seed in range(2, 8)),
    ],
)
def test_topics_add_up_to_the_tables(cdc, db, seed, delivery, crashes):
    chance = random.Random(seed)
    options = ("--chunk-rows", "4", "--partitions", "3", "--delivery", delivery)
    for table in TABLES:
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)")
    db.execute_all(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id)"
        " ON DELETE CASCADE)",
    )
    act(db, chance, 200)

    for _ in range(crashes):
        running = cdc.start(*options)
        running.wait_for_log("leading")
        for _ in range(6):
            act(db, chance, 60)
            # The pause puts the stream behind the tables while a chunk may be waiting.
            running.signal(signal.SIGSTOP)
            act(db, chance, 30)
            running.signal(signal.SIGCONT)
            seen = cdc.position()
            act(db, chance, 10)
            wait_until(lambda seen=seen: act(db, chance, 1) or cdc.position() != seen, "the position to move")
        assert running.running, running.stderr
        running.kill()
        act(db, chance, 100)
        cdc.drain(*options)

        existing = db.column("SHOW TABLES")
        cdc.assert_equal(*existing, once=delivery == "exactly-once")
        assert sorted(table for table, each in cdc.generations().items() if not each["ended"]) == existing
