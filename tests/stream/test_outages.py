import pytest

from relay.binlog.protocol import connection as link
from relay.core.errors import Retry
from tests.stream.support import TABLE, Recorder, created, fill, insert


def test_relay_goes_on_after_a_cut_link_a_shutdown_and_a_crash(mode, make_capture, own_mysql, make_proxy):
    server = own_mysql(options=mode)
    capture, proxy = make_capture(server), make_proxy(server.port)
    capture.url = capture.db.url_through(proxy)
    capture.drain()
    running = capture.start()

    def cut():
        proxy.cut()
        running.wait_for_log("Trying again")
        proxy.restore()

    def crash():
        server.kill()
        server.start()

    for step, outage in enumerate([cut, server.restart, crash]):
        capture.db.execute(insert(step))
        capture.wait_for(step + 1)
        outage()
    capture.db.execute(insert(3))
    capture.wait_for(4)

    assert running.stop().code == 0
    assert capture.changes() == created(0, 1, 2, 3)


def test_link_that_drops_inside_a_transaction_gives_none_of_it_and_then_all(db, make_proxy):
    proxy = make_proxy(db.server.port)
    db.execute(TABLE)
    recorder = Recorder(db, url=db.url_through(proxy))
    # Far more than the sockets on the way can hold.
    db.execute(fill(400, value="REPEAT('x', 100000)"))

    with recorder.open() as stream, pytest.raises(Retry, match="stopped sending its binlog"):
        proxy.cut()
        recorder.read_until(stream, lambda: False)
    assert recorder.ids() == []
    proxy.restore()
    recorder.catch_up()

    assert recorder.ids() == list(range(1, 401))


def test_link_that_goes_silent_is_given_up(db, make_proxy, monkeypatch):
    proxy = make_proxy(db.server.port)
    recorder = Recorder(db, url=db.url_through(proxy))

    with recorder.open() as stream, pytest.raises(Retry, match="no heartbeat"):
        monkeypatch.setattr(link, "SILENCE_SECONDS", 0.3)
        proxy.silence()
        recorder.read_until(stream, lambda: False)


def test_idle_server_sends_heartbeats_that_move_nothing(make_db, mysql_without_gtids, monkeypatch):
    monkeypatch.setattr(link, "HEARTBEAT_SECONDS", 0.02)
    arrivals, receive = [], link.BinlogConnection.receive

    def counted(self, wait):
        arrivals.extend(pieces := receive(self, wait))
        return pieces

    monkeypatch.setattr(link.BinlogConnection, "receive", counted)
    db = make_db(server=mysql_without_gtids)
    db.execute(TABLE)
    recorder = Recorder(db)
    start = recorder.position

    with recorder.open() as stream:
        recorder.read_until(stream, lambda: len(arrivals) > 5)
        assert recorder.position["offset"] == start["offset"]
        db.execute(insert(1))
        recorder.read_until(stream, lambda: recorder.ids() == [1])


@pytest.mark.slow
def test_relay_reconnects_when_its_link_stays_silent(either, make_proxy):
    proxy = make_proxy(either.db.server.port)
    either.url = either.db.url_through(proxy)
    either.drain()
    running = either.start()
    either.db.execute(insert(1))
    either.wait_for(1)

    proxy.silence()
    either.db.execute(insert(2))
    running.wait_for_log("Trying again")
    proxy.restore()
    either.wait_for(2)

    assert either.changes() == created(1, 2)
