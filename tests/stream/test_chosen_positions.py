import pytest

from relay.binlog.position import parse_start_at, position_at
from relay.core.errors import Stop
from tests.stream.support import TABLE, Recorder, created, insert


def here(db):
    """The server's end, as a user would write it."""
    position = Recorder(db).position
    return position["gtids"] or f"{position['file']}:{position['offset']}"


def test_start_at_counts_only_for_a_relay_without_a_position(either):
    db = either.db
    db.execute(insert(1))
    options = ("--snapshot", "never", "--start-at", here(db))
    db.execute_all(insert(2), "FLUSH BINARY LOGS", insert(3))

    either.drain(*options)
    db.execute(insert(4))
    either.drain(*options)

    assert either.changes() == created(2, 3, 4)


def test_offset_inside_a_transaction_starts_with_all_of_it_and_learns_the_gtids(make_db, own_mysql):
    db = make_db(server=own_mysql())
    db.execute_all(TABLE, insert(-1), "CREATE TABLE u LIKE t", insert(0), insert(1))
    recorder = Recorder(db)
    file, offset = recorder.position["file"], recorder.position["offset"]
    db.execute_all("BEGIN", insert(2), insert(3), "COMMIT", insert(4))

    for step in (0, 1, 200):
        with recorder.database.connect() as session:
            recorder.position = position_at(session, parse_start_at(f"{file}:{offset + step}"))
        recorder.catch_up()

        assert [each["after"]["id"] for each in recorder.take()] == [2, 3, 4]
        assert recorder.position["gtids"] == db.scalar("SELECT @@gtid_executed")


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("binlog.999999:4", "has no binlog position"),
        ("3e11fa47-71ca-11e1-9e33-c80aa9429562:1", "another server"),
    ],
)
def test_place_that_the_server_lacks_is_refused(db, start, cause):
    with Recorder(db).database.connect() as session, pytest.raises(Stop, match=cause):
        position_at(session, parse_start_at(start))


def test_moving_the_position_snapshots_again_unless_it_is_the_same_place(capture):
    db, relay = capture.db, capture.relay
    assert "has stored a position" in relay.run(*capture.command("position", "show")).stderr
    capture.drain()
    db.execute(insert(1))
    assert "--yes" in relay.run(*capture.command("position", "set", "now")).stderr

    relay.ok(*capture.command("position", "set", here(db), "--same-place", "--yes"))
    db.execute(insert(2))
    capture.drain()
    assert capture.changes() == created(2)

    db.execute(insert(3))
    assert "Binlog:" in relay.ok(*capture.command("position", "set", "now", "--yes")).stdout
    capture.drain()
    assert capture.changes() == [("c", 2), ("r", 1), ("r", 2), ("r", 3)]
    assert "has not stopped" in relay.run(*capture.command("skip", "--at", "binlog.000001:4")).stderr
