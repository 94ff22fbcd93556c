from relay.binlog.position import order
from relay.binlog.protocol.gtid import GtidSet
from tests.stream.support import TABLE, Recorder, created, insert
from tests.support.waiting import wait_until


def test_compressed_transactions_and_partial_json_give_full_rows(either):
    db = either.db
    db.execute("CREATE TABLE docs (id INT PRIMARY KEY, doc JSON)")
    either.drain()

    db.execute("SET binlog_transaction_compression = ON, binlog_row_value_options = PARTIAL_JSON")
    db.execute("INSERT INTO docs VALUES (1, JSON_OBJECT('a', 1, 'b', 2, 'pad', REPEAT('x', 500)))")
    first = db.scalar("SELECT doc FROM docs")
    db.execute_all("BEGIN", insert(1, 2), "UPDATE docs SET doc = JSON_REMOVE(JSON_SET(doc, '$.a', 5), '$.b')")
    db.execute_all("COMMIT", "SET binlog_rows_query_log_events = ON", "DELETE FROM t WHERE id = 1")
    db.execute_all("SET binlog_transaction_compression = OFF", insert(3), insert(4))
    either.drain()

    assert either.changes() == [*created(1, 2), ("d", 1), *created(3, 4)]
    assert [each["after"]["doc"] for each in either.records("docs")] == [
        first,
        db.scalar("SELECT doc FROM docs"),
    ]


def test_position_advances_while_only_other_tables_are_written(either, make_db):
    other = make_db("other", server=either.db.server)
    either.start().wait_for_log("leading")

    other.execute_all(TABLE, insert(1), "FLUSH BINARY LOGS", insert(2))
    end = Recorder(other).end()

    def has_passed():
        position = either.position()
        return order(position["file"], position["offset"]) >= order(end.file, end.offset)

    wait_until(has_passed)
    assert either.changes() == []


def test_stream_follows_tiny_files_and_changes_of_checksum_and_gtid_mode(make_db, own_mysql):
    db = make_db(server=own_mysql(options={"max_binlog_size": 4096}))
    db.execute(TABLE)
    recorder = Recorder(db)
    changes = ["binlog_checksum = NONE", "binlog_checksum = CRC32"]
    changes += [f"gtid_mode = {mode}" for mode in ("ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF")]
    changes += [f"gtid_mode = {mode}" for mode in ("OFF_PERMISSIVE", "ON_PERMISSIVE", "ON")]

    for step, change in enumerate(changes):
        db.execute_all(f"SET GLOBAL {change}", *(insert(step * 40 + each) for each in range(20)))
        recorder.catch_up()
        db.execute_all(*(insert(step * 40 + each) for each in range(20, 40)))
    recorder.catch_up()

    assert recorder.ids() == list(range(len(changes) * 40))
    assert recorder.position["gtids"] == db.scalar("SELECT @@gtid_executed")


def test_tagged_gtids_are_kept_in_records_and_in_the_position(make_db, own_mysql):
    db = make_db(server=own_mysql())
    db.execute(TABLE)
    recorder, server = Recorder(db), db.scalar("SELECT @@server_uuid")

    db.execute_all("SET gtid_next = 'AUTOMATIC:Batch_1'", insert(1), insert(2), "FLUSH BINARY LOGS")
    db.execute_all(f"SET gtid_next = '{server}:{'z' * 32}:{2**62}'", insert(3), "SET gtid_next = AUTOMATIC")
    recorder.catch_up()

    sources = [each["source"] for each in recorder.take()]
    assert [each["gtid"].removeprefix(server) for each in sources] == [
        ":batch_1:1",
        ":batch_1:2",
        f":{'z' * 32}:{2**62}",
    ]
    assert all(
        abs(each["ts_ms"] / 1000 - float(db.scalar("SELECT UNIX_TIMESTAMP()"))) < 600 for each in sources
    )
    assert recorder.position["gtids"] == str(GtidSet.parse(db.scalar("SELECT @@gtid_executed")))


def test_statements_come_in_order_with_their_session(db):
    db.execute(TABLE)
    recorder = Recorder(db)
    with db.connect(charset="latin1", sql_mode="ANSI_QUOTES") as connection, connection.cursor() as cursor:
        copy = 'CREATE TABLE u SELECT id + 1 AS id, 0 AS "ü" FROM t'
        for statement in (insert(1), 'CREATE TABLE "é" (a INT)', copy):
            cursor.execute(statement)
    end, seen = recorder.end(), []

    # Reopened at every step, so the position inside CREATE TABLE ... SELECT must hold.
    reached = False
    while not reached:
        with recorder.open() as stream:
            notice = None
            while not (reached := stream.reached(end)) and not (notice and notice.database == db.name):
                notice = recorder.read(stream)
                seen += [each["after"]["id"] for each in recorder.take()]
            if notice and notice.database == db.name:
                seen.append((notice.sql[:16], notice.ansi_quotes, "ü" in notice.sql))

    assert seen == [1, ('CREATE TABLE "é"', True, False), ('CREATE TABLE "u"', True, True), 2]


def test_every_change_has_the_offset_and_the_gtid_that_mysql_lists(db):
    db.execute_all(TABLE, "CREATE TABLE u LIKE t")
    recorder = Recorder(db)
    start = recorder.position
    for first in range(0, 50, 10):
        db.execute_all(insert(first), "BEGIN", insert(first + 1), insert(first, table="u"), "COMMIT")
    recorder.catch_up()

    listed, gtid, is_ours = [], None, False
    for file in sorted({start["file"], recorder.position["file"]}):
        offset = start["offset"] if file == start["file"] else 4
        for _, at, kind, _, _, info in db.query("SHOW BINLOG EVENTS IN %s FROM %s", (file, offset)):
            gtid = info.split("'")[1] if kind == "Gtid" else gtid
            is_ours = db.name in info if kind == "Table_map" else is_ours
            listed += [(file, at, gtid)] if kind == "Write_rows" and is_ours else []
    sources = [each["source"] for each in recorder.take()]
    assert len(sources) == 15
    assert [(each["file"], each["pos"], each["gtid"]) for each in sources] == listed
