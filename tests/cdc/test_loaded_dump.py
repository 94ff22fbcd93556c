"""A dump of a server with GTIDs loads its rows with the binlog turned off."""

import os
import subprocess
import uuid

import pytest

from scripts.servers.cache import conda_program
from scripts.servers.mysql import VERSIONS
from tests.stream.support import TABLE, insert
from tests.support.advice import paste

CAUSE = "which were never in its binlog"


def client(program, db, *arguments, stdin=b""):
    path, server = conda_program(f"mysql-client={VERSIONS['8.4']}", program), db.server
    login = ("--no-defaults", f"--host={server.host}", f"--port={server.port}", f"--user={server.user}")
    return subprocess.run(
        [path, *login, *arguments, db.name],
        input=stdin,
        env=os.environ | {"MYSQL_PWD": server.password},
        capture_output=True,
        check=True,
        timeout=60,
    ).stdout


def claim_foreign_transactions(db):
    db.execute(f"SET GLOBAL gtid_purged = '+{uuid.uuid4()}:1-5'")


def ids(capture):
    return sorted(key for (key,) in capture.fold("t"))


@pytest.fixture
def capture(eastern):
    eastern.db.execute_all(TABLE, insert(1))
    return eastern


def test_dump_that_is_loaded_while_the_relay_is_stopped_stops_it_until_a_new_snapshot(capture, make_db):
    origin = make_db("origin")
    origin.execute_all(TABLE, insert(2, 3))
    capture.drain()
    position = capture.position()

    client("mysql", capture.db, stdin=client("mysqldump", origin, "--single-transaction"))
    message = capture.refusal()

    assert CAUSE in message
    assert capture.position() == position
    paste(capture.relay, message, "resnapshot")
    capture.drain()
    capture.db.execute(insert(4))
    capture.drain()
    assert ids(capture) == [2, 3, 4]


def test_running_relay_stops_before_the_dumps_rows_have_loaded(capture):
    running = capture.start()
    capture.wait_until_whole("t")

    claim_foreign_transactions(capture.db)
    message = running.wait(30).last_words(1)
    capture.db.execute_all("SET sql_log_bin = 0", insert(2))

    assert CAUSE in message
    paste(capture.relay, message, "resnapshot")
    capture.drain()
    assert ids(capture) == [1, 2]


@pytest.mark.slow
def test_logged_statements_from_before_the_dump_do_not_cancel_the_snapshot(capture):
    db = capture.db
    db.execute_all("CREATE TABLE dropped LIKE t", "CREATE TABLE remade LIKE t")
    capture.drain()
    db.execute_all("TRUNCATE t", "DROP TABLE dropped, remade", "CREATE TABLE remade LIKE t")
    db.execute_all("CREATE TABLE fresh LIKE t", "SET sql_log_bin = 0", "CREATE TABLE dropped LIKE t")
    tables = ("t", "dropped", "remade", "fresh")
    db.execute_all(*(insert(2, table=table) for table in tables))
    claim_foreign_transactions(db)

    paste(capture.relay, capture.refusal(), "resnapshot")
    capture.drain()

    capture.assert_equal(*tables)


def test_excluded_column_stays_out_under_the_name_that_the_dump_gives_it(capture):
    db, exclusion = capture.db, ("--exclude-column", "t.v")
    capture.drain(*exclusion)
    db.execute_all("SET sql_log_bin = 0", "ALTER TABLE t RENAME COLUMN v TO w", "UPDATE t SET w = 'secret'")
    claim_foreign_transactions(db)

    paste(capture.relay, capture.refusal(*exclusion), "resnapshot")
    capture.drain(*exclusion)

    assert capture.ops("t") == [("r", {"id": 1})] * 2


def change_gtid_mode(server, *modes):
    for mode in modes:
        server.query(f"SET GLOBAL gtid_mode = {mode}")


def purge(server):
    server.query("FLUSH BINARY LOGS")
    server.query("PURGE BINARY LOGS TO %s", [server.query("SHOW BINARY LOGS")[-2][0]])


@pytest.mark.parametrize("gtids", [True, False])
@pytest.mark.slow
def test_only_new_unlogged_transactions_stop_it_and_they_can_be_accepted(capture, teardown, gtids):
    db, server = capture.db, capture.db.server
    claim_foreign_transactions(db)
    capture.drain()
    db.execute(insert(2))
    if not gtids:
        change_gtid_mode(server, "ON_PERMISSIVE", "OFF_PERMISSIVE")
        teardown.callback(change_gtid_mode, server, "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")
    server.query("FLUSH BINARY LOGS")
    db.execute(insert(3))
    capture.drain()
    purge(server)
    if not gtids:
        change_gtid_mode(server, "OFF")
    capture.drain()

    db.execute(insert(4))
    claim_foreign_transactions(db)
    paste(capture.relay, capture.refusal(), "position set")
    capture.drain()

    assert [(op, row["id"]) for op, row in capture.ops("t")] == [("r", 1), ("c", 2), ("c", 3), ("c", 4)]
