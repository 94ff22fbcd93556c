"""A mirror equals its source."""

import pytest

from tests.sink.pipelines import contents, user_tables, work_tables
from tests.support.database import quoted
from tests.support.waiting import wait_until


def test_mirror_has_the_sources_types_and_every_change(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, price DECIMAL(30,10), seen DATETIME(6), doc JSON, "
        "raw VARBINARY(9), old VARCHAR(9) CHARSET latin1, state ENUM('a','b') NOT NULL, place POINT, "
        "twice BIGINT AS (LENGTH(raw) * 2), hidden INT INVISIBLE)",
        "CREATE TABLE nothing (id INT PRIMARY KEY)",
        "INSERT INTO t (id, price, seen, doc, raw, old, state, place, hidden) VALUES "
        """(18446744073709551615, 1.5, '2024-05-01 10:00:00.000001', """
        """'{"a": [1]}', x'00ff', x'80', 'b', POINT(1, 2), 7)""",
    )
    mirror.capture()
    db.execute_all(
        "INSERT INTO t (id) VALUES (0), (1), (2), (3)",
        "DELETE FROM t WHERE id IN (1, 2)",
        "INSERT INTO t (id, old) VALUES (1, 'again')",
        "UPDATE t SET id = id + 100 WHERE id < 100",
    )

    mirror.sync()

    mirror.assert_equal()
    types = (
        "SELECT column_type, collation_name FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = 't' ORDER BY ordinal_position"
    )
    assert target.query(types) == db.query(types)
    assert work_tables(target, "new") == []


def test_unique_values_and_lookalike_keys_never_touch_another_row(mirror, db):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE)",
        "CREATE TABLE cased (k VARCHAR(20) PRIMARY KEY, v INT)",
        "CREATE TABLE padded (k VARCHAR(20) CHARSET latin1 PRIMARY KEY, v INT)",
        "CREATE TABLE prefixed (k TEXT, v INT, PRIMARY KEY (k(3)))",
    )
    db.execute_many("INSERT INTO users VALUES (%s, %s)", [(n, f"u{n}") for n in range(30)])
    for table in ("cased", "padded", "prefixed"):
        db.execute_many(f"INSERT INTO {table} VALUES (%s, %s)", [(f"é{n:02}", n) for n in range(30)])
    mirror.sync()
    db.execute_all(
        "UPDATE users SET email = CONCAT('x', id)",
        "UPDATE users SET email = CONCAT('u', (id + 1) % 30)",
        "UPDATE cased SET k = UPPER(k)",
        "UPDATE padded SET k = CONCAT(k, ' ')",
        "UPDATE prefixed SET k = CONCAT(k, 'more')",
    )
    mirror.capture()

    mirror.drain("--batch-size", "7")

    mirror.assert_equal()


KEYS = {
    "DECIMAL(30,2)": ["1234567890123456789012.01", "1234567890123456789012.02", "0"],
    "FLOAT": ["0.1", "16777216", "3"],
    "BIT(64)": ["18446744073709551615", "1", "0"],
    "BINARY(3)": ["x'61'", "x'6120'", "x'ff'"],
    "ENUM('1','0','x')": ["'nonsense'", "'0'", "'1'"],
    "SET('a','b')": ["''", "'a,b'", "'a'"],
    "DATETIME(3)": ["'0000-00-00'", "'2024-01-01 00:00:00.001'", "'2024-01-01'"],
    "TIMESTAMP": ["'0000-00-00'", "'2024-01-01 00:00:01'", "'2024-01-01'"],
    "TIME(1)": ["'-838:59:58.5'", "'00:00:00'", "'10:00'"],
    "YEAR": ["0", "2155", "2000"],
    "CHAR(3) CHARSET utf16": ["'é'", "'😀'", "'z'"],
    "VARCHAR(3) CHARSET utf8mb3": ["'é'", "''", "'z'"],
    "VARCHAR(3) CHARSET cp1251": ["'я'", "'a\\\\'", "'z'"],
}


def test_rows_are_deleted_by_keys_of_every_type(mirror, db):
    db.execute("SET sql_mode = ''")
    for number, (kind, values) in enumerate(KEYS.items()):
        db.execute(f"CREATE TABLE t{number} (k {kind}, n INT, PRIMARY KEY (k))")
        db.execute(f"INSERT INTO t{number} VALUES " + ", ".join(f"({v}, {n})" for n, v in enumerate(values)))
    columns = ", ".join(
        f"k{n} {kind}" for n, kind in enumerate(KEYS) if "CHARSET" not in kind and "'" not in kind
    )
    names = ", ".join(part.split()[0] for part in columns.split(", "))
    rows = zip(
        *(values for kind, values in KEYS.items() if "CHARSET" not in kind and "'" not in kind), strict=True
    )
    db.execute(f"CREATE TABLE composite ({columns}, n INT, PRIMARY KEY ({names}))")
    db.execute(
        "INSERT INTO composite VALUES " + ", ".join(f"({', '.join(r)}, {n})" for n, r in enumerate(rows))
    )
    mirror.capture("--partitions", "1")
    mirror.drain()
    mirror.assert_equal()
    for table in user_tables(db):
        db.execute(f"DELETE FROM {table} WHERE n < 2")

    mirror.sync()

    mirror.assert_equal()


