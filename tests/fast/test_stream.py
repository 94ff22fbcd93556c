"""The stream on a recorded binlog: transactions, savepoints, XA, DDL and positions."""

import json
from contextlib import closing
from dataclasses import dataclass

import pytest

from relay.binlog import prepared, stream
from relay.binlog.fast_path import FastPath
from relay.binlog.items import LoggedStatement, Skipped, Unskippable
from relay.binlog.rows.decoder import row_decoder
from relay.binlog.rows.table_map import parse_table_map
from relay.cdc.cascades.refresh import RefreshPacer
from relay.core.errors import Stop
from tests.fast.recorded_server import FILE, RecordedServer
from tests.stream.support import watch_fast_path

# For a rows event: whether it starts its transaction, and the first column of each row before and after.
HISTORY = [
    "CREATE TABLE orders",
    "CREATE TABLE notes",
    (True, [(None, 1), (None, 2), (None, 3)]),
    (True, [(1, 1), (2, 2)]),
    (True, [(3, 4)]),
    (True, [(2, None)]),
    (True, [(None, "kept")]),
    (False, [(None, 5)]),
    (True, [("kept", "prepared")]),
    (True, [("prepared", None)]),
    "ALTER TABLE notes",
    "TRUNCATE TABLE notes",
]
SECOND_OF_ITS_TRANSACTION = 7


@dataclass
class Wanted:
    tables: tuple = ("orders", "notes")

    def wants(self, _database, table):
        return table in self.tables

    def wants_database(self, _database):
        return True


@pytest.fixture
def recorded(monkeypatch):
    server = RecordedServer()
    for module in (stream, prepared):
        monkeypatch.setattr(module, "BinlogConnection", server.connect_binlog)
    return server


def summary(item):
    if isinstance(item, LoggedStatement):
        return " ".join(item.sql.split()[:3])
    if isinstance(item, Skipped):
        return item.tables
    table, starts_transaction, (kind, body, *_) = item
    changes = row_decoder(parse_table_map(table.table_map)).decode(kind, body, 0, len(body)).changes
    return starts_transaction, [
        tuple(row and next(iter(row.values())) for row in each[:2]) for each in changes
    ]


def open_at(server, position, wanted=None):
    return stream.BinlogStream(server, json.loads(json.dumps(position)), wanted or Wanted(), "test")


def take(server, reading, count=None, max_bytes=1 << 20):
    """Up to `count` items. It stops before the rows event that follows them, or at the end."""
    taken = []
    while not reading.reached(server.end):
        with closing(reading.read(max_bytes, 0)) as items:
            for item in items:
                if count is not None and len(taken) >= count and isinstance(item, tuple):
                    return taken
                taken.append(item)
    return taken


def history(server, position, **options):
    with open_at(server, position) as reading:
        return list(map(summary, take(server, reading, **options)))


@pytest.mark.parametrize(("piece_size", "max_bytes"), [(1 << 20, 1 << 20), (1 << 20, 1), (61, 1 << 20)])
def test_only_what_committed_comes_in_order_however_the_bytes_are_cut(recorded, piece_size, max_bytes):
    recorded.piece_size = piece_size

    assert history(recorded, recorded.start, max_bytes=max_bytes)[: len(HISTORY)] == HISTORY


@pytest.mark.parametrize("count", range(2, 10))
def test_stream_goes_on_from_its_position_before_any_event(recorded, count):
    whole = history(recorded, recorded.start)
    with open_at(recorded, recorded.start) as reading:
        first = list(map(summary, take(recorded, reading, count)))
        position = reading.position()
        rest = list(map(summary, take(recorded, reading)))

    assert (first, rest) == (whole[:count], whole[count:])
    assert ("partial" in position) == (count == SECOND_OF_ITS_TRANSACTION)
    assert history(recorded, position) == rest


def test_position_that_goes_with_ddl_lies_after_it(recorded):
    with open_at(recorded, recorded.start) as reading:
        [create] = reading.read(1 << 20, 0)
        position = reading.position()

    assert summary(create) == HISTORY[0]
    assert history(recorded, position)[0] == HISTORY[1]


def test_xa_transaction_is_read_again_if_the_stream_starts_between_prepare_and_commit(recorded):
    with open_at(recorded, recorded.start) as reading:
        take(recorded, reading, 8)
        position = reading.position()
    recorded.connections = 0

    assert len(position["prepared"]) == 1
    assert history(recorded, position)[0] == (True, [("kept", "prepared")])
    assert recorded.connections == 2


def test_unwanted_tables_are_left_out_and_still_move_the_position(recorded):
    with open_at(recorded, recorded.start, Wanted(())) as reading:
        assert all(isinstance(item, LoggedStatement) for item in take(recorded, reading))
        position = reading.position()
    with open_at(recorded, recorded.start) as reading:
        take(recorded, reading)
        assert reading.position() == position


def test_fast_path_and_reader_give_the_same_events(recorded, monkeypatch):
    def all_events():
        with open_at(recorded, recorded.start, Wanted(("orders", "notes", "types", "random0"))) as reading:
            items = take(recorded, reading)
            return [
                (each[0].name, *each[1:]) for each in items if isinstance(each, tuple)
            ], reading.position()

    fast_events = watch_fast_path(monkeypatch)
    with_fast_path = all_events()
    monkeypatch.setattr(FastPath, "read", lambda *_: iter(()))

    assert len(fast_events) >= 3
    assert all_events() == with_fast_path


@pytest.mark.parametrize("count", [3, SECOND_OF_ITS_TRANSACTION], ids=["fast path", "reader"])
@pytest.mark.parametrize("cause", [Stop, Unskippable])
def test_refused_event_stops_the_stream_at_its_transaction(recorded, count, cause):
    with open_at(recorded, recorded.start) as reading:
        take(recorded, reading, count)
        position = reading.position()
        reading.refuse(cause("No."))

        assert list(reading.read(1 << 20, 0)) == []
        assert (reading.position(), reading.stopped_at) == (position, (FILE, position["offset"]))
        with pytest.raises(Stop, match=f"{FILE}:{position['offset']} .* No.") as stop:
            list(reading.read(1 << 20, 0))
    assert (" skip " in str(stop.value)) == (cause is Stop)


def test_skip_of_one_table_keeps_the_rest_of_the_transaction(recorded):
    with open_at(recorded, recorded.start) as reading:
        take(recorded, reading, 6)
        position = reading.position()

    items = history(recorded, position | {"skips": [[FILE, position["offset"], "shop.notes"]]})

    assert items[:3] == [(True, [(None, 5)]), {("shop", "notes")}, HISTORY[8]]


def test_snapshots_after_cascades_rest_nine_times_as_long_as_they_took():
    pacer = RefreshPacer(iter([100, 102, 119, 120, 121]).__next__)

    answers = [pacer.may_start(has_stale=True, hurry=hurry) for hurry in (False, False, False, False, True)]

    assert answers == [True, False, False, True, True]
