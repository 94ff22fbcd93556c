"""A value inside a JSON document keeps the type that its text cannot show."""

import json
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from relay.binlog.rows import binary_json
from relay.binlog.rows.decoder import PARTIAL_UPDATE
from relay.core.errors import BadRecord
from relay.sink.mirror.rows import Renderer
from tests.records.paths import ORIGIN
from tests.records.random_values import clock, day, decimal, document
from tests.records.support import Bench

# Some types get into a document only from a column.
COLUMNS = {
    "bits": ("BIT(12)", "5"),
    "long_bits": ("BIT(64)", "18446744073709551615"),
    "uuid": ("BINARY(16)", "x'ff00fe'"),
    "tiny": ("TINYBLOB", "x''"),
    "plain": ("BLOB", "REPEAT(x'ff00', 90)"),
    "medium": ("MEDIUMBLOB", "'text'"),
    "large": ("LONGBLOB", "x'5c22'"),
    "stamp": ("TIMESTAMP(3)", "'2024-05-01 10:00:00.123'"),
    "zero_stamp": ("TIMESTAMP", "0"),
    "yr": ("YEAR", "2024"),
}
LITERALS = [
    *("DATE'2024-05-01'", "'2024-05-01'", "CAST('0000-00-00' AS DATE)", "CAST('2023-02-30' AS DATE)"),
    *("TIME'-00:00:01'", "TIME'31:00:00'", "TIME'32:00:00'", "TIME'831:59:59'", "TIME'-838:59:59'"),
    *("1.5", "1.5e0", "5.", "0.00", "-0e0", "5", "CAST(5 AS UNSIGNED)", "CAST(70000 AS UNSIGNED)"),
    *("4294967295", "4294967296", "CAST(4294967296 AS UNSIGNED)", "CAST(4294967295 AS UNSIGNED)"),
    *("-9223372036854775808", "9223372036854775807", "18446744073709551615", "18446744073709551616"),
    *("x'cafe'", "x''", "'base64:type15:yv4='", "'a\": [1, \\\\'", "_utf8mb4 x'000c'", "NULL", "TRUE"),
]


def scalar(rng):
    made = [
        *(decimal(rng, 9, 3), f"CAST('{day(rng)}' AS DATE)", f"TIME'{clock(rng, 6, 800)}'"),
        *(f"CAST('{day(rng)} {clock(rng, 6)}' AS DATETIME(6))", document(rng, 1)),
    ]
    return rng.choice(rng.choice([LITERALS, list(COLUMNS), made]))


def typed_document(rng, depth=3):
    values = [
        typed_document(rng, depth - 1) if depth and rng.random() < 0.4 else scalar(rng)
        for _ in range(rng.randrange(5))
    ]
    if rng.random() < 0.5:
        return f"JSON_ARRAY({', '.join(values)})"
    keys = rng.sample(["''", "'a'", "'b c'", "'é\":'", "'%d'", "'$[0]'"], len(values))
    return f"JSON_OBJECT({', '.join(f'{key}, {value}' for key, value in zip(keys, values, strict=True))})"


@pytest.fixture
def table(bench):
    return with_tables(bench)


def with_tables(bench):
    execute = bench.session.execute
    execute(f"CREATE TABLE typed ({', '.join(f'{name} {kind}' for name, (kind, _) in COLUMNS.items())})")
    execute(f"INSERT INTO typed VALUES ({', '.join(value for _, value in COLUMNS.values())})")
    execute("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, doc JSON, other JSON)")
    return bench


def insert(bench, doc, other="NULL"):
    bench.session.execute(f"INSERT INTO t (doc, other) SELECT {doc}, {other} FROM typed")


