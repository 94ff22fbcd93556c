import pytest

from relay.core.errors import Retry, Stop
from relay.mysql.database import Database
from tests.stream.support import TABLE, Recorder, created, fill, insert, prepare


@pytest.fixture
def pair(own_mysql):
    """A primary, and a replica that cuts its files and its events elsewhere."""
    primary = own_mysql()
    replica = own_mysql(options={"max_binlog_size": 4096, "binlog_row_event_max_size": 1024})
    replica.follow(primary)
    return primary, replica


def test_relay_follows_a_promoted_replica(pair, make_capture, make_proxy):
    primary, replica = pair
    capture, address = make_capture(primary), make_proxy(primary.port)
    db = capture.db
    capture.url = db.url_through(address)
    capture.drain()
    running = capture.start()
    xid = prepare(db, "open", insert(100))
    db.execute_all(*map(insert, range(30)))
    capture.wait_for(30)

    address.cut()
    db.execute_all(*map(insert, range(30, 60)))
    replica.catch_up(primary)
    primary.kill()
    replica.promote()
    replica.query(insert(60, table=f"{db.name}.t"))
    replica.query(f"XA COMMIT {xid}")
    address.target = replica.port
    address.restore()
    capture.wait_for(62)

    assert running.stop().code == 0
    assert capture.changes() == created(*range(61), 100)


def test_failover_inside_a_transaction_waits_for_the_replica_and_repeats_nothing(pair, make_db):
    primary, replica = pair
    db = make_db(server=primary)
    db.execute(TABLE)
    replica.catch_up(primary)
    replica.query("STOP REPLICA")
    recorder = Recorder(db)
    db.execute(fill(5000, value="REPEAT('x', 37)"))
    with recorder.open() as stream:
        recorder.read_until(stream, recorder.ids, max_rows=1000)
    assert len(recorder.ids()) < 5000
    recorder.database = Database.from_url(replica.url(db.name))

    with pytest.raises(Retry, match="yet to catch up"):
        recorder.catch_up()
    replica.query("SET GLOBAL read_only = OFF")
    with pytest.raises(Stop, match="lacks the transactions"):
        recorder.catch_up()
    replica.query("START REPLICA")
    replica.catch_up(primary)
    recorder.catch_up()

    assert recorder.ids() == list(range(1, 5001))


def test_replica_serves_as_the_source_unless_it_logs_nothing(pair, make_capture):
    primary, replica = pair
    capture = make_capture(primary)
    capture.url = replica.url(capture.db.name)
    capture.db.execute(insert(1))
    replica.catch_up(primary)
    capture.drain()
    capture.db.execute_all(insert(2), insert(3), "DELETE FROM t WHERE id = 1")
    replica.catch_up(primary)
    capture.drain()
    assert capture.changes() == [("r", 1), *created(2, 3), ("d", 1)]

    replica.options["log_replica_updates"] = "OFF"
    replica.restart()
    assert "It is a replica with log_replica_updates=OFF" in capture.stops()
