"""A JSON column's value is the text that SELECT gives, from the binlog too, and it survives the sink."""

import json
import random
import struct

import pytest

from relay.binlog.rows import binary_json
from relay.binlog.rows.decoder import PARTIAL_UPDATE
from tests.records.random_values import document

DOCUMENTS = [
    "JSON_ARRAY(32767, 32768, -32769, 4294967295, -9223372036854775808, 18446744073709551615)",
    "JSON_ARRAY(CAST(65535 AS UNSIGNED), CAST(4294967295 AS UNSIGNED))",
    "JSON_ARRAY(1e14, 1e15, 1234567890123456.7e0, 1e-15, 1e-16, 1.5e300, -0e0, 0.9999999999999999e0)",
    "JSON_OBJECT('a', 12345678901234567890.10, '', 1.50, 'q\"\\\\', JSON_ARRAY(-0.00, 0.1, 1e-7))",
    "JSON_ARRAY(123456789012345678901234567890, 'looks like 1.50, 2e5]')",
    "CAST(1.50 AS JSON)",
    "JSON_ARRAY(TIMESTAMP'2024-05-01 10:00:00.12', DATE'2024-05-01', TIME'-838:59:58.5', NOW())",
    "JSON_ARRAY(x'cafe', REPEAT(x'ab', 100), b'101', x'', CAST(2024 AS YEAR))",
    "JSON_OBJECT('100%s', 'é😀\\\"/', 'controls', _utf8mb4 x'00010c1f7f5c75')",
    "JSON_OBJECT('large', REPEAT('x', 70000), 'n', 100000, 'small', JSON_ARRAY(1), 't', TRUE)",
    "JSON_ARRAY(REPEAT('é', 64), REPEAT('x', 127), REPEAT('x', 16384))",
    "CONCAT('[', REPEAT('-1, ', 25000), '70000]')",
    "CONCAT(REPEAT('[', 100), REPEAT(']', 100))",
]


@pytest.fixture(params=["looping", "specialised"])
def table(request, bench, monkeypatch):
    monkeypatch.setattr(binary_json, "_USES_BEFORE_SPECIALISING", 1 if request.param != "looping" else 10**9)
    binary_json.json_writer.cache_clear()
    request.addfinalizer(binary_json.json_writer.cache_clear)
    bench.session.execute("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, doc JSON)")
    return bench


def selected(bench, column="doc"):
    return [text for (text,) in bench.session.rows(f"SELECT {column} FROM t ORDER BY id")]


def test_large_nested_and_opaque_values_arrive_as_selected(table):
    for sql in DOCUMENTS * 2:
        table.session.execute(f"INSERT INTO t (doc) VALUES ({sql})")

    assert [row["doc"] for row in table.check()] == selected(table)


def test_random_documents_arrive_as_selected(table):
    rng = random.Random(1)
    table.session.execute("INSERT INTO t (doc) VALUES " + ",".join(f"({document(rng)})" for _ in range(400)))
    table.session.execute("INSERT INTO t (doc) SELECT doc FROM t")

    assert [row["doc"] for row in table.check()] == selected(table)


def test_doubles_keep_every_bit(bench):
    rng = random.Random(2)
    doubles = [struct.unpack("<d", rng.randbytes(6) + bytes([rng.randrange(224), 0]))[0] for _ in range(50)]
    doubles += [
        round(rng.random(), rng.randrange(1, 18)) * 10.0 ** rng.randrange(-25, 25) for _ in range(1500)
    ]
    doubles += [
        float(f"{rng.randrange(10 ** rng.randrange(1, 17))}e{rng.randrange(-18, 5)}") for _ in range(1500)
    ]
    bench.session.execute("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, doc JSON)")
    bench.session.execute(
        "INSERT INTO t (doc) VALUES " + ",".join(f"(JSON_ARRAY({n:.17e}))" for n in doubles)
    )

    rows = bench.check()

    assert [json.loads(row["doc"])[0] for row in rows] == doubles


def test_debezium_format_prints_every_digit_of_the_smallest_double(table):
    table.session.execute("INSERT INTO t (doc) VALUES (JSON_ARRAY(JSON_ARRAY(-5e-324), JSON_ARRAY(5e-324)))")

    [row] = table.streamed(format="debezium").values()

    assert json.loads(row["doc"]) == [[-5e-324], [5e-324]]


def test_document_of_many_long_doubles_survives(bench):
    rng = random.Random(8)
    bench.session.execute("CREATE TABLE t (id INT PRIMARY KEY, doc JSON)")
    bench.session.execute("INSERT INTO t VALUES (1, %s)", [json.dumps([rng.random() for _ in range(50_000)])])

    assert [row["doc"] for row in bench.check()] == selected(bench)


def test_empty_document_of_an_added_column_is_null(bench):
    bench.session.execute("CREATE TABLE t (id INT PRIMARY KEY, doc JSON NOT NULL)")
    bench.session.execute("INSERT IGNORE INTO t (id) VALUES (1)")

    assert bench.check() == [{"id": 1, "doc": "null"}]


PADDING = "x" * 2000  # MySQL logs diffs only where they are smaller than the document.
PATHS = [
    *("$.a", "$.new", '$."b c"', '$."é\\"\\n"', '$.""', "$.ü", "$.a[0]", "$.list[1]", "$.list[9]"),
    *("$.list[last]", "$.list[last-1]", "$.list[last-9]", "$.inner.x", "$.inner[0].y[0]", "$.inner.y[last]"),
]


def test_partial_updates_give_whole_documents(bench):
    rng = random.Random(3)
    start = json.dumps({"a": 1, "b c": "text", "list": [1, "two", [3]], "inner": {"y": [1]}, "pad": PADDING})
    execute = bench.session.execute
    execute("CREATE TABLE t (id INT PRIMARY KEY, one JSON, n INT, two JSON, skipped JSON)")
    execute("SET binlog_row_value_options = PARTIAL_JSON")

    def edited(column):
        for _ in range(rng.randrange(4)):
            function = rng.choice(["JSON_SET", "JSON_SET", "JSON_REPLACE", "JSON_REMOVE"])
            path = bench.session.connection.escape(rng.choice(PATHS))
            value = "" if function == "JSON_REMOVE" else ", " + document(rng, depth=1)
            column = f"{function}({column}, {path}{value})"
        return column

    for key in range(0, 90, 3):
        rows = [(key, start, start), (key + 1, None, start), (key + 2, start, None)]
        for row in rows:
            execute("INSERT INTO t VALUES (%s, %s, 0, %s, '[1, 2]')", row)
        for _ in range(6):
            sets = f"one = {edited('one')}, two = {edited('two')}, skipped = JSON_SET(skipped, '$[0]', n)"
            execute(f"UPDATE t SET {sets}, n = n + 1 WHERE id >= {key}")

    assert sum(event.type == PARTIAL_UPDATE for event in bench.events()) > 100
    assert len(bench.check()) == 90
    excluded = frozenset({"one"})
    assert bench.streamed(excluded=excluded) == bench.scanned(excluded=excluded)