def paths(node, path="$"):
    yield path
    if isinstance(node, dict):
        for key, child in node.items():
            yield from paths(child, f"{path}.{json.dumps(key)}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from paths(child, f"{path}[{index}]")


def types_by_path(bench, table):
    """Asks MySQL about each path, without the product's expressions."""
    found = {}
    for column in ("doc", "other"):
        for key, text in bench.session.rows(f"SELECT id, {column} FROM {table} WHERE {column} IS NOT NULL"):
            each = list(paths(json.loads(text)))
            asked = ", ".join([f"JSON_TYPE(JSON_EXTRACT({column}, %s))"] * len(each))
            types = bench.session.row(f"SELECT {asked} FROM {table} WHERE id = {key}", each)
            found[key, column] = text, dict(zip(each, types, strict=True))
    return found


def assert_mirrored(bench, **scan_limits):
    bench.check(**scan_limits)
    assert types_by_path(bench, "t_mirror") == types_by_path(bench, "t")


@pytest.mark.parametrize("max_rows", [1, 1000])
def test_each_type_survives_alone_and_at_the_greatest_depth(table, max_rows):
    for value in [*LITERALS, *COLUMNS]:
        insert(table, f"JSON_EXTRACT(JSON_ARRAY({value}), '$[0]')", f"JSON_OBJECT('a', {value})")
    insert(table, "JSON_ARRAY(" * 99 + "stamp, 1.5" + ")" * 99)

    assert_mirrored(table, max_rows=max_rows)


@pytest.mark.parametrize("uses_before_specialising", [1, 10**9])
def test_random_documents_keep_their_types(table, uses_before_specialising, monkeypatch, request):
    monkeypatch.setattr(binary_json, "_USES_BEFORE_SPECIALISING", uses_before_specialising)
    binary_json.json_writer.cache_clear()
    request.addfinalizer(binary_json.json_writer.cache_clear)
    rng = random.Random(uses_before_specialising)
    for _ in range(60):
        insert(table, typed_document(rng), rng.choice(["NULL", "'[1]'", typed_document(rng, 1)]))
    table.session.execute("UPDATE t SET other = doc WHERE id % 3 = 0")

    assert_mirrored(table)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["8.0", "9"])
def test_types_survive_on_other_versions(own_mysql, make_db, version):
    rng = random.Random(4)
    with closing(Bench(make_db(server=own_mysql(version=version)))) as bench:
        with_tables(bench)
        for value in [*LITERALS, *COLUMNS]:
            insert(bench, f"JSON_EXTRACT(JSON_ARRAY({value}), '$[0]')", typed_document(rng))

        assert_mirrored(bench)


def test_partial_updates_keep_their_types(table):
    rng = random.Random(5)
    table.session.execute("SET binlog_row_value_options = PARTIAL_JSON")
    for key in range(1, 21):
        start = f"JSON_OBJECT('a', REPEAT('x', 300), 'list', JSON_ARRAY(stamp, 1.5, {scalar(rng)}))"
        insert(table, f"JSON_SET({start}, '$.pad', REPEAT('x', 3000))", start)
        for path in rng.choices(["$.a", "$.list[0]", "$.list[1]", "$.new"], k=3):
            value = rng.choice([*LITERALS, "JSON_ARRAY(1, 2.5, DATE'2024-05-01')"])
            table.session.execute(f"UPDATE t SET doc = JSON_SET(doc, '{path}', {value}) WHERE id = {key}")
        table.session.execute(f"UPDATE t SET doc = JSON_REMOVE(doc, '$.list[0]') WHERE id = {key}")

    assert sum(event.type == PARTIAL_UPDATE for event in table.events()) > 40
    assert_mirrored(table)


def test_types_travel_beside_the_unchanged_text_and_only_where_needed(table):
    insert(table, "JSON_OBJECT('a', JSON_ARRAY('x', DATE'2024-05-01'), 'b', 1.5)", "'[1]'")
    insert(table, """'{"a": ["2024-05-01", 1.5, 7, -7, 4294967295, 4294967296]}'""")

    typed, plain = (json.loads(value) for _, value in table.records())

    assert typed["after"] == {"id": 1, "doc": '{"a": ["x", "2024-05-01"], "b": 1.5}', "other": "[1]"}
    assert typed["json_types"] == {"doc": {"date": [1], "decimal": [2]}}
    assert typed.keys() - plain.keys() == {"json_types"}
    for options in ({"format": "debezium"}, {"excluded": frozenset({"doc"})}):
        scanned = [value for chunk in table.chunks(**options) for value in chunk.encoded.values(ORIGIN)]
        assert b"json_types" not in b"".join([*scanned, *(value for _, value in table.records(**options))])


def record(doc, types):
    value = json.dumps({"op": "c", "after": {"id": 1, "doc": doc, "other": None}, "json_types": types})
    return SimpleNamespace(value=value.encode, key=lambda: b'{"id":1}')


@pytest.mark.parametrize(
    "types",
    [
        None,
        3,
        {"gone": {}},
        {"doc": 3},
        {"doc": {"date": 0}},
        {"doc": {"colour": [0]}},
        {"doc": {"time": [0]}},
    ],
)
def test_types_that_make_no_sense_are_a_bad_record(table, types):
    with pytest.raises(BadRecord):
        Renderer(table.schema()).statements([record('["x:1)"]', types)])


def test_statement_holds_few_rows_that_need_temporary_tables(table):
    typed = record('["base64:type252:/w=="]', {"doc": {"binary": [0]}})

    statements = Renderer(table.schema()).statements([typed] * 64)

    assert [each.rest.count(b"JSON_TABLE") for each in statements] == [16] * 4