def test_odd_names_work(mirror, db):
    columns = ["i`d", "a b", "100%s", 'it\'s "so"', "имя"]
    tables = ["we`ird %s 'x' \"y\"", "заказы" * 7, "new", "x" * 64]
    for table in map(quoted, tables):
        db.execute(f"CREATE TABLE {table} ({' INT, '.join(map(quoted, columns))} INT, PRIMARY KEY (`i``d`))")
        db.execute(f"INSERT INTO {table} VALUES (1, 2, 3, 4, 5), (2, 3, 4, 5, 6)")
    mirror.sync()
    for table in map(quoted, tables):
        db.execute(f"ALTER TABLE {table} ADD `%d ``` VARCHAR(9) DEFAULT '%s''\\\\'")
        db.execute(f"DELETE FROM {table} WHERE `i``d` = 1")

    mirror.sync()

    mirror.assert_equal()


def test_running_mirror_follows_ddl_with_no_operator(mirror, db, target):
    db.execute("CREATE TABLE parent (id INT PRIMARY KEY, name VARCHAR(9))")
    db.execute_many("INSERT INTO parent VALUES (%s, 'n')", [(n,) for n in range(20)])
    processes = mirror.run()
    mirror.wait_until_equal(*processes)
    target.execute("CREATE INDEX for_readers ON parent (id DESC)")

    for statements in (
        ["ALTER TABLE parent ADD five INT NOT NULL DEFAULT 5 AFTER id, ADD state ENUM('2','1') DEFAULT '1', "
         "ADD tags SET('a','b') DEFAULT 'b', ADD born DATE DEFAULT '2020-02-02', ADD note TEXT"],
        ["ALTER TABLE parent RENAME COLUMN name TO title", "UPDATE parent SET five = id"],
        [
            "CREATE TABLE child (id INT PRIMARY KEY, p INT, "
            "FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
            "INSERT INTO child SELECT id, id FROM parent",
        ],
        ["DELETE FROM parent WHERE id % 2"],
        ["TRUNCATE child"],
        ["INSERT INTO child VALUES (1, 2)"],
        ["RENAME TABLE child TO heir"],
    ):  # fmt: skip
        db.execute_all(*statements)
        mirror.wait_until_equal(*processes)

    [aside] = work_tables(target, "dropped")
    assert target.query(f"SELECT * FROM {aside}") == [(1, 2)]
    assert "for_readers" in target.scalar(
        "SELECT GROUP_CONCAT(index_name) FROM information_schema.statistics WHERE table_schema = DATABASE()"
    )
    wait_until(lambda: work_tables(target, "new") + work_tables(target, "old") == [], "no work tables")


def test_rows_from_before_an_added_column_get_its_default(mirror, db):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.capture()
    db.execute_all(
        "INSERT INTO t VALUES (2), (3), (4)",
        "ALTER TABLE t ADD five INT NOT NULL DEFAULT 5",
        "INSERT INTO t VALUES (5, 6)",
        "UPDATE t SET five = 7 WHERE id = 2",
    )

    mirror.sync()

    mirror.assert_equal()


def test_topic_that_gains_partitions_while_keys_change_stays_equal(mirror, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.execute_many("INSERT INTO t VALUES (%s, 0)", [(n,) for n in range(100)])
    processes = mirror.run()
    mirror.wait_until_equal(*processes)
    mirror.grow(mirror.topic("t"), 7)

    def changes_reach_new_partitions():
        db.execute("UPDATE t SET v = v + 1")
        return len(offsets := mirror.offsets()) == 7 and min(offsets) > 0

    wait_until(changes_reach_new_partitions, interval=0.2)
    db.execute("DELETE FROM t WHERE id % 3 = 0")

    mirror.wait_until_equal(*processes)


@pytest.mark.slow
def test_old_table_stays_until_every_partition_has_the_new_snapshot(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.execute_many("INSERT INTO t VALUES (%s, 0)", [(n,) for n in range(200)])
    mirror.sync()
    before = contents(target, "t")
    db.execute("ALTER TABLE t MODIFY v VARCHAR(9)")
    mirror.capture()
    after = contents(db, "t")

    sink = mirror.start("--batch-size", "3")

    def has_swapped():
        rows = target.query("SELECT * FROM t")
        assert len(rows) == len(before[1])
        return rows[0][1] == "0"

    wait_until(has_swapped, interval=0)
    assert contents(target, "t") == after
    assert sink.stop().code == 0


def test_dropped_mirror_is_built_again_from_its_topic(mirror, db, target):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3), (4)")
    processes = mirror.run()
    mirror.wait_until_equal(*processes)

    target.execute("DROP TABLE t")
    db.execute("INSERT INTO t VALUES (5)")

    mirror.wait_until_equal(*processes)


@pytest.mark.parametrize("step", ["swapped", "renamed aside"])
def test_crash_between_a_rename_and_its_record_is_finished(mirror, db, target, step):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    mirror.sync()
    if step == "swapped":
        target.execute("UPDATE _relay_mirrors SET phase = 'filling'")
        db.execute("INSERT INTO t VALUES (3)")
    else:
        target.execute("RENAME TABLE t TO _relay_dropped_1_t")
        db.execute("DROP TABLE t")

    result = mirror.sync()

    mirror.assert_equal()
    assert "Building it again" not in result.stderr


@pytest.mark.slow
def test_work_tables_that_a_crash_left_are_dropped(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    for name in ("_relay_new_1_t", "_relay_old_2_t", "_relay_new_1_t2"):
        target.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY)")

    mirror.sync()

    assert work_tables(target, "new") + work_tables(target, "old") == ["_relay_new_1_t2"]


@pytest.mark.slow
def test_row_of_twenty_megabytes_arrives(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB)",
        "INSERT INTO t VALUES (1, REPEAT(x'00ff', 10000000)), (2, 'small')",
    )

    mirror.sync()

    digests = "SELECT id, MD5(body) FROM t"
    assert target.query(digests) == db.query(digests)
