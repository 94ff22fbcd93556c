"""The keys that are named, whatever their types and however the two sides order them."""

import random

import pytest

from relay.model.generation import Generation
from relay.mysql.catalog import read_schema
from relay.mysql.database import Database
from relay.sink.mirror.ddl import create_table
from relay.sink.state import Mirror, Published
from relay.verify import run, table, walk

BYTEWISE = "VARCHAR(20) CHARSET utf8mb4 COLLATE utf8mb4_0900_bin"
CASELESS = "VARCHAR(20) CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci"
CASELESS_TEXT = "TEXT CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci"
MIXED_CASE = [f"'{start}{number}'" for start in ("a", "B", "é", "Z", "_", "'' %") for number in range(6)]
KEYS = {
    "sparse": ("BIGINT UNSIGNED", None, [str(number**12) for number in range(40)]),
    "text": (CASELESS, None, MIXED_CASE),
    "text-against-bytes": (CASELESS, BYTEWISE, MIXED_CASE),
    "latin1-against-bytes": ("CHAR(9) CHARSET latin1", BYTEWISE, MIXED_CASE),
    "binary": ("VARBINARY(9)", None, [f"x'{number:02x}00'" for number in range(0, 256, 7)]),
    "decimal": ("DECIMAL(30,2)", None, [f"{10**25}.{number:02}" for number in range(30)]),
    "float": ("FLOAT", None, [str(number / 10) for number in range(-15, 15)]),
    "time": ("TIMESTAMP(3)", None, [f"'2024-10-27 01:00:00.{number:03}'" for number in range(30)]),
    "bit": ("BIT(9)", None, [str(number * 17) for number in range(30)]),
    "enum": ("ENUM('z', 'a', '3', '1')", None, ["1", "2", "3", "4"]),
    "set": ("SET('z', 'a', 'm')", None, [str(number) for number in range(8)]),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for name in ("_SMALLEST_CHUNK", "_LARGEST_CHUNK"):
        monkeypatch.setattr(walk, name, 7)


@pytest.mark.parametrize("case", KEYS)
def test_random_damage_is_named_exactly(both, case):
    ours, theirs, values = KEYS[case]
    for db, kind in ((both.source, ours), (both.target, theirs or ours)):
        db.execute(f"CREATE TABLE t (k {kind}, n INT, v INT, PRIMARY KEY (k, n))")
    keys = [value for value in values for _ in range(3)]
    both.execute("INSERT INTO t VALUES " + ", ".join(f"({key}, {n}, 0)" for n, key in enumerate(keys)))
    report = both.verify()
    assert (report.equal, report.rows) == (True, len(keys))

    chosen = random.Random(case).sample(range(len(keys)), 9)
    missing, extra, different = (tuple(chosen[start::3]) for start in range(3))
    both.target.execute(f"DELETE FROM t WHERE n IN {missing}")
    both.source.execute(f"DELETE FROM t WHERE n IN {extra}")
    both.target.execute(f"UPDATE t SET v = 1 WHERE n IN {different}")

    report = both.verify()
    assert sorted((each.key["n"], each.kind) for each in report.differences) == sorted(
        zip(chosen, ["missing", "extra", "different"] * 3, strict=True)
    )
    assert report.rows == len(keys) - 3


def mirror_with_exact_key(source):
    """The CREATE TABLE that a sink runs for records without batch numbers."""
    with Database.from_url(source.url).connect() as session:
        schema = read_schema(session, source.name, "t")
    generation = Generation("topic", source.name, "t", 1, "json", "rows", "", (0,), schema_ids=(schema.id,))
    return create_table("t", Mirror("t", "group", "live", Published("relay", generation, (schema,))), [])


@pytest.mark.parametrize(
    "definition", ["k TEXT, PRIMARY KEY (k(3))", "k VARCHAR(9) CHARSET latin1 PRIMARY KEY"]
)
def test_mirror_whose_key_the_sink_has_extended_is_compared_by_the_real_key(both, definition):
    both.source.execute(f"CREATE TABLE t (v INT, {definition})")
    both.target.execute(mirror_with_exact_key(both.source))
    both.insert_numbers(40, "n, CONCAT(IF(n % 2, 'a', 'B'), n, 'é')")
    assert both.verify().equal

    both.target.execute("INSERT INTO t VALUES (11, 'a11é ')")

    assert both.findings() == [("extra", "a11é ")]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("kind", [CASELESS, CASELESS_TEXT], ids=["varchar", "text"])
def test_prefix_key_with_letters_that_weigh_double_hides_no_row(both, mirrored, kind):
    both.source.execute(f"CREATE TABLE t (k {kind}, v INT, PRIMARY KEY (k(3)))")
    mirror = mirror_with_exact_key(both.source)
    both.target.execute(mirror if mirrored else f"CREATE TABLE t LIKE {both.source.name}.t")
    chance = random.Random(1)
    words = ["".join(chance.choices("sßaæez \u0301", k=chance.randint(1, 6))) for _ in range(300)]
    both.source.execute_many("INSERT IGNORE INTO t VALUES (%s, 0)", [(word,) for word in words])
    count = both.target.execute(f"INSERT INTO t (k, v) SELECT * FROM {both.source.name}.t")
    report = both.verify()
    assert (report.equal, report.rows) == (True, count)

    both.target.execute("UPDATE t SET v = 1")

    assert both.verify().different == count


def test_key_that_differs_only_in_letter_case_is_another_key(both):
    both.source.execute(f"CREATE TABLE t (k {CASELESS} PRIMARY KEY)")
    both.target.execute(f"CREATE TABLE t (k {BYTEWISE} PRIMARY KEY)")
    both.source.execute("INSERT INTO t VALUES ('kept'), ('renamed')")
    both.target.execute("INSERT INTO t VALUES ('kept'), ('KEPT'), ('kept '), ('Renamed')")

    assert both.findings() == [
        ("extra", "KEPT"),
        ("extra", "Renamed"),
        ("extra", "kept "),
        ("missing", "renamed"),
    ]


def test_rows_beyond_the_sources_first_and_last_key_are_found(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    both.insert_numbers(100)
    both.source.execute("DELETE FROM t WHERE id NOT BETWEEN 41 AND 45")

    assert both.findings() == [("extra", key) for key in range(1, 101) if not 41 <= key <= 45]


def test_many_differences_are_all_counted_but_few_are_held(both, monkeypatch):
    monkeypatch.setattr(walk, "_LARGEST_CHUNK", 500)
    monkeypatch.setattr(table, "_ENOUGH_PROOF", 50)
    monkeypatch.setattr(run, "_MOST_WATCHED_CELLS", 600)
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    both.insert_numbers(5000)
    both.target.execute_all("DELETE FROM t WHERE id % 2", "UPDATE t SET v = 0")

    report = both.verify(wait=0.2, max_keys=10)

    assert (report.missing, report.different, len(report.differences)) == (2500, 2500, 10)
    assert report.not_rechecked >= 5000 - 200


def long_prefix_keys(both, count):
    both.execute(f"CREATE TABLE t (k {CASELESS_TEXT}, v INT, secret INT, PRIMARY KEY (k(4)))")
    both.insert_numbers(count, "CONCAT(LPAD(n, 4, '0'), '/long/path'), 0, 0")


def test_prefix_key_in_a_unicode_collation_does_not_cost_a_table_scan_for_each_chunk(both):
    long_prefix_keys(both, 500)
    both.target.execute("UPDATE t SET v = 1 WHERE k = '0250/long/path'")

    assert both.findings() == [("different", "0250/long/path", "v")]

    reads = both.source.column(
        "SELECT count_fetch FROM performance_schema.table_io_waits_summary_by_table"
        " WHERE object_schema IN %s AND object_name = 't'",
        [(both.source.name, both.target.name)],
    )
    assert len(reads) == 2
    assert max(reads) < 10 * 500


def test_prefix_key_is_compared_by_a_user_who_may_read_only_some_columns(both):
    long_prefix_keys(both, 30)
    both.target.execute_all("ALTER TABLE t DROP secret", "DELETE FROM t WHERE k = '0020/long/path'")
    both.source.url = both.source.user("SELECT (k, v) ON t")

    assert both.findings() == [("missing", "0020/long/path")]


def test_prefix_key_whose_columns_the_target_has_in_another_order(both):
    both.source.execute(f"CREATE TABLE t (k {CASELESS_TEXT}, n INT, PRIMARY KEY (k(2), n))")
    both.target.execute(f"CREATE TABLE t (k {CASELESS_TEXT}, n INT, PRIMARY KEY (n, k(2)))")
    both.insert_numbers(30, "CONCAT(100 - n, '/long'), n")
    both.source.execute("DELETE FROM t WHERE n = 20")

    assert both.findings() == [("extra", "80/long", 20)]
