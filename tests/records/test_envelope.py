import json
import time
from importlib.metadata import version

import pytest

from relay.core.errors import Stop
from relay.formats.envelope import Envelope, RecordOptions
from tests.records.paths import ORIGIN


def summary(records):
    changes = [(key, value and json.loads(value)) for key, value in records]
    return [(key, c and (c["op"], c["before"], c["after"], c["source"]["row"])) for key, c in changes]


def test_record_has_debeziums_fields_in_its_order(bench, db):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    started = int(time.time() * 1000)

    [(key, value)] = bench.records(prefix='p"%s')

    now = json.loads(value)["ts_ms"]
    source = {
        "version": version("outbox-relay"),
        "connector": "mysql",
        "name": 'p"%s',
        "ts_ms": 1700000000123,
        "snapshot": "false",
        "db": db.name,
        "sequence": None,
        "ts_us": 1700000000123456,
        "ts_ns": 1700000000123456000,
        "table": "t",
        "server_id": 7,
        "gtid": ORIGIN.gtid,
        "file": "binlog.000002",
        "pos": 44,
        "row": 0,
        "thread": 9,
        "query": None,
    }
    expected = {"before": None, "after": {"id": 1}, "source": source, "transaction": None, "op": "c"}
    expected |= {"ts_ms": now, "ts_us": now * 1000, "ts_ns": now * 1_000_000}
    assert (key, value) == (b'{"id":1}', json.dumps(expected, separators=(",", ":")).encode())
    assert now >= started


def test_delete_has_a_tombstone_and_a_key_change_is_a_delete_and_a_create(bench, db):
    db.execute_all(
        "CREATE TABLE t (id VARCHAR(5) PRIMARY KEY, n INT)",
        "INSERT INTO t VALUES ('a', 1), ('b', 2)",
        "UPDATE t SET n = 3 WHERE id = 'b'",
        "UPDATE t SET id = 'A' WHERE id = 'a'",
        "DELETE FROM t WHERE id = 'b'",
    )

    assert summary(bench.records()) == [
        (b'{"id":"a"}', ("c", None, {"id": "a", "n": 1}, 0)),
        (b'{"id":"b"}', ("c", None, {"id": "b", "n": 2}, 1)),
        (b'{"id":"b"}', ("u", {"id": "b", "n": 2}, {"id": "b", "n": 3}, 0)),
        (b'{"id":"a"}', ("d", {"id": "a", "n": 1}, None, 0)),
        (b'{"id":"a"}', None),
        (b'{"id":"A"}', ("c", None, {"id": "A", "n": 1}, 0)),
        (b'{"id":"b"}', ("d", {"id": "b", "n": 3}, None, 0)),
        (b'{"id":"b"}', None),
    ]


def test_rows_are_numbered_through_a_long_event(bench, db):
    db.execute("CREATE TABLE t (id SMALLINT PRIMARY KEY)")
    db.execute_many("INSERT INTO t VALUES (%s)", [(n,) for n in range(1500)])

    assert [change[3] for _, change in summary(bench.records())] == list(range(1500))


def test_table_without_a_key_has_no_keys_and_no_tombstones(bench, db):
    db.execute_all(
        "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)", "UPDATE t SET n = 2", "DELETE FROM t"
    )

    assert summary(bench.records()) == [
        (None, ("c", None, {"n": 1}, 0)),
        (None, ("u", {"n": 1}, {"n": 2}, 0)),
        (None, ("d", {"n": 2}, None, 0)),
    ]


def test_excluded_columns_are_in_no_image(bench, db):
    db.execute_all(
        "CREATE TABLE t (pin INT, id INT PRIMARY KEY, card TEXT, n INT, born DATE)",
        "INSERT INTO t VALUES (1234, 1, 'secret', 1, NULL), (NULL, 2, NULL, 1, '2000-01-01')",
        "UPDATE t SET card = 'secret too', n = 2 WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
    )
    excluded = frozenset({"pin", "card", "born"})

    assert bench.streamed(excluded=excluded) == {b'{"id":1}': {"id": 1, "n": 2}}
    assert bench.scanned(excluded=excluded) == {b'{"id":1}': {"id": 1, "n": 2}}
    with pytest.raises(Stop, match="id is part of the key"):
        bench.records(excluded=frozenset({"id"}))


def test_snapshot_and_truncate_records_have_the_same_envelope(bench, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    envelope = Envelope(bench.schema(), RecordOptions())

    [read] = envelope.snapshot([b'{"id":1}'], ORIGIN)

    assert summary([(None, read), (None, envelope.truncate(ORIGIN))]) == [
        (None, ("r", None, {"id": 1}, 0)),
        (None, ("t", None, None, 0)),
    ]
    assert json.loads(read)["source"]["snapshot"] == "true"


def test_times_do_not_depend_on_the_writers_or_the_relays_zone(bench, db, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        db.execute_all(
            "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP, wall DATETIME)",
            "SET time_zone = '+05:45'",
            "INSERT INTO t VALUES (1, '2024-03-10 08:15:00', '2024-03-10 02:30:00')",
        )

        assert bench.check() == [{"id": 1, "at": "2024-03-10T02:30:00Z", "wall": "2024-03-10T02:30:00"}]
        assert bench.streamed(format="debezium")[b'{"id":1}']["wall"] == 1_710_037_800_000
