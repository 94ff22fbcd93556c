import psutil
import pytest

from relay.core.errors import Stop
from relay.kafka.admin import Admin, TopicShape
from relay.kafka.cluster import Cluster
from relay.kafka.reader import offset_range, read_committed
from tests.stream.support import TABLE, WITHOUT_GTIDS, Recorder, created, fill, insert
from tests.support.waiting import wait_until

MEMORY_LIMIT = 200e6


@pytest.mark.parametrize("compression", ["OFF", "ON"])
def test_stream_resumes_at_any_point_inside_a_transaction(request, mode, make_db, mysql, compression):
    db = make_db(server=request.getfixturevalue("mysql_without_gtids") if mode else mysql)
    db.execute_all(TABLE, "CREATE TABLE u LIKE t", f"SET binlog_transaction_compression = {compression}")
    recorder, pad = Recorder(db), "REPEAT('x', 600)"
    db.execute_all("BEGIN", fill(4000, value=pad), fill(4000, first=4001, value=pad, table="u"))
    db.execute_all(fill(2000, first=8001), "COMMIT", insert(10_001))

    stops_inside = 0
    while (count := len(recorder.ids())) < 10_001:
        with recorder.open() as stream:
            recorder.read_until(stream, lambda count=count: len(recorder.ids()) > count, max_rows=1500)
        stops_inside += "partial" in recorder.position

    assert recorder.ids() == list(range(1, 10_002))
    assert stops_inside >= 4


def test_relay_killed_inside_a_transaction_publishes_each_row_once(either):
    either.drain()
    either.db.execute(fill(60_000))

    running = either.start()
    either.wait_for(1)
    running.kill()
    either.drain()

    assert either.changes() == created(*range(1, 60_001))


def test_20_mb_row_arrives_also_from_a_compressed_transaction(make_capture, mysql_without_gtids):
    capture = make_capture(mysql_without_gtids)
    db = capture.db
    capture.drain()

    db.execute("INSERT INTO t VALUES (1, REPEAT('x', 20000000))")
    db.execute_all(
        "SET binlog_transaction_compression = ON", "INSERT INTO t VALUES (2, REPEAT('y', 20000000))"
    )
    capture.drain()

    assert [
        each["after"]["v"] == letter * 20_000_000
        for each, letter in zip(capture.records(), "xy", strict=True)
    ] == [True] * 2


def test_events_that_span_packets_are_read_whole(make_db, mysql_without_gtids):
    db = make_db(server=mysql_without_gtids)
    db.execute_all(TABLE, "CREATE TABLE noise (id INT, v BLOB) ENGINE=BLACKHOLE")
    recorder = Recorder(db)
    # One of these fills a packet exactly, and is followed by an empty one.
    sizes = [0xFFFFFF - 1 - 44 + step for step in (-1, 0, 1)]
    db.execute_all(*(f"INSERT INTO t VALUES ({size}, REPEAT('x', {size}))" for size in sizes))
    event_sizes = [
        row[4] - row[1] for row in db.query("SHOW BINLOG EVENTS IN %s", (recorder.position["file"],))
    ]
    db.execute_all("SET binlog_transaction_compression = ON", "BEGIN")
    db.execute_all(fill(20_000, value="RANDOM_BYTES(1000)", table="noise"), insert(1), "COMMIT")
    recorder.catch_up()

    assert 0xFFFFFF - 1 in event_sizes
    assert [len(each["after"]["v"] or "") for each in recorder.take()] == [*sizes, 0]


def test_missing_room_for_a_large_transaction_stops_and_names_the_fix(db, monkeypatch, tmp_path):
    db.execute(TABLE)
    recorder = Recorder(db)
    db.execute(fill(6000, value="REPEAT('x', 1000)"))

    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(Stop, match="Set TMPDIR to a writable directory"):
        recorder.catch_up()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    recorder.catch_up()

    assert recorder.ids() == list(range(1, 6001))


def peak_memory(running):
    process, peak = psutil.Process(running.pid), 0

    def has_ended():
        nonlocal peak
        if running.running:
            peak = max(peak, process.memory_info().rss)
        return not running.running

    wait_until(has_ended, timeout=800)
    assert running.wait().code == 0
    return peak


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("compression", ["OFF", "ON"])
def test_five_million_rows_in_one_transaction_need_bounded_memory(make_capture, own_mysql, compression):
    capture = make_capture(own_mysql())
    db = capture.db
    db.execute_all(f"SET binlog_transaction_compression = {compression}")
    capture.drain()
    db.execute_all("BEGIN", *(fill(10**6, first=n * 10**6, value="UUID()") for n in range(5)), "COMMIT")

    assert peak_memory(capture.start("--drain")) < MEMORY_LIMIT

    # The tests' own reader would hold them all, and take minutes.
    topics = Admin(Cluster(capture.brokers[1]), TopicShape())
    records = read_committed(topics, capture.topic(), offset_range(topics, capture.topic(), settled=False))
    assert all(each.key() == b'{"id":%d}' % n for n, each in zip(range(5 * 10**6), records, strict=True))
    assert capture.position()["offset"] == Recorder(db).end().offset


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_offsets_above_4_gb_are_right_and_can_be_resumed_from(make_capture, own_mysql):
    capture = make_capture(own_mysql(options=WITHOUT_GTIDS))
    db = capture.db
    db.execute("CREATE TABLE filler (id INT, v LONGBLOB) ENGINE=BLACKHOLE")
    capture.drain("--table", "t")
    db.execute_all("BEGIN", fill(4400, value="REPEAT('x', 1000000)", table="filler"), insert(1), "COMMIT")

    assert peak_memory(capture.start("--drain", "--table", "t")) < MEMORY_LIMIT

    [source] = [each["source"] for each in capture.records()]
    assert source["pos"] > 2**32
    assert (
        db.query("SHOW BINLOG EVENTS IN %s FROM %s LIMIT 1", (source["file"], source["pos"]))[0][2]
        == "Write_rows"
    )

    db.execute(insert(2))
    recorder = Recorder(db)
    # After the rows event comes only the commit.
    after = source["pos"] + 40 + 31
    recorder.position |= {"file": source["file"], "offset": after}
    recorder.catch_up()
    assert recorder.ids() == [2]
