"""Values that depend on the session that reads a table, or that copies it."""

import json

import pytest

from tests.cdc.capture import Capture

DAYS = "CREATE TABLE {} (id INT PRIMARY KEY, ts TIMESTAMP NULL, note TEXT, day DATE AS (DATE(ts)) {})"


def verify(capture: Capture, copy):
    return capture.relay.run("verify", "--source", capture.url, "--target", copy.url, "--wait", "1s")


def test_snapshot_has_a_virtual_column_as_the_stream_has(eastern):
    db = eastern.db
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP(6) NULL, day DATE AS (DATE(ts)), "
        "later DATE AS (day + INTERVAL 1 DAY), local DATETIME AS (FROM_UNIXTIME(id DIV 10)), "
        "again TIMESTAMP(3) AS (ts) INVISIBLE)",
        "SET sql_mode = ''",
    )
    rows = "INSERT INTO t (id, ts) VALUES ({0}, '2024-05-02 03:00:00.120001'), ({0} + 1, NULL), ({0} + 2, 0)"
    db.execute(rows.format(1))
    eastern.drain("--chunk-rows", "2")
    db.execute_all("DELETE FROM t")
    eastern.drain()

    by_op = {op: sorted((row for each, row in eastern.ops("t") if each == op), key=json.dumps) for op in "rd"}
    assert by_op["r"] == by_op["d"]
    assert (by_op["r"][0]["ts"], by_op["r"][0]["day"]) == ("2024-05-01T18:00:00.120001Z", "2024-05-02")


@pytest.fixture
def daylight_saving(eastern_mysql):
    """The server's clocks go back from +10:00 to +09:00 at 2024-05-01 15:00 UTC, which is after midnight."""
    for table, rows in {
        "time_zone": "(1, 'N')",
        "time_zone_name": "('Test/East', 1)",
        "time_zone_transition_type": "(1, 0, 36000, 1, 'S'), (1, 1, 32400, 0, 'W')",
        "time_zone_transition": "(1, 1700000000, 0), (1, 1714575600, 1)",
    }.items():
        eastern_mysql.query(f"REPLACE INTO mysql.{table} VALUES {rows}")
    eastern_mysql.query("SET GLOBAL time_zone = 'Test/East'")
    yield
    eastern_mysql.query("SET GLOBAL time_zone = '+09:00'")


@pytest.mark.usefixtures("daylight_saving")
def test_rows_keyed_by_an_hour_that_repeats_are_read_once_and_verified(eastern, make_db):
    db, copy = eastern.db, make_db("copy")
    table = "CREATE TABLE t (device INT, ts TIMESTAMP, day DATE {}, PRIMARY KEY (device, ts))"
    db.execute_all(table.format("AS (DATE(ts))"), "SET time_zone = '+00:00'")
    copy.execute_all(table.format(""), "SET time_zone = '+00:00'")
    rows = [
        (device, f"2024-05-01T{hour}:{minute}:00", "2024-05-02" if hour >= 14 else "2024-05-01")
        for device in (1, 2)
        for hour in range(12, 18)
        for minute in (10, 30, 50)
    ]
    db.execute_many("INSERT INTO t (device, ts) VALUES (%s, %s)", [row[:2] for row in rows])
    copy.execute_many("INSERT INTO t VALUES (%s, %s, %s)", rows)

    eastern.drain("--chunk-rows", "4")

    published = sorted(
        (row["device"], row["ts"].removesuffix("Z"), row["day"]) for _, row in eastern.ops("t")
    )
    assert published == rows
    assert verify(eastern, copy).code == 0
    copy.execute("UPDATE t SET day = '2024-05-01' WHERE device = 2 AND ts = '2024-05-01 15:10'")
    result = verify(eastern, copy)
    assert (result.code, result.output.count("2024-05-01T1"), result.output.count("T15:10")) == (4, 1, 1)


def test_statement_that_copies_a_table_publishes_the_values_that_it_changed(eastern):
    db = eastern.db
    copying = {
        "checked": "ALTER TABLE checked ADD CHECK (id > 0)",
        "referring": "ALTER TABLE referring ADD FOREIGN KEY (id) REFERENCES checked (id)",
        "copied": "ALTER TABLE copied ADD n INT, ALGORITHM = COPY",
        "searched": "OPTIMIZE TABLE searched",
    }
    for table in copying:
        db.execute_all(
            DAYS.format(table, "STORED"), f"INSERT INTO {table} (id, ts) VALUES (1, '2024-05-02 03:00')"
        )
    db.execute("CREATE FULLTEXT INDEX words ON searched (note)")
    eastern.drain()

    db.execute_all("SET time_zone = '+00:00'", *copying.values())
    eastern.drain()

    for table in copying:
        assert str(db.scalar(f"SELECT day FROM {table}")) == "2024-05-01"
        assert eastern.fold(table)[1,]["day"] == "2024-05-01", table


def test_copy_that_zeroes_dates_or_names_days_in_another_language_is_published(cdc, db):
    db.execute_all(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "CREATE TABLE dated (id INT PRIMARY KEY, day DATE)",
        "CREATE TABLE old (id INT PRIMARY KEY, day DATE) ENGINE=MyISAM",
        "CREATE TABLE named (id INT PRIMARY KEY, day DATE, name TEXT AS (DAYNAME(day)) STORED)",
        "INSERT INTO dated VALUES (1, '2024-02-30')",
        "INSERT INTO old VALUES (1, '2024-02-30')",
        "INSERT INTO named (id, day) VALUES (1, '2024-02-29')",
    )
    cdc.drain()

    db.execute_all("SET sql_mode = ''", "ALTER TABLE dated ADD CHECK (id > 0)", "CREATE INDEX i ON old (day)")
    db.execute_all("SET sql_mode = DEFAULT, lc_time_names = 'de_DE'", "ALTER TABLE named ADD CHECK (id > 0)")
    cdc.drain()

    assert [cdc.fold(table)[1,]["day"] for table in ("dated", "old")] == ["0000-00-00"] * 2
    assert cdc.fold("named")[1,]["name"] == "Donnerstag"
    cdc.assert_equal("dated", "old", "named")


def test_statement_that_cannot_change_a_value_needs_no_snapshot(cdc, db):
    db.execute_all(
        DAYS.format("zoned", "STORED"),
        DAYS.format("computed", "VIRTUAL"),
        "CREATE TABLE doubled (id INT PRIMARY KEY, day DATE, twice INT AS (2 * id) STORED)",
    )
    cdc.drain()
    before = {table: each["number"] for table, each in cdc.generations().items()}

    db.execute_all(
        "ALTER TABLE zoned ADD INDEX (ts), ALGORITHM = INPLACE",
        "ALTER TABLE computed ADD CHECK (id > 0)",
        "SET sql_mode = ''",
        "ALTER TABLE doubled ADD INDEX (twice), ADD copy INT",
        "OPTIMIZE TABLE doubled",
    )
    cdc.drain()

    assert {table: each["number"] for table, each in cdc.generations().items()} == before
