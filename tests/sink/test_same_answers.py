"""A mirror has its source's definitions, and so gives its answers."""

import pytest

from tests.sink.definitions import answer_and_rows_read, definitions, index_names, wait_for_definitions
from tests.sink.pipelines import user_tables
from tests.support.advice import paste_sql
from tests.support.waiting import wait_until

EVERYTHING = r"""CREATE TABLE t (
    id INT(5) ZEROFILL, flag TINYINT(1) DEFAULT 1 COMMENT 'it''s\n, (100%', ratio FLOAT(5,2),
    price DECIMAL(6,2) ZEROFILL DEFAULT 1.5, raw VARBINARY(4) DEFAULT x'01ff',
    `na,me` VARCHAR(9) DEFAULT '😀é',
    made VARCHAR(20) DEFAULT (CONCAT('é''', id)), place POINT NOT NULL SRID 4326, doc JSON, body TEXT,
    at TIMESTAMP(3) DEFAULT NOW(3) ON UPDATE NOW(3), bits BIT(3) DEFAULT 5, state ENUM('2','1') DEFAULT '1',
    twice INT AS (flag * 2),
    PRIMARY KEY (id DESC), UNIQUE KEY start (body(4)), SPATIAL KEY (place), KEY (twice),
    FULLTEXT words (body) WITH PARSER ngram, FULLTEXT (made),
    KEY lowered ((LOWER(`na,me`)), flag DESC) COMMENT 'for search' INVISIBLE,
    KEY tags ((CAST(doc->'$.é' AS CHAR(9) ARRAY)))
) COMMENT 'a, b''c'"""


def test_queries_have_the_sources_answers_and_read_no_more_rows(mirror, db, target):
    db.execute_all(
        EVERYTHING,
        "INSERT INTO t (id, ratio, place, doc, body) VALUES "
        """(7, 1.5, ST_SRID(POINT(1, 2), 4326), '{"é": ["a"]}', 'mirrors')""",
        "CREATE TABLE product (sku VARCHAR(9) PRIMARY KEY, price INT)",
        "CREATE TABLE line (id INT PRIMARY KEY, sku VARCHAR(9), FOREIGN KEY (sku) REFERENCES product (sku))",
        f"CREATE VIEW sales (sku, total) AS SELECT {db.name}.sku, SUM(price) FROM line "
        f"JOIN product {db.name} USING (sku) WHERE 'é😀' <> '{db.name}' GROUP BY 1",
        "CREATE VIEW best AS WITH top AS (SELECT MAX(total) n FROM sales) SELECT n FROM top",
        "CREATE TRIGGER never_copied BEFORE UPDATE ON line FOR EACH ROW SET NEW.id = NEW.id",
    )
    db.execute_many("INSERT INTO product VALUES (%s, 2)", [(f"p{n}",) for n in range(200)])
    db.execute_many(
        "INSERT INTO line VALUES (%s, %s)", [(n, f"{'pP'[n % 7 == 0]}{n % 200}") for n in range(1000)]
    )
    db.execute("ANALYZE TABLE product, line")

    result = mirror.sync()

    assert "WARN" not in result.stderr.upper()
    assert definitions(target) == definitions(db)
    assert target.scalar("SELECT SUM(price) FROM line JOIN product USING (sku)") == 2000
    for query in (
        "SELECT sku, (SELECT MAX(id) FROM line WHERE line.sku = product.sku) FROM product ORDER BY sku",
        "SELECT price FROM product WHERE sku = 'P7'",
        "SELECT CONCAT(id, ratio, price), `na,me`, at FROM t WHERE MATCH (body) AGAINST ('rr')",
        "SELECT id FROM t WHERE 'a' MEMBER OF (doc->'$.é')",
        "SELECT * FROM best",
    ):
        (answer, read), (expected, expected_read) = (
            answer_and_rows_read(each, query) for each in (target, db)
        )
        assert answer == expected != []
        assert read <= 2 * expected_read + 100, query
    for name, security, text in target.query(
        "SELECT table_name, security_type, view_definition FROM information_schema.views "
        "WHERE table_schema = DATABASE()"
    ):
        assert security == "INVOKER"
        assert f"`{db.name}`.`line`" not in text, name
    assert target.query("SHOW TRIGGERS") == []


