"""DDL that keeps values publishes no row, and the mirror follows it in place."""

import json
import random
import re

import pytest

from tests.sink.pipelines import SHORT_SESSION, contents
from tests.support.waiting import wait_until

# Each type holds every value of the ones before it.
_LADDERS = [
    ["TINYINT UNSIGNED", "SMALLINT", "INT", "BIGINT"],
    ["CHAR(4)", "VARCHAR(9)", "VARCHAR(300)", "TEXT", "MEDIUMTEXT"],
    ["DECIMAL(5,2)", "DECIMAL(8,2)", "DECIMAL(12,4)"],
    ["ENUM('a','b')", "ENUM('a','b','c')", "ENUM('a','b','c','d')"],
    ["SET('a','b')", "SET('a','b','c')"],
    ["DATETIME", "DATETIME(3)", "DATETIME(6)"],
    ["VARBINARY(4)", "BLOB"],
]
_VALUES = [
    ["1", "200"],
    ["'x'", "'Zoë'"],
    ["1.25", "-7.55"],
    ["'a'", "'b'"],
    ["'a'", "'a,b'"],
    ["'2024-01-02 03:04:05'", "'1999-12-31 23:59:59'"],
    ["x'00ff'", "'ab'"],
]


def snapshot_records(mirror, table):
    values = (each.value for each in mirror.topics.read(mirror.topic(table)))
    return sum(json.loads(value)["op"] == "r" for value in values if value)


def generation_of(target, table):
    return target.column("SELECT generation FROM _relay_mirrors WHERE table_name = %s", [table])


class Migrations:
    """Random writes and DDL. It reuses a few names, so that they pass from one column to another."""

    def __init__(self, db, seed):
        self.db = db
        self.random = random.Random(seed)
        # By name: the ladder, the step on it, and whether it allows NULL.
        self.columns = {f"c{kind}": (kind, 0, False) for kind in range(len(_LADDERS))}
        columns = ", ".join(f"{name} {self.definition(name)}" for name in self.columns)
        db.execute(f"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, {columns}, amount DECIMAL(8,2))")
        for _ in range(20):
            self.write()

    def definition(self, name):
        kind, step, nullable = self.columns[name]
        return f"{_LADDERS[kind][step]} {'NULL' if nullable else 'NOT NULL'}"

    def write(self):
        pick = self.random.choice
        values = [pick(_VALUES[kind] + ["NULL"] * nullable) for kind, _, nullable in self.columns.values()]
        row = ", ".join(f"{name} = {value}" for name, value in zip(self.columns, values, strict=True))
        key = self.random.randrange(1, 40)
        self.db.execute(
            pick(
                [*[f"REPLACE t SET id = {key}, amount = 1.26, {row}"] * 4, f"DELETE FROM t WHERE id = {key}"]
            )
        )

    def harmless(self):
        pick, columns = self.random.choice, self.columns
        name, other = self.random.sample(sorted(columns), 2)
        free = pick(sorted({f"c{number}" for number in range(len(columns) + 2)} - columns.keys()))
        kind, step, nullable = columns[name]
        place = pick(["", "", "FIRST", f"AFTER {other}"])
        match pick(["widen", "widen", "null", "rename", "swap", "drop", "add", "other"]):
            case "widen" | "null" as change:
                step = min(step + (change == "widen"), len(_LADDERS[kind]) - 1)
                columns[name] = kind, step, nullable or change == "null"
                clause = f"MODIFY {name} {self.definition(name)} COMMENT 'step {step}' {place}"
            case "rename":
                columns[free] = columns.pop(name)
                clause = pick(
                    [
                        f"RENAME COLUMN {name} TO {free}",
                        f"CHANGE {name} {free} {self.definition(free)} {place}",
                    ]
                )
            case "swap":
                columns[name], columns[other] = columns[other], columns[name]
                clause = f"RENAME COLUMN {name} TO {other}, RENAME COLUMN {other} TO {name}"
            case "drop" if len(columns) > 4:
                del columns[name]
                clause = f"DROP {name}"
            case "add" | "drop":
                kind = self.random.randrange(len(_LADDERS))
                columns[free] = kind, 0, kind > 3
                default = f"DEFAULT {_VALUES[kind][0]}" if kind <= 3 else ""
                clause = f"ADD {free} {self.definition(free)} {default} {place}"
            case _:
                clause = pick(
                    ["MODIFY id BIGINT AUTO_INCREMENT", "COMMENT 'x'", "PARTITION BY HASH (id) PARTITIONS 2"]
                )
        self.db.execute(f"ALTER TABLE t {clause}")

    def harmful(self):
        """The types are the same afterwards, and the values are not."""
        self.db.execute_all(
            "ALTER TABLE t MODIFY amount DECIMAL(8,1)", "ALTER TABLE t MODIFY amount DECIMAL(8,2)"
        )

    def run(self, statements):
        for _ in range(statements):
            self.harmless()
            for _ in range(self.random.choice([0, 0, 3])):
                self.write()


