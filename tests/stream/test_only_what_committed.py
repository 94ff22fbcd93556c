import random

import pytest

from relay.binlog import transaction_buffer as spool
from tests.stream.support import TABLE, Recorder, created, fill, insert, prepare


def test_xa_is_published_at_its_commit_and_never_after_a_rollback(either):
    db = either.db
    db.execute_all("CREATE TABLE u LIKE t", insert(1, table="u"))
    before_first_start = prepare(db, "early", insert(1))
    db.execute(insert(2, table="u"))
    db.execute("FLUSH BINARY LOGS")
    either.drain()
    kept, undone = prepare(db, "kept", insert(2), insert(3)), prepare(db, "undone", insert(4))
    db.execute(insert(5))
    either.drain()
    assert either.changes() == created(5)

    db.execute_all(f"XA ROLLBACK {undone}", f"XA COMMIT {kept}", f"XA COMMIT {before_first_start}")
    db.execute(f"XA COMMIT {prepare(db, 'undone', insert(6))}")
    db.execute_all(f"XA START {kept}", insert(7), f"XA END {kept}", f"XA COMMIT {kept} ONE PHASE")
    either.drain()

    assert either.changes() == created(5, 2, 3, 1, 6, 7)


def test_rows_that_mysql_logs_although_they_were_rolled_back_are_left_out(make_capture, mysql_without_gtids):
    capture = make_capture(mysql_without_gtids)
    db = capture.db
    db.execute("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE=MyISAM")
    capture.drain()

    db.execute_all("BEGIN", insert(1), "SAVEPOINT `Café 1`", insert(2), insert(1, table="plain"))
    db.execute_all("ROLLBACK TO `cafe 1`", insert(3), "COMMIT")
    db.execute_all("BEGIN", "SAVEPOINT first", insert(4), insert(2, table="plain"), "ROLLBACK TO first")
    db.execute_all(insert(5), "COMMIT", "SET binlog_format = MIXED")
    db.execute_all(
        "BEGIN", "INSERT INTO t VALUES (6, UUID())", "CREATE TEMPORARY TABLE scratch (a INT)", "ROLLBACK"
    )
    capture.drain()

    assert capture.changes() == created(1, 3, 5)
    assert capture.changes("plain") == created(1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_any_nest_of_savepoints_leaves_the_rows_that_the_table_has(
    make_db, mysql_without_gtids, monkeypatch, seed
):
    monkeypatch.setattr(spool, "MEMORY_LIMIT", 1000)
    db, chance = make_db(server=mysql_without_gtids), random.Random(seed)
    db.execute_all(TABLE, "CREATE TABLE plain (id INT) ENGINE=MyISAM")
    recorder, names = Recorder(db), []

    db.execute_all("BEGIN", insert(0), insert(0, table="plain"))
    for step in range(1, 200):
        if (roll := chance.random()) < 0.2:
            names = [each for each in names if each != f"s{step % 7}"] + [f"s{step % 7}"]
            db.execute(f"SAVEPOINT {names[-1]}")
        elif roll < 0.3 and names:
            del names[chance.randrange(len(names)) + 1 :]
            db.execute(f"ROLLBACK TO {names[-1].upper()}")
        else:
            db.execute(fill(3, first=step * 10))
    db.execute("COMMIT")
    recorder.catch_up()

    assert recorder.ids() == db.column("SELECT id FROM t ORDER BY id")


def test_xa_whose_prepare_was_purged_stops_at_its_commit(make_capture, own_mysql):
    capture = make_capture(own_mysql())
    db = capture.db
    xid = prepare(db, "old", insert(1))
    db.execute("FLUSH BINARY LOGS")
    capture.drain()
    db.execute_all(f"PURGE BINARY LOGS TO '{capture.position()['file']}'", f"XA COMMIT {xid}")

    message = capture.stops()
    assert "XA transaction whose rows have been purged" in message

    capture.skip_as_told(message)
    capture.drain()
    assert capture.changes() == [("r", 1)]
