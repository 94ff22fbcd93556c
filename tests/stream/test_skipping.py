import pytest

from relay.core.errors import Stop
from tests.stream.support import TABLE, Recorder, created, insert


def test_minimal_row_image_stops_and_a_skip_snapshots_only_that_table(either):
    db = either.db
    db.execute("CREATE TABLE u LIKE t")
    either.drain()
    db.execute_all(insert(1), insert(1, table="u"), "SET binlog_row_image = MINIMAL", "BEGIN")
    db.execute_all("INSERT INTO u VALUES (2, 'x')", "UPDATE t SET v = 'new'", "INSERT INTO u VALUES (3, 'x')")
    db.execute_all("COMMIT", "SET binlog_row_image = FULL", insert(4, table="u"))

    message = either.stops()
    assert f"{db.name}.t" in message and "binlog_row_image" in message
    assert either.changes() == created(1)

    either.skip_as_told(message)
    either.drain()
    assert [(each["op"], each["after"]["v"]) for each in either.records()] == [("c", None), ("r", "new")]
    assert either.changes("u") == created(1, 2, 3, 4)


def test_write_logged_as_a_statement_stops_without_quoting_it(either):
    either.drain()
    either.db.execute_all(insert(1), "SET binlog_format = STATEMENT", "INSERT INTO t VALUES (2, 'secret')")

    message = either.stops()
    assert "binlog_format=ROW" in message and "secret" not in message
    assert either.changes() == created(1)

    either.skip_as_told(message)
    either.drain()
    assert either.changes() == [("c", 1), ("r", 1), ("r", 2)]


@pytest.mark.parametrize(
    ("statement", "stops"),
    [
        ("INSERT INTO {other}.t VALUES (1, '{ours}.t')", False),
        ("REPLACE INTO `{other}`.`t` SELECT COUNT(*), 'x' FROM `{ours}`.`t`", True),
        ("INSERT INTO {other}.triggering VALUES (1, 'x')", True),
        ("INSERT INTO {other}.window_on_t VALUES (1, 'x')", True),
        ("UPDATE {other}.t JOIN {ours}.t AS o SET o.v = 'x'", True),
        ("/* a comment */ DELETE FROM {ours}.t", True),
    ],
)
def test_statement_stops_only_if_it_can_reach_a_captured_table(db, make_db, statement, stops):
    other = make_db("other")
    db.execute(TABLE)
    other.execute_all(
        TABLE, "CREATE TABLE triggering LIKE t", f"CREATE VIEW window_on_t AS SELECT * FROM {db.name}.t"
    )
    other.execute(
        f"CREATE TRIGGER copy AFTER INSERT ON triggering FOR EACH ROW {insert(7, table=f'{db.name}.t')}"
    )
    recorder = Recorder(db)
    other.execute_all("SET binlog_format = STATEMENT", statement.format(ours=db.name, other=other.name))
    db.execute(insert(9))

    if stops:
        with pytest.raises(Stop, match="as a statement"):
            recorder.catch_up()
    else:
        recorder.catch_up()
    assert recorder.ids() == ([] if stops else [9])


def test_table_filled_by_a_create_statement_gets_its_rows(make_capture, mysql_without_gtids):
    capture = make_capture(mysql_without_gtids)
    capture.db.execute(insert(1))
    capture.drain()

    capture.db.execute_all(
        "SET binlog_format = STATEMENT", "CREATE TABLE u (PRIMARY KEY (id)) SELECT * FROM t"
    )
    capture.drain()

    assert capture.changes("u") == [("r", 1)]


def test_record_that_its_topic_refuses_stops_and_can_be_skipped(capture):
    db = capture.db
    capture.topics.create(capture.topic(), config={"max.message.bytes": "100000"})
    capture.drain("--snapshot", "never")
    db.execute_all(insert(1), "INSERT INTO t SELECT 2, REPEAT(UUID(), 600000)", insert(3))

    message = capture.stops("--snapshot", "never")
    assert "max.message.bytes" in message

    capture.skip_as_told(message)
    capture.drain("--snapshot", "never")
    assert capture.changes() == created(1, 3)


def test_damaged_file_and_incident_stop_and_can_be_skipped(make_capture, own_mysql):
    server = own_mysql(options={"max_binlog_stmt_cache_size": 4096, "binlog_stmt_cache_size": 4096})
    capture = make_capture(server)
    db = capture.db
    db.execute("CREATE TABLE plain (id INT PRIMARY KEY, v TEXT) ENGINE=MyISAM")
    capture.drain("--table", "t")
    db.execute_all(insert(1), "INSERT INTO t VALUES (2, 'intact')", insert(3))
    file = server.data / Recorder(db).end().file
    with file.open("r+b") as binlog:
        binlog.seek(file.read_bytes().index(b"intact"))
        binlog.write(b"broken")

    message = capture.stops("--table", "t")
    assert "fails its checksum" in message
    assert capture.changes() == created(1)
    capture.skip_as_told(message)
    capture.drain("--table", "t")
    assert capture.changes() == [*created(1, 3), ("r", 1), ("r", 2), ("r", 3)]

    with pytest.raises(Exception, match="max_binlog_stmt_cache_size"):
        db.execute("INSERT INTO plain VALUES (1, REPEAT('x', 60000)), (2, REPEAT('x', 60000))")
    message = capture.stops("--table", "t")
    assert "incident" in message
    capture.skip_as_told(message)
    capture.drain("--table", "t")
    assert capture.changes()[5:] == [("r", 1), ("r", 2), ("r", 3)]
