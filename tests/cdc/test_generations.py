"""DDL, mostly while the relay is stopped, so that the live table is not the one that the stream sees."""

import pytest

from tests.support.waiting import wait_until


def create(db, *tables):
    for table in tables:
        db.execute_all(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)",
            f"INSERT INTO {table} VALUES (1, 10), (2, 20)",
        )


def numbers(cdc):
    return {table: each["number"] for table, each in cdc.generations().items()}


def test_harmless_ddl_and_added_columns_need_no_new_snapshot(cdc, db):
    create(db, "a", "b")
    cdc.drain()
    before = numbers(cdc)
    db.execute_all(
        "CREATE INDEX i ON a (n)",
        "ALTER TABLE a COMMENT 'x', ADD UNIQUE (n, id)",
        "CREATE TABLE IF NOT EXISTS a (id INT)",
        "ANALYZE TABLE a",
        "OPTIMIZE TABLE a",
        "ALTER TABLE a ADD five INT DEFAULT 5 FIRST",
        "INSERT INTO a VALUES (6, 3, 30)",
        "ALTER TABLE a ALTER five SET DEFAULT 7",
        "ALTER TABLE a ADD nothing JSON",
        """ALTER TABLE b ADD (
            i INT NOT NULL, neg BIGINT DEFAULT -9, quoted INT DEFAULT '007', yes BOOL DEFAULT TRUE,
            price DECIMAL(6, 2) DEFAULT 1.5, zero DECIMAL(6, 2) NOT NULL, whole DECIMAL(5) DEFAULT -0.0,
            s VARCHAR(9) DEFAULT 'it''s\\n', empty_text TEXT NOT NULL,
            c CHAR(3) CHARACTER SET latin1 DEFAULT "x",
            e ENUM('a', 'b') NOT NULL DEFAULT 'b', d DATE DEFAULT '2024-02-29', f DOUBLE DEFAULT 0,
            t TIMESTAMP NULL DEFAULT NULL)""",
    )

    cdc.drain()

    assert numbers(cdc) == before
    assert cdc.generation("a")["fills"] == {"five": 5, "nothing": None}
    assert cdc.ops("a")[2:] == [("c", {"five": 6, "id": 3, "n": 30})]
    assert len(cdc.ops("b")) == 2
    rows = [{"nothing": None} | row for row in cdc.select("a")]
    assert sorted(cdc.fold("a").values(), key=lambda row: row["id"]) == rows
    cdc.assert_equal("b")


def test_ddl_that_may_change_rows_brings_a_new_snapshot(cdc, db):
    changes = [
        "MODIFY n CHAR(5)",
        "RENAME COLUMN id TO m",
        "MODIFY n INT NOT NULL",
        "DROP PRIMARY KEY, ADD PRIMARY KEY (n, id)",
        "ADD g INT AS (n + 1)",
        "ADD r INT DEFAULT 1.5",
        "ADD e ENUM('a', 'b') DEFAULT 'B'",
        "ADD e ENUM('a', 'A') DEFAULT 'A'",
        "ADD c CHAR(3) DEFAULT 'x '",
        "ADD c CHAR(2) DEFAULT 'ab\\n'",
        "ADD at DATETIME DEFAULT '2024-5-1'",
    ]
    tables = [f"t{number}" for number in range(len(changes))]
    create(db, *tables)
    db.execute_all(
        "CREATE TABLE parts (id INT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 2",
        "INSERT INTO parts VALUES (3, 3), (4, 4), (6, 6)",
        "CREATE TABLE traded (id INT PRIMARY KEY, n INT)",
        "CREATE TABLE old (id INT PRIMARY KEY) ENGINE = MyISAM",
    )
    cdc.drain()
    before = numbers(cdc)
    db.execute("SET sql_mode = ''")
    for table, change in zip(tables, changes, strict=True):
        db.execute(f"ALTER TABLE {table} {change}")
    db.execute_all("ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE traded", "REPAIR TABLE old")

    cdc.drain()

    assert [table for table, number in numbers(cdc).items() if number <= before[table]] == []
    cdc.assert_equal(*tables[:-1], "parts", "traded")
    assert {row["at"] for row in cdc.fold(tables[-1]).values()} == {"2024-05-01T00:00:00"}


def test_old_rows_keep_their_old_columns_after_alter_rename_and_drop(cdc, db):
    create(db, "altered", "renamed", "dropped")
    cdc.drain()
    for table in ("altered", "renamed", "dropped"):
        db.execute(f"INSERT INTO {table} VALUES (3, 30)")
    db.execute_all(
        "ALTER TABLE altered CHANGE n text CHAR(2)", "RENAME TABLE renamed TO moved", "DROP TABLE dropped"
    )

    cdc.drain()

    generations = cdc.generations()
    for table in ("altered", "renamed", "dropped"):
        assert cdc.ops(table)[2] == ("c", {"id": 3, "n": 30})
    for table in ("renamed", "dropped"):
        assert generations[table]["ended"] == "dropped"
        assert generations[table]["ends"][0] > cdc.changes(table)[-1].offset
    cdc.assert_equal("altered", "moved")


