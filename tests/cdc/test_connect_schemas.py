"""`--format debezium-schemas` and the modes, through the real command."""

import json

import pytest

SCHEMAS = ("--format", "debezium-schemas")


def described(change):
    """Each column's type, default and value, from a record's `after`."""
    fields = change.value["schema"]["fields"][1]["fields"]
    after = change.value["payload"]["after"]
    return {each["field"]: (each["type"], each.get("default"), after[each["field"]]) for each in fields}


def by_id(cdc, table):
    return {each.key["payload"]["id"]: each for each in cdc.changes(table) if each.value}


def test_records_have_the_defaults_of_their_own_time_although_the_catalog_is_ahead(cdc, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 1, secret CHAR(9) DEFAULT 'hunter2')",
        "INSERT INTO t (id, n) VALUES (1, NULL)",
        "CREATE TABLE keyless (price DECIMAL(4,2) DEFAULT 1.5)",
        "INSERT INTO keyless VALUES ()",
        "CREATE TABLE keyed (id INT PRIMARY KEY DEFAULT 1)",
        "INSERT INTO keyed VALUES ()",
    )
    options = (*SCHEMAS, "--exclude-column", "t.secret", "--decimal-mode", "string", "--truncate-records")
    cdc.drain(*options)
    before = cdc.generations()
    db.execute_all(
        "INSERT INTO t (id) VALUES (2)",
        "ALTER TABLE t ALTER n SET DEFAULT 2",
        "INSERT INTO t (id) VALUES (3)",
        "ALTER TABLE t ADD seen BOOLEAN NOT NULL DEFAULT TRUE, RENAME COLUMN n TO m",
        "INSERT INTO t (id) VALUES (4)",
        "ALTER TABLE t DROP seen, MODIFY m BIGINT",
        "INSERT INTO t (id) VALUES (5)",
        "ALTER TABLE keyed ALTER id SET DEFAULT 2",
        "TRUNCATE keyless",
    )
    cdc.drain(*options)

    rows = {number: described(change) for number, change in by_id(cdc, "t").items()}
    assert {number: row.pop("id") for number, row in rows.items()} == {n: ("int32", None, n) for n in rows}
    assert rows == {
        1: {"n": ("int32", 1, None)},
        2: {"n": ("int32", 1, 1)},
        3: {"n": ("int32", 2, 2)},
        4: {"m": ("int32", 2, 2), "seen": ("boolean", True, True)},
        5: {"m": ("int64", None, None)},
    }
    row, truncate = cdc.changes("keyless")
    assert (row.key, described(row)) == (None, {"price": ("string", "1.50", "1.50")})
    assert (truncate.value["payload"]["op"], truncate.value["schema"]) == ("t", row.value["schema"])
    after = cdc.generations()
    assert after["t"]["number"] == before["t"]["number"]
    # A key holds its schema, so with another default the same row has another key.
    keys = {each.generation: each.key["schema"]["fields"][0]["default"] for each in cdc.changes("keyed")}
    assert keys == {before["keyed"]["number"]: 1, after["keyed"]["number"]: 2}
    assert "hunter2" not in json.dumps(cdc.registry())


def test_cascades_and_tombstones_have_the_schemas_of_the_stream(cdc, db):
    db.execute_all(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id BIGINT UNSIGNED PRIMARY KEY, p INT, flag TINYINT(1) DEFAULT 1, "
        "FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
    )
    running = cdc.start(*SCHEMAS, "--boolean-mode", "tinyint1", "--unsigned-bigint-mode", "precise")
    cdc.wait_until_whole("child")
    db.execute_all("INSERT INTO parent VALUES (1)", "INSERT INTO child (id, p) VALUES (1, 1)")
    cdc.topics.wait_for(cdc.topic("child"), 1)
    db.execute("DELETE FROM parent")
    cdc.topics.wait_for(cdc.topic("child"), 3)
    running.stop()

    *_, created, deleted, tombstone = cdc.changes("child")
    assert created.key == deleted.key == tombstone.key
    assert created.key["payload"] == {"id": "AQ=="}
    assert described(created)["flag"] == ("boolean", True, True)
    assert deleted.value["schema"] == created.value["schema"]
    assert repr(deleted.value["payload"]["before"]) == repr({"id": "AQ==", "p": 1, "flag": True})
    assert tombstone.value is None


@pytest.mark.slow
def test_time_that_a_mode_cannot_hold_stops_the_relay_until_the_mode_goes(cdc, db):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, span TIME)", "INSERT INTO t VALUES (1, '01:00')")
    assert "Add --format debezium" in cdc.refusal("--time-mode", "connect")
    cdc.drain("--format", "debezium", "--time-mode", "connect")
    db.execute("INSERT INTO t VALUES (2, '02:00'), (3, '25:00')")

    assert "span holds a TIME" in cdc.refusal("--format", "debezium", "--time-mode", "connect")
    assert cdc.ops("t") == [("r", {"id": 1, "span": 3_600_000})]

    cdc.drain("--format", "debezium")
    assert cdc.generation("t")["cause"] == "--time-mode changed"
    assert cdc.fold("t", once=False) == {
        (number,): {"id": number, "span": hours * 3_600_000_000}
        for number, hours in {1: 1, 2: 2, 3: 25}.items()
    }
