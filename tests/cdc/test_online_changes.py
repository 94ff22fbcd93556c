"""Harmless changes by gh-ost and pt-online-schema-change publish no row, and all others leave none wrong."""

import threading

import pytest

from relay.mysql.database import Database
from tests.cdc.online_tools import GhOst, pt_online_schema_change
from tests.sink.pipelines import Mirror, contents

COLUMNS = (
    "id INT AUTO_INCREMENT PRIMARY KEY, a VARCHAR(5), b INT, e ENUM('x', 'y'), day DATE, "
    "code VARCHAR(5) COLLATE utf8mb4_bin"
)
ROWS = "(1, 'one', 1, 'x', '2024-05-01', 'k'), (2, 'one', 2, 'y', NULL, 'K')"
HARMLESS = "MODIFY a VARCHAR(300), MODIFY e ENUM('x', 'y', 'z'), DROP b, ADD n INT DEFAULT 7, ADD INDEX (day)"


@pytest.fixture
def mirror(relay, db, make_db, kafka, topics, name):
    mirror = Mirror(relay, db, make_db("target"), kafka, topics, name)
    mirror.cdc[-1] = "1"
    return mirror


def create(db, **tables):
    for table, more in tables.items():
        db.execute_all(f"CREATE TABLE {table} ({COLUMNS}{more})", f"INSERT INTO {table} VALUES {ROWS}")


def snapshots(mirror, tables):
    """The tables whose first row a second snapshot has published."""
    records = {table: mirror.topics.read(mirror.topic(table)) for table in tables}
    return {table for table in tables if sum(each.key == b'{"id":1}' for each in records[table]) > 1}


def everything_in_kafka(mirror):
    names = [each for each in mirror.topics.names() if mirror.name in each or mirror.source.name in each]
    return b"".join(each.value or b"" for topic in names for each in mirror.topics.read(topic))


def test_harmless_gh_ost_run_publishes_no_row_across_a_restart(mirror, db):
    create(db, t="")
    mirror.capture()
    run = GhOst(db, "t").prepare(HARMLESS)
    mirror.capture()
    run.swap()

    mirror.sync()

    mirror.assert_equal()
    assert snapshots(mirror, ["t"]) == set()


@pytest.mark.slow
def test_gh_ost_costs_a_snapshot_only_where_its_copy_may_differ(mirror, db):
    costly = {
        "uniqued": "ADD UNIQUE (a)",
        "checked": "ADD CHECK (b < 2)",
        "shrunk": "DROP b",
        "folded": "MODIFY code VARCHAR(5) COLLATE utf8mb4_general_ci",
        "renamed": "CHANGE a c VARCHAR(5)",
        "readded": "DROP b, ADD b INT",
        "dated": HARMLESS,
        "unmarked": HARMLESS,
        "meddled": HARMLESS,
    }
    tables = {"free": "", "late": "", **dict.fromkeys(costly, "")}
    create(db, **tables | {"shrunk": ", UNIQUE (a, b)", "folded": ", UNIQUE (code)"})
    db.execute_all(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "UPDATE dated SET day = '2024-02-30' WHERE id = 2",
        "SET sql_mode = DEFAULT",
    )
    mirror.capture()
    runs = [
        GhOst(db, table, "" if table == "unmarked" else "/* gh-ost */ ").prepare(alter)
        for table, alter in (costly | {"free": HARMLESS}).items()
    ]
    db.execute("ALTER TABLE _meddled_gho ADD UNIQUE (a)")
    # The relay is restarted in the middle of these, and sees all of the last one afterwards.
    mirror.capture()
    for run in (*runs, GhOst(db, "late").prepare(HARMLESS)):
        run.swap()
    db.execute("INSERT INTO free (a, e) VALUES ('much longer', 'z')")

    mirror.sync()

    mirror.assert_equal()
    assert snapshots(mirror, tables) == set(costly)
    assert db.query("SELECT day + 0 FROM dated WHERE id = 2") == [(0,)]


@pytest.mark.slow
def test_pt_online_schema_change_under_writes_costs_a_snapshot_only_where_its_copy_may_differ(mirror, db):
    free = {"busy": HARMLESS, "changed": "CHANGE a c VARCHAR(9) AFTER e", "rebuilt": "ENGINE=InnoDB"}
    costly = {"uniqued": "ADD UNIQUE (a)", "renamed": "RENAME COLUMN a TO c", "readded": "DROP b, ADD b INT"}
    create(db, **dict.fromkeys(free | costly, ""))
    processes = mirror.run()
    mirror.wait_until_equal(*processes)
    stop = threading.Event()

    def write():
        with Database.from_url(db.url).connect() as session:
            while not stop.wait(0.01):
                session.execute("INSERT INTO busy (a) VALUES ('new')")
                session.execute("UPDATE busy SET a = LEFT(RAND(), 5) WHERE id = 2")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for table, alter in (free | costly).items():
            pt_online_schema_change(db, table, alter, "--no-check-unique-key-change")
    finally:
        stop.set()
        writer.join()

    mirror.wait_until_equal(*processes)
    assert snapshots(mirror, free | costly) == set(costly)


@pytest.mark.slow
def test_excluded_values_stay_out_through_both_tools(mirror, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(5), secret VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'one', 'hunter2'), (2, 'two', 'hunter2')",
    )
    excluding = ("--exclude-column", "t.secret")
    mirror.capture(*excluding)

    pt_online_schema_change(db, "t", "CHANGE secret token VARCHAR(20), MODIFY a VARCHAR(9)")
    GhOst(db, "t").prepare("MODIFY a VARCHAR(20)").swap()
    db.execute("UPDATE t SET a = 'longer' WHERE id = 2")
    mirror.capture(*excluding)
    assert snapshots(mirror, ["t"]) == set()

    run = GhOst(db, "t").prepare("MODIFY token VARCHAR(30) DEFAULT 'hunter2'")
    mirror.capture(*excluding)
    run.swap()
    mirror.capture(*excluding)
    mirror.drain()

    assert contents(mirror.target, "t")[1] == [(b"1", b"one"), (b"2", b"longer")]
    assert b"hunter2" not in everything_in_kafka(mirror)