def test_created_and_truncated_tables_need_no_snapshot(cdc, db):
    create(db, "emptied", "recreated")
    cdc.drain()
    db.execute_all(
        "TRUNCATE emptied", "DROP TABLE recreated", "CREATE TABLE recreated (k CHAR(1) PRIMARY KEY)"
    )
    create(db, "fresh")
    db.execute("CREATE TABLE copied (PRIMARY KEY (id)) SELECT * FROM fresh")

    cdc.drain("--truncate-records")

    assert {each["snapshot"] for each in cdc.generations().values()} == {"empty"}
    assert cdc.ops("fresh") == cdc.ops("copied") == [("c", {"id": 1, "n": 10}), ("c", {"id": 2, "n": 20})]
    assert cdc.ops("emptied")[2:] == [("t", None)]
    cdc.assert_equal("emptied", "recreated", "fresh", "copied")


def test_table_swap_is_followed_and_work_tables_are_not_captured(cdc, db):
    create(db, "a", "b", "c")
    db.execute("UPDATE c SET n = 0")
    cdc.start()
    before = cdc.wait_until_whole("a")["number"]

    db.execute_all(
        "CREATE TABLE _a_gho (id INT PRIMARY KEY, wide BIGINT)",
        "INSERT INTO _a_gho SELECT id, n * 2 FROM a",
        "RENAME TABLE b TO passing, c TO b, passing TO c",
        "RENAME /* gh-ost */ TABLE a TO _a_del, _a_gho TO a",
        "DROP TABLE _a_del",
        "INSERT INTO a VALUES (3, 60)",
    )

    cdc.drain()

    assert cdc.generation("a")["number"] > before
    cdc.assert_equal("a", "b", "c")
    assert cdc.topics.names(cdc.topic("")) == [cdc.topic(table) for table in "abc"]


def test_ddl_that_the_binlog_does_not_show_is_noticed(cdc, db):
    create(db, "altered", "dropped")
    cdc.drain()
    db.execute_all("SET sql_log_bin = 0", "ALTER TABLE altered ADD m INT DEFAULT 4", "DROP TABLE dropped")
    create(db, "unannounced")
    db.execute_all("SET sql_log_bin = 1", "INSERT INTO altered VALUES (3, 30, 5)")

    cdc.drain()

    cdc.assert_equal("altered", "unannounced")
    assert cdc.generation("dropped")["ended"] == "dropped"


@pytest.mark.slow
def test_dropped_database_ends_its_tables(cdc, db, make_db):
    other = make_db("other")
    create(other, "a")
    options = ("--table", f"{other.name}.*")
    cdc.drain(*options)
    db.execute(f"DROP DATABASE {other.name}")

    cdc.drain(*options)

    assert cdc.generations()["a"]["ended"] == "dropped"


def test_changed_options_and_changed_topics_bring_new_generations(cdc, db):
    create(db, "grown", "deleted", "narrowed", "same")
    cdc.drain()
    before = numbers(cdc)
    cdc.topics.admin.create_partitions({cdc.topic("grown"): 3})
    cdc.topics.delete(cdc.topic("deleted"))

    cdc.drain("--exclude-column", "narrowed.n")

    assert [table for table, number in numbers(cdc).items() if number == before[table]] == ["same"]
    assert len(cdc.generation("grown")["whole_at"]) == 3
    assert list(cdc.fold("narrowed").values()) == [{"id": 1}, {"id": 2}]
    cdc.assert_equal("grown", "deleted")
    cdc.drain("--exclude-column", "narrowed.n", "--format", "debezium")
    assert {each["format"] for each in cdc.generations().values()} == {"debezium"}


@pytest.mark.slow
def test_topic_that_gains_partitions_while_its_keys_change(cdc, db):
    create(db, "a")
    db.execute_many("INSERT INTO a VALUES (%s, 0)", [(number,) for number in range(3, 40)])
    running = cdc.start()
    before = cdc.wait_until_whole("a")["number"]
    cdc.topics.admin.create_partitions({cdc.topic("a"): 4})

    def has_new_generation():
        db.execute("UPDATE a SET n = n + 1")
        return cdc.generation("a")["number"] > before

    wait_until(has_new_generation, "a new generation")
    db.execute("UPDATE a SET n = n + 1")
    cdc.drain()

    assert running.running
    assert {each.partition for each in cdc.changes("a")} == {0, 1, 2, 3}
    cdc.assert_equal("a")


@pytest.mark.slow
def test_server_that_ignores_letter_case_in_names(make_capture, make_db, own_mysql):
    db = make_db(server=own_mysql(options={"lower_case_table_names": 1}))
    cdc = make_capture(db)
    create(db, "Orders")
    cdc.drain("--table", "ORDERS")
    db.execute_all("TRUNCATE OrDeRs", "INSERT INTO orders VALUES (3, 30)")

    cdc.drain("--table", "ORDERS")

    cdc.assert_equal("orders")


def test_temporary_table_that_hides_a_real_one_does_not_empty_or_end_it(cdc, db):
    create(db, "a", "b")
    cdc.drain()
    db.execute("SET binlog_format = STATEMENT")
    db.execute_all("CREATE TEMPORARY TABLE a (id INT)", "TRUNCATE a", "DROP TABLE a")
    db.execute_all("CREATE TEMPORARY TABLE b (id INT)", "ALTER TABLE b RENAME c", "DROP TABLE c")

    cdc.drain()

    cdc.assert_equal("a", "b")
