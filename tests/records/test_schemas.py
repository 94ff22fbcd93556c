"""A table has one schema, whether the binlog or information_schema describes it."""

import json

import pytest

from relay.core.errors import Stop
from relay.model.schema import KeyPart, TableSchema
from relay.mysql.database import Database
from tests.records.samples import SAMPLES, fill


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("PRIMARY KEY (b, a)", [("b", 0), ("a", 0)]),
        ("PRIMARY KEY (t(3), a, s(10))", [("t", 3), ("a", 0), ("s", 0)]),
        ("UNIQUE (n), UNIQUE z (b, a), UNIQUE y (a, b), UNIQUE (s)", [("b", 0), ("a", 0)]),
        ("UNIQUE (s(2)), UNIQUE (b DESC)", [("b", 0)]),
        ("UNIQUE (a), PRIMARY KEY (b), UNIQUE ((a + 1))", [("b", 0)]),
        ("UNIQUE (n), UNIQUE (s(2)), KEY (a)", []),
    ],
)
def test_key_is_the_one_that_mysql_uses(bench, keys, expected):
    columns = "a INT NOT NULL, b INT NOT NULL, n INT, s VARCHAR(10) NOT NULL, t TEXT NOT NULL"
    bench.session.execute(f"CREATE TABLE t ({columns}, {keys})")
    bench.session.execute("INSERT INTO t VALUES (1, 2, 3, 'four', 'five')")

    assert bench.schema() == bench.logged_schema()
    assert bench.schema().key == tuple(KeyPart(*part) for part in expected)


def test_generated_and_invisible_columns_arrive_as_stored(bench):
    bench.session.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 5, hidden INT INVISIBLE DEFAULT 7, KEY ((a * 2)), "
        "kept INT AS (a + 1) STORED, computed TEXT AS (CONCAT('v', a)), j JSON AS (JSON_ARRAY(a)), "
        "tags JSON, KEY ((CAST(tags AS UNSIGNED ARRAY)))) "
        "PARTITION BY HASH (id) PARTITIONS 2"
    )
    bench.session.execute("INSERT INTO t (id, a) VALUES (1, 1), (2, NULL), (3, 3)")
    bench.session.execute("UPDATE t SET a = 2 WHERE id = 1")
    bench.session.execute("DELETE FROM t WHERE id = 3")

    assert bench.check() == [
        {"id": 2, "a": None, "hidden": 7, "kept": None, "computed": None, "j": "[null]", "tags": None},
        {"id": 1, "a": 2, "hidden": 7, "kept": 3, "computed": "v2", "j": "[2]", "tags": None},
    ]


def test_generated_key_is_found_where_the_server_hides_it(bench):
    bench.session.execute(
        "SET sql_generate_invisible_primary_key = ON, show_gipk_in_create_table_and_information_schema = OFF"
    )
    bench.session.execute("CREATE TABLE t (a INT)")
    bench.session.execute("SET sql_generate_invisible_primary_key = OFF")
    bench.session.execute("INSERT INTO t VALUES (5)")

    assert bench.check() == [{"my_row_id": 1, "a": 5}]


def test_names_and_labels_are_only_data(bench):
    names = ["a`b", "100%s %d", "q'\"\\", "日" * 64, "]);raise SystemExit#", "{0}@0 raw", "x\ny"]
    table = 't `%s"é'
    quoted = [f"`{name.replace('`', '``')}`" for name in (table, *names)]
    label = "é" * 200 + "'),(\\\n"
    escaped = bench.session.connection.escape(label)
    columns = ", ".join(f"{name} ENUM({escaped})" for name in quoted[3:])
    bench.session.execute(
        f"CREATE TABLE {quoted[0]} ({quoted[1]} INT, {quoted[2]} CHAR(1), {columns}, "
        f"PRIMARY KEY ({quoted[1]}, {quoted[2]}))"
    )
    bench.session.execute(f"INSERT INTO {quoted[0]} VALUES (1, '%'{', 1' * 5})")

    assert bench.check(table, max_rows=1) == [dict(zip(names, [1, "%", *[label] * 5], strict=True))]


def test_binary_labels_that_are_no_text_keep_their_number(bench):
    bench.session.execute("CREATE TABLE t (id INT PRIMARY KEY, e ENUM(x'ff', x'fe', 'a') CHARSET binary)")
    bench.session.execute("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")

    assert [row["e"] for row in bench.check()] == [1, 2, "a"]


def test_labels_that_information_schema_cannot_show_are_read_whole(bench):
    bench.session.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, e ENUM('😀','?','b🙁'), s SET('a','🙁') CHARSET utf16)"
    )
    bench.session.execute("INSERT INTO t VALUES (1, 1, 3), (2, 2, 0), (3, NULL, NULL)")

    assert bench.check() == [
        {"id": 1, "e": "😀", "s": "a,🙁"},
        {"id": 2, "e": "?", "s": ""},
        {"id": 3, "e": None, "s": None},
    ]


def test_label_that_a_plain_user_cannot_read_stops_the_scan(bench, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('why?','a😀'), s SET('a','?'))")
    db.execute("INSERT INTO t VALUES (1, 1, 3), (2, '0', 0)")
    bench.session.close()
    bench.session = Database.from_url(db.user("SELECT ON t")).connect()
    assert bench.scanned()[b'{"id":1}'] == {"id": 1, "e": "why?", "s": "a,?"}
    db.execute("INSERT INTO t VALUES (3, 2, 0)")

    with pytest.raises(Stop, match="GRANT CREATE TEMPORARY TABLES"):
        bench.scanned()


def test_read_only_session_gets_the_labels_as_shown(bench):
    bench.session.execute("CREATE TABLE t (e ENUM('why?'))")
    bench.session.execute("SET SESSION TRANSACTION READ ONLY")

    assert bench.schema().columns[0].labels == (b"why?",)


def test_view_or_missing_table_has_no_schema(bench):
    bench.session.execute("CREATE VIEW v AS SELECT 1")

    assert (bench.schema("v"), bench.schema("missing")) == (None, None)


def test_schema_comes_back_from_json_with_its_id(bench):
    fill(bench.session, "t", SAMPLES)
    schema = bench.schema()

    restored = TableSchema.from_json(json.loads(json.dumps(schema.to_json())))

    assert (restored, restored.id) == (schema, schema.id)
    assert schema.without(frozenset({"c0"})).id != schema.id


def test_newer_schema_is_refused():
    with pytest.raises(Stop, match="Upgrade outbox-relay"):
        TableSchema.from_json({"version": 3})
