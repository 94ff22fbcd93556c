"""What people do in the target database must neither spoil a mirror unnoticed nor cost them a table."""

from pathlib import Path

import pytest

from tests.support.advice import paste_sql
from tests.support.waiting import wait_until


@pytest.fixture
def mirrored(mirror, db):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    mirror.capture()
    return mirror


@pytest.mark.parametrize(
    ("kind", "addition"),
    [
        ("unique key", "ALTER TABLE t ADD UNIQUE KEY added (v)"),
        (
            "trigger",
            "CREATE TRIGGER added BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 9",
        ),
        pytest.param(
            "foreign key",
            "ALTER TABLE t ADD CONSTRAINT added FOREIGN KEY (v) REFERENCES t (id) ON DELETE CASCADE",
            marks=pytest.mark.slow,
        ),
        ("foreign key", "CREATE TABLE child (id INT, CONSTRAINT added FOREIGN KEY (id) REFERENCES t (id))"),
    ],
    ids=["unique", "trigger", "foreign", "pointing here"],
)
def test_addition_beside_a_running_sink_parks_the_table_before_a_wrong_row_changes(
    mirrored, db, target, kind, addition
):
    running = mirrored.start()
    mirrored.wait_until_equal(running)
    wait_until(lambda: target.scalar("SELECT phase FROM _relay_mirrors") == "live")
    target.execute(addition)
    db.execute("INSERT INTO t VALUES (3, 1)")
    mirrored.capture()

    running.wait_for_log(f"the {kind} added")
    assert target.query("SELECT * FROM t ORDER BY id") == [(1, 1), (2, 2)]
    paste_sql(db, running.stderr)
    target.execute("DROP TABLE IF EXISTS child")
    mirrored.wait_until_equal(running)


def test_change_that_a_new_trigger_refuses_is_not_a_letter(mirrored, db, target):
    running = mirrored.start()
    mirrored.wait_until_equal(running)
    wait_until(lambda: target.scalar("SELECT phase FROM _relay_mirrors") == "live")
    target.execute("CREATE TRIGGER added BEFORE DELETE ON t FOR EACH ROW SIGNAL SQLSTATE '45000'")
    db.execute("DELETE FROM t WHERE id = 1")

    mirrored.capture()

    running.wait_for_log("the trigger added")
    assert mirrored.letters() == []


@pytest.mark.slow
def test_value_that_a_readers_index_cannot_hold_is_one_letter(mirrored, db, target):
    mirrored.drain()
    target.execute("ALTER TABLE t ADD KEY ((CAST(v AS CHAR(2))))")
    db.execute("INSERT INTO t VALUES (3, 1000), (4, 4)")

    mirrored.sync()

    assert [letter["key"] for letter in mirrored.letters()] == ['{"id":3}']
    assert target.column("SELECT id FROM t ORDER BY id") == [1, 2, 4]


def test_column_dropped_from_a_mirror_is_not_put_back_empty(mirrored, target):
    mirrored.drain()
    target.execute("ALTER TABLE t DROP v")

    message = mirrored.refusal()

    assert "has lost the column v" in message
    paste_sql(target, message)
    mirrored.drain()
    mirrored.assert_equal()


def test_users_copy_of_a_mirror_is_never_replaced(mirrored, db, target):
    mirrored.drain()
    target.execute_all("CREATE TABLE archive LIKE t", "INSERT INTO archive VALUES (9, 9)")
    db.execute("CREATE TABLE archive LIKE t")

    mirrored.capture()

    assert "never replaces a table" in mirrored.refusal()
    assert target.query("SELECT * FROM archive") == [(9, 9)]


def test_users_table_whose_types_would_change_values_is_refused(mirror, db, target):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(9,4), at DATETIME(6), ratio DOUBLE, "
        "state ENUM('new','paid'), kind ENUM('a','b'), note VARCHAR(9))",
        "INSERT INTO t VALUES (1, 1.2345, '2024-01-01 23:59:59.9', 0.123456789, 'new', 'b', 'x')",
    )
    mirror.capture()
    target.execute(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, price DECIMAL(9,2), at DATETIME, ratio FLOAT, "
        "state ENUM('paid','new'), kind VARCHAR(9), note TEXT)"
    )

    message = mirror.refusal()

    assert "would change the values of price, at, ratio, state, kind." in message
    paste_sql(db, message)
    mirror.drain()
    assert target.query("SELECT * FROM t") == db.query("SELECT * FROM t")


def test_offsets_from_before_the_mirror_was_known_do_not_hide_its_records(mirrored, target):
    mirrored.relay.cwd = Path(__file__).parent
    mirrored.drain("--handler", "handlers:ignore", "--group", mirrored.group)

    mirrored.drain("--group", mirrored.group)

    mirrored.assert_equal()


def test_crash_after_creating_a_mirror_without_a_snapshot_is_finished(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    mirror.capture("--snapshot", "never")
    mirror.drain()
    target.execute("DELETE FROM _relay_mirrors")
    db.execute("INSERT INTO t VALUES (1)")
    mirror.capture("--snapshot", "never")

    mirror.drain()

    mirror.assert_equal()