def test_running_mirror_follows_definitions_and_keeps_the_users_own(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, body TEXT, KEY one (a), KEY two (a, id))",
        "INSERT INTO t VALUES (1, 1, 'text')",
        "CREATE VIEW v AS SELECT a FROM t",
    )
    processes = mirror.run()
    wait_for_definitions(mirror, *processes)
    target.execute("ALTER TABLE t ADD KEY own_plain (a DESC), ADD KEY own_sum ((a + id))")

    for statements in (
        [
            "ALTER TABLE t DROP KEY one, DROP KEY two, ADD KEY two (id, a)",
            "CREATE FULLTEXT INDEX f ON t (body)",
        ],
        [
            "ALTER TABLE t COMMENT 'new'",
            "CREATE OR REPLACE VIEW v AS SELECT id FROM t",
            "RENAME TABLE v TO w",
        ],
        ["ALTER TABLE t ADD n INT NOT NULL DEFAULT 5, ADD KEY (n)", "ALTER TABLE t ALTER n DROP DEFAULT"],
        ["TRUNCATE t", "INSERT INTO t VALUES (2, 2, 'more', 3)", "ALTER TABLE t MODIFY a INT(4) ZEROFILL"],
        ["DROP VIEW w", "CREATE TABLE w (id INT PRIMARY KEY)"],
    ):
        db.execute_all(*statements)
        wait_for_definitions(mirror, *processes)
        mirror.wait_until_equal(*processes)

    assert index_names(target, "t") >= {"own_plain", "own_sum"}


def test_excluded_columns_indexes_and_views_stay_out(mirror, db, target, topics, name):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, pin VARCHAR(9) DEFAULT 'hunter2' COMMENT 'hunter2', "
        "copy VARCHAR(20) DEFAULT (CONCAT(pin, 'hunter2')), KEY kept (a), KEY unwanted (a, id), "
        "KEY by_pin (a, pin), KEY ((CONCAT(PIN, 'hunter2'))))",
        "CREATE TABLE private (id INT PRIMARY KEY)",
        "CREATE VIEW guess AS SELECT id FROM t WHERE pin = 'hunter2'",
        "CREATE VIEW shadowed AS WITH t AS (SELECT id FROM t WHERE pin = 'hunter2') SELECT id FROM t",
        "CREATE VIEW on_guess AS SELECT id, 'hunter2' FROM guess",
        "CREATE VIEW on_private AS SELECT id, 'hunter2' FROM private",
        *(f"CREATE VIEW {each} AS SELECT a FROM t" for each in ("kept", "unwanted", "taken")),
    )
    target.execute("CREATE VIEW taken AS SELECT 'mine'")
    mirror.capture("--exclude-column", "t.pin", "--exclude-table", "private")

    result = mirror.drain("--exclude-index", "t.unw*", "--exclude-view", "unwanted")

    assert not [each for each in topics.read(f"relay.{name}.schema") if b"hunter2" in each.value]
    assert user_tables(target) == ["kept", "t", "taken"]
    assert index_names(target, "t") == {"PRIMARY", "kept"}
    assert target.column("SELECT * FROM taken") == ["mine"]
    assert "The view taken is left out" in result.stderr
    mirror.drain("--exclude-index", "*", "--exclude-view", "*")
    assert (user_tables(target), index_names(target, "t")) == (["t", "taken"], {"PRIMARY"})


@pytest.mark.slow
def test_missing_grants_are_printed_and_stop_nothing(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT)",
        "INSERT INTO t VALUES (1, 2)",
        "CREATE VIEW v AS TABLE t",
    )
    mirror.cdc[2] = db.user("REPLICATION SLAVE, REPLICATION CLIENT ON *.*", f"SELECT ON {db.name}.*")
    mirror.url = target.user(
        f"SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER ON {target.name}.*"
    )

    paste_sql(db, mirror.capture().stderr)
    mirror.drain()
    db.execute("CREATE INDEX later ON t (a)")
    message = mirror.sync().stderr

    assert (user_tables(target), index_names(target, "t")) == (["t"], {"PRIMARY", "later"})
    paste_sql(target, message)
    mirror.drain()
    assert target.query("SELECT * FROM v") == [(1, 2)]


