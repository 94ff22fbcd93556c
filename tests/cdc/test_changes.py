"""The main path: a snapshot, then every change, each once."""

import json
import random

import pytest

from tests.support.advice import paste

ITEMS = "CREATE TABLE items (id INT PRIMARY KEY, label VARCHAR(20))"


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_existing_rows_come_first_and_then_each_change(cdc, db, delivery):
    db.execute_all(ITEMS, "INSERT INTO items VALUES (1, 'old')")
    running = cdc.start("--delivery", delivery)
    cdc.wait_until_whole("items")

    db.execute_all(
        "INSERT INTO items VALUES (2, 'new')",
        "UPDATE items SET label = 'newer' WHERE id = 2",
        "UPDATE items SET id = 3 WHERE id = 1",
    )
    cdc.topics.wait_for(cdc.topic("items"), 6)
    assert running.stop().code == 0
    cdc.drain("--delivery", delivery)

    assert cdc.ops("items") == [
        ("r", {"id": 1, "label": "old"}),
        ("c", {"id": 2, "label": "new"}),
        ("u", {"id": 2, "label": "newer"}),
        ("d", {"id": 1, "label": "old"}),
        ("tombstone", {"id": 1}),
        ("c", {"id": 3, "label": "old"}),
    ]
    cdc.assert_equal("items")


def test_schema_topic_describes_the_server_and_even_an_empty_table(cdc, db):
    db.execute(ITEMS)

    cdc.drain("--partitions", "2")

    registry = cdc.registry()
    generation = cdc.generation("items", registry)
    [schema_id] = generation["schema_ids"]
    assert f"server {db.scalar('SELECT @@server_uuid')}" in registry
    assert [each["name"] for each in registry[f"schema {schema_id}"]["schema"]["columns"]] == ["id", "label"]
    assert (generation["snapshot"], generation["starts"], generation["whole_at"]) == ("rows", [0, 0], [0, 0])
    assert cdc.topics.names(cdc.topic("")) == [cdc.topic("items")]


def test_drain_beside_a_leader_waits_for_it(cdc, db):
    db.execute(ITEMS)
    leader = cdc.start()
    cdc.wait_until_whole("items")
    db.execute("INSERT INTO items VALUES (1, 'a')")

    cdc.drain()

    assert cdc.ops("items") == [("c", {"id": 1, "label": "a"})]
    assert leader.running


def test_position_does_not_grow_with_the_number_of_tables(cdc, db):
    names = [f"t{number}" for number in range(40)]
    for name in names:
        db.execute_all(
            f"CREATE TABLE {name} (id INT PRIMARY KEY)", f"INSERT INTO {name} VALUES (1), (2), (3)"
        )

    cdc.drain("--chunk-rows", "2")

    positions = [json.loads(each.value)["position"] for each in cdc.topics.read(cdc.position_topic)]
    # Four tables of one size take turns, each with a cursor.
    assert max(len(each["cursors"]) for each in positions) <= 4
    assert max(len(json.dumps(each | {"stream": None, "cursors": None})) for each in positions) < 300
    assert {name: bool(each["whole_at"]) for name, each in cdc.generations().items()} == dict.fromkeys(
        names, True
    )


def test_row_of_20_megabytes_arrives_by_snapshot_and_by_stream(cdc, db):
    db.execute_all(
        "CREATE TABLE big (id INT PRIMARY KEY, body LONGTEXT)",
        "INSERT INTO big VALUES (1, REPEAT('a', 20e6))",
    )
    cdc.drain()
    db.execute("INSERT INTO big VALUES (2, REPEAT('b', 20e6))")
    cdc.drain()

    assert [
        (op, row["body"] == letter * 20_000_000)
        for (op, row), letter in zip(cdc.ops("big"), "ab", strict=True)
    ] == [
        ("r", True),
        ("c", True),
    ]


@pytest.mark.slow
def test_row_that_its_topic_rejects_stops_and_is_named(cdc, db):
    db.execute("CREATE TABLE big (id INT PRIMARY KEY, body LONGBLOB)")
    cdc.topics.create(cdc.topic("big"), config={"max.message.bytes": "100000"})
    cdc.drain()
    db.execute("INSERT INTO big VALUES (7, %s)", [random.Random(1).randbytes(2_000_000)])

    message = cdc.refusal()

    assert f'the row {{"id":7}} of {db.name}.big' in message
    paste(cdc.relay, message, "cdc")
    assert list(cdc.fold("big").values()) == [{"id": 7}]


def test_times_arrive_as_stored_with_server_writer_and_relay_in_three_zones(
    make_capture, make_db, own_mysql, monkeypatch
):
    db = make_db(server=own_mysql(options={"default_time_zone": "-09:30"}))
    cdc = make_capture(db)
    monkeypatch.setenv("TZ", "America/New_York")
    # Both are in that zone's DST gap, the first once it is in UTC.
    insert = "INSERT INTO t VALUES (%s, '2024-03-10 08:15:00', '2024-03-10 02:30:00')"
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP, wall DATETIME)", "SET time_zone = '+05:45'"
    )
    db.execute(insert, [1])
    cdc.drain()
    db.execute(insert, [2])
    cdc.drain()

    times = {"at": "2024-03-10T02:30:00Z", "wall": "2024-03-10T02:30:00"}
    assert cdc.ops("t") == [("r", {"id": 1} | times), ("c", {"id": 2} | times)]
