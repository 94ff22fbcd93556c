"""What a stop of `relay cdc` prints gets the relay going again."""

import random

import pytest

from tests.stream.support import created, insert, purge_all
from tests.support.advice import commands_in, paste, paste_sql

LARGE = random.Random(0).randbytes(500_000).hex()


@pytest.fixture
def narrow(capture):
    """The topic of `t` refuses LARGE, and that of `u` is as usual."""
    capture.topics.create(capture.topic(), config={"max.message.bytes": "100000"})
    capture.db.execute("CREATE TABLE u LIKE t")
    return capture


def test_refused_change_holds_back_nothing_before_it(narrow):
    narrow.drain()
    narrow.db.execute_all(insert(1, table="u"), f"INSERT INTO t VALUES (1, '{LARGE}')", insert(2, table="u"))

    message = narrow.stops()
    assert narrow.changes("u") == created(1)
    assert commands_in(message, "skip") == []
    paste(narrow.relay, message, "topics alter")
    narrow.drain()

    assert (narrow.changes(), narrow.changes("u")) == (created(1), created(1, 2))


def test_refused_change_can_be_skipped_once_its_row_is_smaller(narrow):
    narrow.drain()
    narrow.db.execute_all("BEGIN", f"INSERT INTO t VALUES (1, '{LARGE}')", "UPDATE t SET v = 'x'", "COMMIT")

    paste(narrow.relay, narrow.stops(), "skip")
    narrow.drain()

    assert narrow.changes() == [("r", 1)]


def test_refused_row_of_a_snapshot_holds_back_no_other_table(narrow):
    narrow.db.execute_all(insert(1, table="u"), f"INSERT INTO t VALUES (1, '{LARGE}')")

    message = narrow.stops()
    assert narrow.changes("u") == [("r", 1)]
    paste(narrow.relay, message, "cdc")

    assert [each["after"] for each in narrow.records()] == [{"id": 1}]


def test_skip_takes_only_the_place_where_the_relay_stopped(capture):
    def skip(file, offset):
        return capture.relay.run(*capture.command("skip", "--at", f"{file}:{offset}")).last_words(1)

    capture.drain()
    position = capture.position()
    assert "has not stopped" in skip(position["file"], position["offset"])
    capture.db.execute_all("SET binlog_row_image = MINIMAL", insert(1))
    message = capture.stops()

    assert "stopped at" in skip("binlog.999999", 4)
    assert capture.position()["skips"] == []
    paste(capture.relay, message, "skip")
    capture.drain()
    assert capture.changes() == [("r", 1)]


def test_snapshot_that_cannot_be_taken_is_refused_and_the_stream_goes_on(make_capture, mysql_without_gtids):
    capture, never = make_capture(mysql_without_gtids), ("--snapshot", "never")
    capture.url = capture.db.user("REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT ON t")
    capture.drain(*never)
    capture.db.execute(insert(1))
    purge_all(capture.db)

    paste(capture.relay, capture.stops(*never), "resnapshot")
    assert "takes no snapshot" in capture.drain(*never).stderr
    capture.relay.ok(*capture.command("resnapshot", "--table", "t"))
    capture.db.execute(insert(2))
    warning = capture.drain(*never).stderr
    assert capture.changes() == created(2)

    paste_sql(capture.db, warning)
    paste(capture.relay, warning, "resnapshot")
    capture.drain(*never)
    assert capture.changes() == [("c", 2), ("r", 1), ("r", 2)]


def test_hidden_label_is_read_after_the_printed_grant(capture):
    capture.db.execute_all("ALTER TABLE t MODIFY v ENUM('a😀')", "INSERT INTO t VALUES (1, 1)")
    capture.url = capture.db.user("REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT ON t")

    paste_sql(capture.db, capture.stops())
    capture.drain()

    assert [each["after"]["v"] for each in capture.records()] == ["a😀"]


def test_value_beyond_the_packet_limit_is_read_after_the_printed_setting(make_capture, own_mysql):
    capture = make_capture(own_mysql())
    capture.db.execute_all(
        "ALTER TABLE t MODIFY v JSON",
        "INSERT INTO t VALUES (1, JSON_ARRAY(REPEAT('x', 100000)))",
        "SET GLOBAL max_allowed_packet = 32768",
    )

    paste_sql(capture.db, capture.stops())
    capture.drain()

    assert [each["after"]["v"] for each in capture.records()] == [f'["{"x" * 100_000}"]']
