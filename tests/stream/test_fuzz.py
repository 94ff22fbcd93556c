"""Real bytes from MySQL, damaged on their way to the stream."""

import random
import struct
import zlib

import pytest

from relay.binlog import stream
from relay.binlog.fast_path import FastPath
from relay.binlog.protocol.connection import BinlogConnection
from relay.core.errors import RelayError, Retry
from tests.stream.support import TABLE, Recorder, insert, watch_fast_path

ROUNDS = 150


class Tape:
    """Stands in for the connection, and hands out bytes in pieces of any size."""

    place = "the tape"
    fail = BinlogConnection.fail
    _explain = BinlogConnection._explain

    def __init__(self, data, chance, sizes):
        self._data, self._chance, self._sizes = data, chance, sizes

    def receive(self, _wait):
        if not self._data:
            raise Retry("The tape has ended.")
        size = self._chance.choice(self._sizes)
        piece, self._data = self._data[:size], self._data[size:]
        return [piece]

    def close(self):
        pass


class Recording:
    def __init__(self, db, monkeypatch):
        self._monkeypatch = monkeypatch
        db.execute_all(TABLE, "CREATE TABLE u LIKE t", "CREATE TABLE unwanted LIKE t")
        self.recorder = Recorder(db)
        self._start = start = self.recorder.position
        db.execute_all(
            insert(1), insert(2), insert(1, table="unwanted"), insert(2, table="unwanted"), insert(3)
        )
        for first in (10, 20):
            db.execute_all("BEGIN", insert(first), insert(first, table="u"), "UPDATE t SET v = id", "COMMIT")
        db.execute_all(
            "BEGIN", insert(4), "SAVEPOINT s", "DELETE FROM u", "COMMIT", "ALTER TABLE t ADD w INT"
        )
        db.execute_all("SET binlog_transaction_compression = ON", insert(5), insert(6, 7))
        db.execute_all("SET binlog_transaction_compression = OFF", "FLUSH BINARY LOGS", insert(8), insert(9))
        db.execute("INSERT INTO t (id, v) VALUES (99, 'the last row')")
        self._end = self.recorder.end()

        connection = BinlogConnection(self.recorder.database, start["file"], start["offset"], start["server"])
        data = b""
        while len(data.partition(b"the last row")[2]) < 40:
            data += b"".join(connection.receive(1))
        connection.close()
        self.events = []
        while data:
            size = int.from_bytes(data[:3], "little")
            self.events.append(data[5 : 4 + size])
            data = data[4 + size :]
        self.expected, error = self.play(packets(self.events), random.Random(0))
        assert error is None
        assert self.expected[-1]["after"]["id"] == 99

    def play(self, data, chance, sizes=(1, 7, 90, 1000, 100_000)):
        """The records, less the relay's own clock, and the error that ended the stream."""
        self._monkeypatch.setattr(stream, "BinlogConnection", lambda *_: Tape(data, chance, sizes))
        self.recorder.position, error = self._start, None
        try:
            with self.recorder.open() as reading:
                while not reading.reached(self._end):
                    self.recorder.read(reading, chance.choice([1, 1000]))
                list(reading.read(0, 0))
        except RelayError as ending:
            error = None if self.recorder.position["offset"] == self._end.offset else ending
        return [
            {key: each[key] for key in ("op", "before", "after", "source")} for each in self.recorder.take()
        ], error


def packets(events):
    return b"".join(struct.pack("<Ix", len(each) + 1 | n % 256 << 24) + each for n, each in enumerate(events))


@pytest.fixture
def recording(make_db, own_mysql, mode, monkeypatch):
    # Its own server, because nothing else may write between the recorded transactions.
    return Recording(make_db(server=own_mysql(options=mode)), monkeypatch)


def flip(data, chance):
    at = chance.randrange(len(data))
    return (
        data[:at] + bytes([data[at] ^ chance.choice([1, 2, 0x80, chance.randrange(1, 256)])]) + data[at + 1 :]
    )


def damaged(events, chance):
    data, at = packets(events), chance.randrange(2, len(events))
    cut = chance.randrange(len(data))
    return chance.choice(
        [
            *(flip(data, chance) for _ in range(4)),
            data[:cut],
            data[:cut] + data[cut + chance.randrange(1, 200) :],
            packets(events[:at] + events[at + chance.choice([1, 1, 2, 5]) :]),
            packets(events[: at + 1] + events[at:]),
        ]
    )


def resealed(events, chance):
    """Nonsense under a right checksum, as a server with a fault would write it."""
    at = chance.randrange(len(events))
    event = events[at][:-4]
    event = (
        flip(flip(event, chance), chance)
        if chance.random() < 0.7
        else event[: chance.randint(19, len(event))]
    )
    event = event[:9] + struct.pack("<I", len(event) + 4) + event[13:]
    return packets([*events[:at], event + struct.pack("<I", zlib.crc32(event)), *events[at + 1 :]])


def test_no_damage_gives_a_wrong_row_a_silent_gap_or_a_crash(recording, monkeypatch):
    expected, intact, fast_events = (
        recording.expected,
        packets(recording.events),
        watch_fast_path(monkeypatch),
    )
    rounds_on_the_fast_path = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)

        del fast_events[:]
        # In small pieces a transaction is rarely whole in the buffer, which the fast path needs.
        sizes = [len(intact)] if seed % 2 else [1, 7, 90, 1000]
        records, error = recording.play(damaged(recording.events, chance), chance, sizes)
        rounds_on_the_fast_path += bool(fast_events)
        assert records == (expected[: len(records)] if error else expected), f"seed {seed}"

        # Only our own errors may come of this, and `play` catches no others.
        recording.play(resealed(recording.events, chance), chance, sizes)
    assert rounds_on_the_fast_path > ROUNDS // 4

    # The fast path and the reader behind it must agree, wherever the buffer is cut.
    assert all(recording.play(intact, random.Random(seed)) == (expected, None) for seed in range(10))
    del fast_events[:]
    assert recording.play(intact, random.Random(0), sizes=[len(intact)]) == (expected, None)
    # Both of its branches ran: for a transaction's only event, and for the later events of a longer one.
    assert {starts_transaction for _, starts_transaction, _ in fast_events} == {True, False}
    monkeypatch.setattr(FastPath, "read", lambda *_: iter(()))
    assert recording.play(intact, random.Random(0)) == (expected, None)
