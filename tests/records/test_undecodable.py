"""What can't be decoded stops the relay, and leaves no record behind."""

import json
import random
from contextlib import suppress

import pytest

from relay.binlog.rows import binary_json
from relay.binlog.rows.decoder import RowDecoder, RowEncoder
from relay.binlog.rows.table_map import parse_table_map
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions
from tests.records.paths import ORIGIN
from tests.records.random_values import document
from tests.records.samples import SAMPLES, fill

SMALL = {kind: kept for kind, values in SAMPLES.items() if (kept := [v for v in values if len(v[0]) < 100])}


@pytest.fixture
def events(bench):
    """A write, an update, a partial update and a delete."""
    execute = bench.session.execute
    fill(bench.session, "t", SMALL)
    name = f"c{list(SMALL).index('JSON')}"
    execute(
        f"UPDATE t SET {name} = JSON_ARRAY({document(random.Random(4))}, 1.5, NOW(), JSON_ARRAY(1), {name})"
    )
    execute("SET binlog_row_value_options = PARTIAL_JSON")
    execute(f"UPDATE t SET {name} = JSON_SET({name}, '$[3][1]', 2, '$[1]', 'x') LIMIT 2")
    execute("DELETE FROM t LIMIT 2")
    by_type = {event.type: event for event in bench.events()}
    assert len(by_type) == 4
    return list(by_type.values())


def images(encoder, event_type, data, end):
    keys, values = [b"earlier"], [b"earlier"]
    try:
        encoder.append(event_type, data, 0, end, ORIGIN, keys, values)
    except Stop:
        assert keys == values == [b"earlier"]
        raise
    changes = [json.loads(value) for value in values[1:] if value]
    return [(change["before"], change["after"]) for change in changes]


def test_cut_event_stops_or_gives_only_its_whole_rows(events):
    rng = random.Random(5)
    for event in events:
        encoder = RowEncoder(parse_table_map(event.table_map), RecordOptions())
        whole = images(encoder, event.type, event.body, len(event.body))
        batch = RowDecoder(parse_table_map(event.table_map)).decode(
            event.type, event.body, 0, len(event.body)
        )
        assert [change[:2] for change in batch.changes] == whole
        for end in [*range(40), *rng.sample(range(len(event.body)), 150)]:
            # The bytes after the end may be missing, or be those of the next event.
            for data in (event.body[:end], event.body[:end] + rng.randbytes(2000)):
                with suppress(Stop):
                    found = images(encoder, event.type, data, end)
                    assert found == whole[: len(found)]


def damaged(rng, data):
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        changed[rng.randrange(len(changed))] = rng.choice([0, 1, 0xFF, rng.randrange(256)])
    return bytes(changed)


@pytest.mark.parametrize("format", ["json", "debezium"])
def test_damaged_rows_raise_nothing_but_stop(events, format):
    rng = random.Random(6)
    stops = 0
    for event in events:
        encoder = RowEncoder(parse_table_map(event.table_map), RecordOptions(format))
        for _ in range(400):
            try:
                images(encoder, event.type, damaged(rng, event.body), len(event.body))
            except Stop as error:
                assert ".t " in str(error)
                stops += 1
    assert stops > 100


def test_damaged_table_map_raises_nothing_but_stop(events):
    rng = random.Random(7)
    event = events[0]
    stops = 0
    for _ in range(200):
        table_map = damaged(rng, event.table_map)[: rng.choice([None, None, rng.randrange(2000)])]
        try:
            images(
                RowEncoder(parse_table_map(table_map), RecordOptions()),
                event.type,
                event.body,
                len(event.body),
            )
        except Stop:
            stops += 1
    assert stops > 50


@pytest.mark.parametrize("uses", [1, 10**9])
def test_json_whose_values_overlap_is_refused_before_it_explodes(monkeypatch, uses):
    monkeypatch.setattr(binary_json, "_USES_BEFORE_SPECIALISING", uses)
    array = bytes([0, 0, 4, 0])
    for _ in range(80):
        array = bytes([2, 0]) + (len(array) + 10).to_bytes(2, "little") + bytes([2, 10, 0]) * 2 + array

    with pytest.raises(ValueError, match="overlap"):
        binary_json.json_writer.__wrapped__("json").document(b"\x02" + array)


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
@pytest.mark.parametrize("change", ["INSERT INTO t (id) VALUES (2)", "UPDATE t SET n = 2", "DELETE FROM t"])
def test_row_image_that_is_not_full_stops(bench, db, image, change):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, body TEXT)",
        "INSERT INTO t VALUES (1, 1, 'a')",
        "UPDATE t SET n = 0",
        f"SET binlog_row_image = {image}",
        change,
    )

    with pytest.raises(Stop, match=r"\.t was logged without some columns. Set binlog_row_image = 'FULL'"):
        bench.records()


def table_map(column_type, optional=b"\x04\x02\x01c"):
    return bytes(8) + b"\x02db\0\x01t\0" + bytes([1, column_type, 0, 1]) + optional


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (table_map(3, b""), "db.t was logged without column names.*binlog_row_metadata = 'FULL'"),
        (table_map(12), "Column c of db.t is stored in a format from before MySQL 5.6.4.*FORCE"),
        (table_map(200), "Column c of db.t has type code 200"),
    ],
)
def test_table_map_that_cannot_be_used_names_the_fix(body, message):
    with pytest.raises(Stop, match=message):
        parse_table_map(body)
