import random

import pytest

from relay.formats.envelope import RecordOptions
from relay.mysql import scan
from relay.mysql.scan import TableScan


def test_chunks_stay_near_their_byte_limit_and_a_larger_row_comes_alone(bench, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT)")
    sizes = [10] * 300 + [3000] * 100 + [200_000] + [10] * 300
    db.execute_many("INSERT INTO t VALUES (%s, %s)", [(n, "x" * size) for n, size in enumerate(sizes)])

    chunks = bench.chunks(max_bytes=20_000)

    assert [len(row["body"]) for chunk in chunks for row in chunk.typed_rows()] == sizes
    assert [len(chunk.encoded.keys) for chunk in chunks if chunk.size > 40_000] == [1]
    assert len(chunks) < 80


@pytest.mark.slow
def test_row_larger_than_a_protocol_packet_is_unchanged(bench):
    bench.session.execute("CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB)")
    bench.session.execute("INSERT INTO t VALUES (1, 'a'), (2, REPEAT(x'00fe5c', 6000000)), (3, NULL)")

    assert [len(row["body"] or "") for row in bench.check()] == [4, 24_000_000, 0]


def test_values_that_hold_the_separator_or_the_null_mark_are_unchanged(bench, db, monkeypatch):
    monkeypatch.setattr(scan.secrets, "token_bytes", bytes)
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a BLOB, b BLOB)")
    values = [None, b"", b"\xfe", b"\xfe0000", b"\xfe00", b"00", b"\xff", b"a\xfe0000b"]
    pairs = [(a, b) for a in values for b in values]
    db.execute_many("INSERT INTO t VALUES (%s, %s, %s)", [(n, *pair) for n, pair in enumerate(pairs)])

    assert len(bench.check()) == len(pairs)


@pytest.mark.parametrize(
    ("definition", "values"),
    [
        ("k VARCHAR(5) PRIMARY KEY", ["'a'", "'B'", "'á '", "'c'", "''", "'Z'"]),
        ("k ENUM('z','a','m') PRIMARY KEY", ["'z'", "'a'", "'m'", "'0'"]),
        ("k DECIMAL(30,0) PRIMARY KEY", [str(10**25 + n) for n in range(5)]),
        ("k FLOAT PRIMARY KEY", ["0.1", "0.2", "16777216", "16777218"]),
        (
            "k SET(" + ",".join(f"'m{n}'" for n in range(64)) + ") PRIMARY KEY",
            ["1", str(2**63), str(2**63 + 1), "0"],
        ),
        ("k BIT(64) PRIMARY KEY", ["1", str(2**63), str(2**63 + 1), "0"]),
        ("k TEXT, PRIMARY KEY (k(2))", ["'ab1'", "'AC2'", "'a'", "REPEAT('z', 5000)"]),
        ("k VARCHAR(9), PRIMARY KEY (k(2))", ["'ab1'", "'AC2'", "'a'", "'ßx1'", "'st9'", "'b \\t'", "'éé'"]),
        ("k INT, PRIMARY KEY (k DESC)", ["3", "1", "2"]),
        (
            "k VARCHAR(2) CHARSET cp932 COLLATE cp932_bin PRIMARY KEY",
            ["x'8790'", "x'81e0'", "x'ed40'", "'a'"],
        ),
        ("k YEAR PRIMARY KEY", ["0", "1999", "2000", "2001"]),
    ],
)
@pytest.mark.parametrize("max_rows", [1, 2])
def test_paging_meets_every_key_once(bench, definition, values, max_rows):
    bench.session.execute(f"CREATE TABLE t ({definition})")
    bench.session.execute("INSERT INTO t VALUES " + ",".join(f"({value})" for value in values))

    assert len(bench.check(max_rows=max_rows)) == len(values)


def test_chunk_of_a_composite_key_reads_only_its_own_rows(bench, db):
    db.execute("CREATE TABLE t (a ENUM('z','a'), b VARCHAR(9) CHARSET latin1, c INT, PRIMARY KEY (a, b, c))")
    db.execute_many("INSERT INTO t VALUES (%s, %s, %s)", [(1 + n % 2, f"é{n % 7}", n) for n in range(5000)])
    db.execute("ANALYZE TABLE t")

    assert len(bench.scanned(max_rows=100)) == 5000
    assert sum(int(n) for _, n in bench.session.rows("SHOW SESSION STATUS LIKE 'Handler_read%next'")) < 15_000


@pytest.mark.parametrize("key", ["a(6)", "b, a(6)", "a(3), c", "d(9)", "b, c DESC", "b DESC, c"])
def test_key_whose_index_has_another_order_is_not_sorted_whole_for_each_chunk(bench, db, key):
    db.execute(
        f"CREATE TABLE t (a VARCHAR(20) COLLATE utf8mb4_bin, b INT, c INT, d TEXT, PRIMARY KEY ({key}))"
    )
    rows = [(f"{n * 7 % 5000:04}x{n}", n % 300, n, n) for n in range(5000)]
    db.execute_many("INSERT INTO t VALUES (%s, %s, %s, %s)", rows)
    db.execute("ANALYZE TABLE t")

    chunks = bench.chunks(max_rows=100)

    assert sorted(row["c"] for chunk in chunks for row in chunk.typed_rows()) == list(range(5000))
    assert max(chunk.count for chunk in chunks) <= 100
    reads = bench.session.rows("SHOW SESSION STATUS WHERE variable_name RLIKE 'Handler_read_.*(next|prev)'")
    assert sum(int(count) for _, count in reads) < 30_000


@pytest.mark.parametrize("kind", ["VARCHAR(9)", "TEXT"])
@pytest.mark.parametrize(("collation", "longest"), [("0900_ai_ci", 3), ("0900_ai_ci", 6), ("general_ci", 6)])
def test_paging_by_a_prefix_meets_letters_that_weigh_double_or_nothing(bench, db, kind, collation, longest):
    chance = random.Random(1)
    db.execute(f"CREATE TABLE t (k {kind} COLLATE utf8mb4_{collation}, PRIMARY KEY (k(3)))")
    words = ["".join(chance.choices("sßaæez \t\u0301", k=chance.randint(1, longest))) for _ in range(400)]
    db.execute_many("INSERT IGNORE INTO t VALUES (%s)", [(word,) for word in words])

    found = [row["k"] for row in bench.scanned(max_rows=7).values()]

    assert sorted(found) == sorted(db.column("SELECT k FROM t"))


def test_a_list_of_keys_gives_the_rows_that_exist(bench, db):
    db.execute("CREATE TABLE t (a INT, b VARCHAR(9), v BLOB, PRIMARY KEY (a, b))")
    db.execute("INSERT INTO t VALUES (1, 'x', NULL), (1, 'y', 'no'), (2, 'é''', '')")
    scan = TableScan(bench.schema("t"), RecordOptions())

    chunk = scan.read_keys(bench.session, [[1, "x"], [2, "é'"], [3, "gone"]])

    assert chunk.typed_rows() == [{"a": 1, "b": "x", "v": None}, {"a": 2, "b": "é'", "v": ""}]
    assert (chunk.count, len(chunk.encoded.keys), chunk.done) == (2, 2, True)
    assert scan.read_keys(bench.session, []).typed_rows() == []
