"""Any damaged value is found, and no equal one is blamed."""

from itertools import pairwise

import pytest

from tests.records.samples import SAMPLES

LONG = "REPEAT('x', 2000000)"
# Values that a lazy comparison takes for equal.
LOOKALIKES = {
    "FLOAT": ["16777216", "16777218", "0e0", "-0e0"],
    "DOUBLE": ["0.3e0", "0.30000000000000004e0", "-1.234567890123457e-300", "-1.2345678901234568e-300"],
    "VARCHAR(9) COLLATE utf8mb4_general_ci": ["'a'", "'A'", "'á'", "'á '", "''", "NULL", "'N'"],
    "LONGTEXT": [
        f"CONCAT({LONG}, 'a')",
        f"CONCAT({LONG}, 'A')",
        "REPEAT('x', 257)",
        "SHA2(REPEAT('x', 257), 256)",
    ],
    "VARBINARY(9)": ["x'61'", "x'6100'", "x'ff'", "x'fe'"],
    "JSON": ["'null'", "NULL", "'[1]'", "'[1.0]'", "'[\"1\"]'"],
    "GEOMETRY": ["ST_SRID(POINT(1, 2), 0)", "ST_SRID(POINT(1, 2), 3857)"],
    "TIMESTAMP(6)": ["'2024-10-27 00:30:00'", "'2024-10-27 01:30:00'", "'2024-10-27 01:30:00.000001'"],
}


def distinct(samples):
    return [*{repr(spelled): sql for sql, spelled in samples}.values(), "NULL"]


@pytest.mark.parametrize(
    "values",
    [{kind: distinct(samples) for kind, samples in SAMPLES.items()}, LOOKALIKES],
    ids=["types", "lookalikes"],
)
@pytest.mark.parametrize(
    "both",
    [None, *(pytest.param(version, marks=pytest.mark.slow) for version in ("8.0", "9"))],
    indirect=True,
)
def test_one_damaged_value_of_each_type_is_found(both, values):
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(values))
    both.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {columns}) CHARSET utf8mb4")
    cases = [(f"c{i}", *pair) for i, choices in enumerate(values.values()) for pair in pairwise(choices)]
    both.execute("BEGIN")
    for key, (column, stored, _) in enumerate(cases):
        both.execute(f"INSERT INTO t (id, {column}) VALUES ({key}, {stored})")
    both.execute("COMMIT")
    assert both.verify().equal

    damage = [
        f"REPLACE INTO t (id, {column}) VALUES ({key}, {wrong})"
        for key, (column, _, wrong) in enumerate(cases)
    ]
    both.target.execute_all("BEGIN", *damage, "COMMIT")

    assert both.findings() == [("different", key, column) for key, (column, *_) in enumerate(cases)]


def test_values_that_only_moved_are_found(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), c INT, d INT)")
    insert = "INSERT INTO t VALUES (1, {}), (2, {}), (3, {}), (4, {}), (5, {})"
    both.source.execute(
        insert.format(
            "'a,1', 'b', 0, 0", "NULL, 'x', 0, 0", "'', '', 1, NULL", "'p', '', 0, 0", "'q', '', 0, 0"
        )
    )
    both.target.execute(
        insert.format(
            "'a', '1,b', 0, 0", "'x', NULL, 0, 0", "'', '', NULL, 1", "'q', '', 0, 0", "'p', '', 0, 0"
        )
    )

    assert [key for _, key, *_ in both.findings()] == [1, 2, 3, 4, 5]


def test_target_with_other_types_is_compared_by_value(both):
    both.source.execute("CREATE TABLE t (id INT PRIMARY KEY, a CHAR(5) CHARSET latin1, e ENUM('x', 'y'))")
    both.target.execute("CREATE TABLE t (E ENUM('y', 'x'), ID BIGINT PRIMARY KEY, A TEXT CHARSET utf8mb4)")
    both.execute(
        "INSERT INTO t (id, a, e) VALUES (1, 'é', 'x')", "INSERT INTO t (id, a, e) VALUES (2, '', 1)"
    )

    assert both.findings() == [("different", 2, "e")]


def test_duplicate_rows_of_a_table_without_a_key_do_not_cancel(both):
    both.execute("CREATE TABLE t (a INT)", "INSERT INTO t VALUES (1), (1)")
    assert both.verify().equal

    both.target.execute("UPDATE t SET a = 2")

    assert "none can be named" in both.verify().problems[0]


@pytest.mark.slow
def test_small_packet_limit_never_hides_a_difference(own_mysql, make_db, relay):
    server = own_mysql()
    source, target = make_db("source", server=server), make_db("target", server=server)
    for db, last in ((source, "a"), (target, "b")):
        db.execute("CREATE TABLE large (id INT PRIMARY KEY, b LONGBLOB)")
        db.execute(f"INSERT INTO large VALUES (1, CONCAT({LONG}, '{last}'))")
        db.execute("CREATE TABLE wide (id INT PRIMARY KEY, v VARCHAR(9000) CHARSET ascii)")
        db.execute(f"INSERT INTO wide VALUES (1, CONCAT(REPEAT('x', 8000), '{last}'))")
    server.query("SET GLOBAL max_allowed_packet = 4096")
    command = ["verify", "--source", source.url, "--target", target.url, "--wait", "0", "--table"]

    assert '{"id":1} in b' in relay.run(*command, "large").stdout
    assert "max_allowed_packet" in relay.run(*command, "wide").stderr
    # MySQL then counts its warnings, but lists none.
    server.query("SET GLOBAL max_error_count = 0")
    assert "max_allowed_packet" in relay.run(*command, "wide").stderr


def test_types_inside_json_count_although_the_text_is_equal(both):
    pairs = [
        ("DATE'2024-05-01'", "'2024-05-01'"),
        ("TIME'10:00:00'", "'10:00:00.000000'"),
        ("x'cafe'", "'base64:type15:yv4='"),
        ("1.5", "1.5e0"),
        ("5.", "5"),
        ("CAST(5 AS UNSIGNED)", "5"),
        ("4294967296", "CAST(4294967296 AS UNSIGNED)"),
    ]
    shapes = ["JSON_EXTRACT(JSON_ARRAY({}), '$[0]')", "JSON_OBJECT('a', JSON_ARRAY(1, JSON_OBJECT('b', {})))"]
    cases = [(shape.format(ours), shape.format(theirs)) for shape in shapes for ours, theirs in pairs]
    cases.append(("JSON_ARRAY(1.5, 1.5e0)", "JSON_ARRAY(1.5e0, 1.5)"))
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, doc JSON)")
    for key, (ours, theirs) in enumerate(cases, 1):
        both.source.execute(f"INSERT INTO t VALUES ({key}, {ours}), (-{key}, {ours})")
        both.target.execute(f"INSERT INTO t VALUES ({key}, {theirs}), (-{key}, {ours})")

    texts = "SELECT doc FROM t ORDER BY id"
    assert both.source.query(texts) == both.target.query(texts)
    assert both.findings() == [("different", key, "doc") for key in range(1, len(cases) + 1)]


def test_labels_that_the_catalog_hides_are_compared_by_their_text(both):
    for side, labels in ((both.source, "'😀','😡'"), (both.target, "'😡','😀'")):
        side.execute(f"CREATE TABLE t (id INT PRIMARY KEY, mood ENUM({labels}) COLLATE utf8mb4_bin)")
    both.source.execute("INSERT INTO t VALUES (1, '😀'), (2, '😀')")
    both.target.execute("INSERT INTO t VALUES (1, '😀'), (2, '😡')")

    assert both.findings() == [("different", 2, "mood")]
