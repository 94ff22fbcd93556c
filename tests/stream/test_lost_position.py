import pytest

from relay.binlog.items import PositionLost
from tests.stream.support import TABLE, Recorder, insert, purge_all
from tests.support.advice import paste
from tests.support.waiting import wait_until


def test_purged_binlog_and_another_server_stop_until_one_command_snapshots_again(
    mode, make_capture, own_mysql
):
    capture = make_capture(own_mysql(options=mode))
    capture.drain()
    before = capture.position()
    capture.db.execute(insert(1))
    purge_all(capture.db)

    message = capture.stops()
    assert "has purged" in message
    assert capture.position() == before
    paste(capture.relay, message, "resnapshot")
    capture.drain()
    assert capture.changes() == [("r", 1)]

    stranger = make_capture(own_mysql(options=mode))
    stranger.db.execute(insert(2))
    message = stranger.stops()
    assert "server" in message
    paste(stranger.relay, message, "resnapshot")
    stranger.drain()
    assert capture.changes() == [("r", 1), ("r", 2)]


def test_purge_of_what_is_published_is_harmless_but_a_reset_is_noticed(make_db, own_mysql):
    db = make_db(server=own_mysql())
    db.execute(TABLE)
    in_first_file, recorder = Recorder(db), Recorder(db)
    in_first_file.catch_up()
    purge_all(db)
    db.execute(insert(1))
    recorder.catch_up()
    assert recorder.ids() == [1]

    wait_until(lambda: db.scalar("SELECT UNIX_TIMESTAMP()") > in_first_file.position["file_created"])
    db.execute("RESET MASTER" if db.server.version.startswith("8.0") else "RESET BINARY LOGS AND GTIDS")
    with pytest.raises(PositionLost, match="reset or restored"):
        in_first_file.catch_up()
    with pytest.raises(PositionLost):
        recorder.catch_up()
    db.execute_all(*map(insert, range(2, 20)))
    with pytest.raises(PositionLost, match="reset or restored"):
        in_first_file.catch_up()
    with pytest.raises(PositionLost, match="reset or restored"):
        recorder.catch_up()