@pytest.mark.parametrize("delivery", ["exactly-once", pytest.param("at-least-once", marks=pytest.mark.slow)])
def test_mirror_holds_whatever_its_source_can(mirror, db, target, delivery):
    def wide(kind, count):
        return ", ".join(f"c{n} {kind}" for n in range(count))

    db.execute_all(
        "SET sql_mode = '', innodb_strict_mode = OFF",
        f"CREATE TABLE long_key ({wide('VARCHAR(255)', 4)}, PRIMARY KEY (c0, c1, c2, c3)) CHARSET utf8mb3",
        "INSERT INTO long_key VALUES "
        + ", ".join(f"(CONCAT(REPEAT('é', 254), {n}), '', '', '')" for n in range(3)),
        "CREATE TABLE labels (id INT PRIMARY KEY, e ENUM('y','n','Y'), s SET('a','A'), "
        "d DATE DEFAULT 0, KEY (e))",
        "INSERT INTO labels (id, e, s) VALUES (1, 1, 1), (2, 3, 2), (3, 0, 3)",
        f"CREATE TABLE lenient (id INT PRIMARY KEY, {wide('TEXT', 250)})",
        "INSERT INTO lenient (id, c9) VALUES (1, 'x')",
        f"CREATE TABLE computed (id INT PRIMARY KEY, {wide('VARCHAR(63) AS (REPEAT(id, 63))', 140)})",
        "INSERT INTO computed (id) VALUES (1)",
    )
    for name, kind in {"chars": "CHAR(255)", "varchars": "VARCHAR(200)", "bytes": "BINARY(255)"}.items():
        db.execute(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, {wide(kind, 60)}, KEY (c0)) "
            "ENGINE MyISAM CHARSET latin1"
        )
        db.execute(f"INSERT INTO {name} VALUES (1, {', '.join(['REPEAT(7, 200)'] * 60)})")
    mirror.capture("--delivery", delivery)
    mirror.drain()
    db.execute_all(
        "DELETE FROM long_key LIMIT 1",
        "ALTER TABLE labels ADD n INT, ADD KEY (s), COMMENT 'changed'",
        "UPDATE labels SET e = 3 WHERE id = 1",
        "UPDATE chars SET c1 = 'short'",
    )
    mirror.capture("--delivery", delivery)

    mirror.drain()

    assert mirror.letters() == []
    for table in user_tables(db):
        assert sorted(target.query(f"TABLE {table}")) == sorted(db.query(f"TABLE {table}")), table
        assert index_names(target, table) == index_names(db, table)
    assert sorted(target.query("SELECT id, e + 0, s + 0 FROM labels")) == [(1, 3, 1), (2, 3, 2), (3, 0, 3)]
    mirror.relay.ok("verify", "--source", db.url, "--target", target.url)


def test_open_report_holds_up_only_its_own_table(mirror, db, target):
    db.execute_all(
        *(f"CREATE TABLE {name} (id INT PRIMARY KEY, a INT)" for name in ("report", "indexed", "other"))
    )
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)
    report = target.connect(autocommit=False)
    report.cursor().execute("SELECT * FROM report, indexed")
    blocker = f"connection {report.thread_id()} "

    db.execute_all("ALTER TABLE report ADD n INT", "CREATE INDEX a ON indexed (a)")
    wait_until(lambda: sink.stderr.count(blocker) >= 2, "both waits to be logged")
    db.execute_all(*(f"INSERT INTO {name} (id) VALUES (1)" for name in ("report", "indexed", "other")))

    wait_until(lambda: target.query("SELECT * FROM other, indexed"), "the other tables' changes")
    # The sink's own lock_wait_timeout would keep this reader waiting for longer.
    target.execute("SET lock_wait_timeout = 2")

    def status_names_the_blocker():
        assert target.query("SELECT * FROM report") == []
        return blocker in mirror.relay.run("status", "--brokers", mirror.brokers, "--json").stdout

    wait_until(status_names_the_blocker)
    report.rollback()
    mirror.wait_until_equal(relay, sink)
    wait_for_definitions(mirror, relay, sink)
