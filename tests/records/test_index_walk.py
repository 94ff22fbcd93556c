"""Snapshots of tables whose key is a text prefix in a Unicode collation."""

import random

import pytest

from relay.formats.envelope import RecordOptions
from relay.mysql.scan import TableScan

URLS = "CREATE TABLE t (k TEXT COLLATE utf8mb4_0900_ai_ci, PRIMARY KEY (k(6)))"


def fill(db, count, kind="TEXT"):
    db.execute(URLS.replace("TEXT", kind))
    db.execute_many("INSERT INTO t VALUES (%s)", [(f"{n:06d}/long/path",) for n in range(count)])


@pytest.mark.parametrize("kind", ["TEXT", "VARCHAR(99)", "CHAR(99)"])
def test_each_chunk_reads_only_its_own_rows(bench, db, kind):
    fill(db, 2000, kind)
    bench.session.execute("FLUSH STATUS")

    assert len(bench.scanned(max_rows=100)) == 2000

    counters = bench.session.rows("SHOW SESSION STATUS LIKE 'Handler_read%'")
    # Two reads a row are of the list of keys. A scan for each chunk would make 20 more.
    assert sum(int(count) for _, count in counters) < 5 * 2000


def test_keys_that_the_collation_finds_equal_come_once_each(bench, db):
    db.execute("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_0900_ai_ci, PRIMARY KEY (k(2)))")
    db.execute("INSERT INTO t VALUES ('ßab'), ('ssab')")

    assert sorted(row["k"] for row in bench.scanned(max_rows=1).values()) == ["ssab", "ßab"]


def test_rows_that_an_open_transaction_has_deleted_are_read(bench, db):
    fill(db, 20)
    db.connect(autocommit=False).cursor().execute("DELETE FROM t")

    assert len(bench.scanned(max_rows=3)) == 20


def test_cursor_in_the_order_of_values_goes_on_in_that_order(bench, db):
    db.execute(URLS.replace("(6)", "(2)"))
    db.execute("INSERT INTO t VALUES ('a'), ('ßa'), ('ssz'), ('z')")

    chunk = TableScan(bench.schema("t"), RecordOptions()).read(bench.session, ["ßa"], 10, 10_000)

    assert sorted(chunk.encoded.keys) == [b'{"k":"ssz"}', b'{"k":"z"}']


@pytest.mark.parametrize(
    "definition",
    [
        "(n INT, k VARCHAR(9), PRIMARY KEY (k(2) DESC, n))",
        "(n INT, k VARCHAR(9), PRIMARY KEY (n, k(3))) PARTITION BY HASH (n) PARTITIONS 2",
        "(n INT UNSIGNED ZEROFILL, k TEXT CHARSET utf16 COLLATE utf16_unicode_ci, PRIMARY KEY (k(3), n))",
        "(n DECIMAL(4,1), k TEXT CHARSET latin1 COLLATE latin1_german2_ci, PRIMARY KEY (n DESC, k(3)))",
        "(n ENUM('c','b','a'), k TEXT, PRIMARY KEY (k(3), n))",
        "(n INT, k VARCHAR(9), PRIMARY KEY (k(3), n)) ENGINE=MyISAM",
    ],
)
def test_every_row_comes_once(bench, db, definition):
    chance = random.Random(3)
    db.execute(f"CREATE TABLE t {definition}")
    words = ["".join(chance.choices("sßaäez \t", k=chance.randint(1, 7))) for _ in range(300)]
    db.execute_many("INSERT IGNORE INTO t VALUES (%s, %s)", [(chance.randint(1, 3), word) for word in words])

    found = [row["k"] for row in bench.scanned(max_rows=7).values()]

    assert sorted(found) == sorted(db.column("SELECT k FROM t"))