@pytest.mark.parametrize("seed", [1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 6))])
def test_random_ddl_keeps_the_mirror_equal_and_only_harmful_statements_cost_records(mirror, db, target, seed):
    migrations = Migrations(db, seed)
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)
    first = generation_of(target, "t"), snapshot_records(mirror, "t")

    migrations.run(15)
    mirror.wait_until_equal(relay, sink)
    sink.stop()
    migrations.run(15)
    relay.stop()
    migrations.run(25)
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)

    assert (generation_of(target, "t"), snapshot_records(mirror, "t")) == first
    mirror.relay.ok("verify", "--source", db.url, "--target", target.url)

    relay.stop()
    migrations.harmful()
    migrations.run(3)
    mirror.capture()
    mirror.wait_until_equal(sink)
    assert snapshot_records(mirror, "t") == first[1] + db.column("SELECT COUNT(*) FROM t")[0]


def test_everyday_migrations_publish_no_record(mirror, db, target):
    db.execute_all(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE t (id INT PRIMARY KEY, p INT, name VARCHAR(20), state ENUM('new','paid'), "
        "a INT, b INT, KEY (name), KEY twice ((a * 2)), CONSTRAINT f FOREIGN KEY (p) REFERENCES parent (id))",
        "CREATE TABLE log (id INT PRIMARY KEY) PARTITION BY RANGE (id) "
        "(PARTITION old VALUES LESS THAN (10), PARTITION rest VALUES LESS THAN MAXVALUE)",
        "INSERT INTO t VALUES (1, NULL, 'x', 'paid', 2, 3)",
        "INSERT INTO log VALUES (1)",
    )
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)
    wait_until(lambda: len(target.query("SHOW INDEX FROM t")) == 4, "the indexes")
    sink.stop()

    db.execute_all(
        "ALTER TABLE t DROP FOREIGN KEY f",
        "ALTER TABLE log REORGANIZE PARTITION rest INTO "
        "(PARTITION next VALUES LESS THAN (20), PARTITION rest VALUES LESS THAN MAXVALUE)",
        "ALTER TABLE t MODIFY name VARCHAR(200) COMMENT 'Wider'",
        "ALTER TABLE t MODIFY state ENUM('new','paid','sent') DEFAULT 'sent'",
        # The mirror still has both indexes when it follows.
        "ALTER TABLE t DROP KEY name, DROP KEY twice, MODIFY name TEXT, RENAME COLUMN a TO c, DROP b",
    )
    mirror.wait_until_equal(relay, mirror.start())

    assert [len(mirror.topics.read(mirror.topic(each))) for each in ("t", "log")] == [1, 1]


def test_alter_that_the_sink_did_not_note_is_not_run_twice(mirror, db, target):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)", "INSERT INTO t VALUES (1, 10, 20)")
    mirror.sync()
    stored = target.query("SELECT published FROM _relay_mirrors")
    db.execute("ALTER TABLE t CHANGE a b INT AFTER a, CHANGE b a INT AFTER id")
    mirror.sync()

    # As after a crash between the ALTER and the sink's note of it.
    target.execute("UPDATE _relay_mirrors SET published = %s", stored[0])
    mirror.drain()

    assert target.query("SELECT * FROM t") == [(1, 20, 10)]
    mirror.assert_equal()


@pytest.mark.slow
def test_alter_that_outlives_its_sink_is_not_run_twice(mirror, db, target):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)", "INSERT INTO t VALUES (0, 10, 20)")
    mirror.sync()
    # Only the mirror has these rows, which make its ALTER last.
    target.execute_all(
        "SET cte_max_recursion_depth = 300000",
        "INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300000) "
        "SELECT i, 0, 0 FROM n",
    )
    db.execute("ALTER TABLE t CHANGE a b BIGINT, CHANGE b a BIGINT")
    mirror.capture()
    copying = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'copy to%'"

    first = mirror.start(*SHORT_SESSION)
    wait_until(lambda: target.query(copying), "the ALTER to begin")
    first.kill()
    db.execute("INSERT INTO t (id, a, b) VALUES (-1, 1, 2)")
    mirror.capture()
    mirror.start()

    wait_until(lambda: target.query("SELECT 1 FROM t WHERE id = -1"), "the next change")
    assert target.query("SELECT a, b FROM t WHERE id <= 0 ORDER BY id") == [(1, 2), (20, 10)]


@pytest.mark.slow
def test_dead_letter_from_before_a_rename_is_applied_to_the_new_columns(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, gone INT)")
    mirror.sync()
    target.execute("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5)")
    db.execute("INSERT INTO t VALUES (7, 10, 20, 30)")
    mirror.sync()
    assert len(mirror.letters()) == 1
    db.execute_all(
        "ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a, DROP gone",
        "ALTER TABLE t ADD gone INT DEFAULT 4",
    )
    mirror.sync()

    target.execute("ALTER TABLE t DROP CHECK small")
    assert mirror.dead_letters("retry", "--all").code == 0

    assert target.query("SELECT id, a, b, gone FROM t") == [(7, 20, 10, 4)]


@pytest.mark.slow
def test_table_of_the_users_own_gets_the_alter_printed(mirror, db, target):
    for each in (db, target):
        each.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT NOT NULL)")
    db.execute("INSERT INTO t VALUES (1, 10, 20)")
    mirror.sync()
    db.execute_all("ALTER TABLE t CHANGE a c BIGINT, DROP b", "INSERT INTO t VALUES (2, 30)")
    mirror.capture()

    refused = mirror.relay.run(*mirror.arguments("--drain"))
    target.execute(re.search(r"Run: (ALTER .*?;)", refused.stderr)[1])
    mirror.drain()

    assert contents(target, "t") == contents(db, "t")


def test_excluded_values_stay_out_when_names_pass_between_columns(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, note VARCHAR(20), password VARCHAR(20))",
        "INSERT INTO t VALUES (1, 'plain', 'secret')",
    )
    excluding = ("--exclude-column", "t.password")
    mirror.capture(*excluding)
    db.execute_all(
        "ALTER TABLE t CHANGE password pw VARCHAR(40) DEFAULT 'secret', RENAME COLUMN note TO remark",
        "ALTER TABLE t ADD password ENUM('secret') DEFAULT 'secret'",
        "INSERT INTO t (id, remark) VALUES (2, 'plain')",
    )
    mirror.capture(*excluding)
    mirror.drain()
    assert (snapshot_records(mirror, "t"), target.query("SELECT * FROM t")) == (
        1,
        [(1, "plain"), (2, "plain")],
    )
    mirror.relay.ok("verify", "--source", db.url, "--target", target.url)

    db.execute_all(
        "ALTER TABLE t DROP remark, CHANGE pw remark VARCHAR(20)",
        "INSERT INTO t (id, remark) VALUES (3, 'secret')",
    )
    mirror.capture(*excluding)
    mirror.drain()

    assert target.query("SELECT * FROM t") == [(1,), (2,), (3,)]
    records = [
        each
        for topic in (mirror.topic("t"), f"relay.{mirror.name}.schema")
        for each in mirror.topics.read(topic)
    ]
    assert not [each for each in records if b"secret" in each.value or b"secret".hex().encode() in each.value]
