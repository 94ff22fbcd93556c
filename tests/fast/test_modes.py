"""Debezium's modes, and the defaults in its schemas. tests/debezium compares both with the real one."""

import pytest

from relay.cdc.ddl.stated_columns import StatedColumn, stated_columns
from relay.cdc.ddl.tokens import tokenize
from relay.core.errors import Stop
from relay.formats.connect_defaults import default_value
from relay.formats.envelope import RecordOptions
from relay.formats.modes import ValueModes, mode_converter
from relay.model.schema import Column, TableSchema
from tests.fast.recording import RANDOM_TABLES, rows_events
from tests.fast.test_plain_path import cells_of, schema_of
from tests.records import paths

TIME, DATETIME = Column("c", "time", scale=6), Column("c", "datetime", scale=6)
PRICE, BLOB = Column("c", "decimal", length=6, scale=2), Column("c", "blob")
TEXT = Column("c", "varchar", length=9, collation="utf8mb4_bin")


@pytest.mark.parametrize(
    ("column", "modes", "stored", "written"),
    [
        (PRICE, {"decimal": "double"}, "12.50", 12.5),
        (PRICE, {"decimal": "string"}, "12.50", "12.50"),
        (BLOB, {"binary": "hex"}, "+/8=", "fbff"),
        (BLOB, {"binary": "base64-url-safe"}, "+/8=", "-_8="),
        (Column("c", "bigint", unsigned=True), {"unsigned_bigint": "precise"}, 2**64 - 1, "AP//////////"),
        (Column("C", "tinyint"), {"boolean_columns": {"c"}}, -1, True),
        (TIME, {"time": "connect"}, "24:00:00.000000", 86_400_000),
        (TIME, {"time": "nanoseconds"}, "-00:00:01.000001", -1_000_001_000),
        (TIME, {"time": "isostring"}, "10:00:00.500000", "10:00:00.5Z"),
        (DATETIME, {"time": "connect"}, "1969-12-31T23:59:59.999999", -1),
        (DATETIME, {"time": "connect"}, "0000-00-00T00:00:00.000000", None),
        (DATETIME, {"time": "isostring"}, "2023-02-30T00:00:00.000000", None),
        (Column("c", "datetime"), {"time": "microseconds"}, "1970-01-01T00:00:01", 1_000_000),
        (Column("c", "date", nullable=False), {"time": "isostring"}, "0000-00-00", "1970-01-01Z"),
    ],
)
def test_mode_writes_its_own_value(column, modes, stored, written):
    assert repr(mode_converter(column, ValueModes(**modes))(stored)) == repr(written)


@pytest.mark.parametrize(
    ("column", "mode", "stored"),
    [
        (TIME, "connect", "24:00:00.000001"),
        (TIME, "connect", "-00:00:00.000001"),
        (TIME, "isostring", "24:00:00.000000"),
        (DATETIME, "nanoseconds", "9999-12-31T00:00:00.000000"),
    ],
)
def test_value_that_a_mode_cannot_hold_is_a_stop(column, mode, stored):
    with pytest.raises(Stop, match=f"Column c holds .* --time-mode {mode} can't write"):
        mode_converter(column, ValueModes(time=mode))(stored)


@pytest.mark.parametrize("table", ["types", *RANDOM_TABLES])
@pytest.mark.parametrize(("decimal", "binary"), [("double", "hex"), ("string", "base64-url-safe")])
def test_fused_code_gives_the_records_of_the_plain_path_in_any_mode(table, decimal, binary):
    schema = schema_of(table)
    every_column = frozenset(column.name for column in schema.columns)
    modes = ValueModes(decimal, "microseconds", binary, "precise", "tinyint1", every_column)

    paths.assert_stream_paths_agree(rows_events(table), RecordOptions("debezium", modes=modes))
    paths.assert_snapshot_paths_agree(schema, cells_of(table), RecordOptions("debezium", modes=modes))


@pytest.mark.parametrize(
    ("column", "sql", "default"),
    [
        (TEXT, r"'it''s \\ \n'", "it's \\ \n"),
        (TEXT, "''", ""),
        (Column("c", "varbinary", length=4), "0xCAFE", "yv4="),
        (Column("c", "bit", length=12), "b'100000101'", "BQE="),
        (PRICE, "'12.5'", "BOI="),
        (Column("c", "int"), "'0'", 0),
        (DATETIME, "CURRENT_TIMESTAMP(6)", 0),
        (Column("c", "int"), "(1 + 2)", None),
        # These were read after the column had got another type.
        (Column("c", "tinyint"), "'300'", None),
        (Column("c", "int"), "'none'", None),
        (Column("c", "int"), "CURRENT_TIMESTAMP", None),
        (Column("c", "date"), "'2024-05-01 10:00:00'", None),
        (Column("c", "point"), "'x'", None),
        (Column("c", "json"), "'1'", None),
        (PRICE, "'none'", None),
        (TIME, "'7'", None),
    ],
)
def test_default_is_written_as_a_value_is(column, sql, default):
    assert repr(default_value(column, sql, ValueModes())) == repr(default)


@pytest.mark.parametrize(
    ("sql", "stated"),
    [
        (
            "CREATE TABLE IF NOT EXISTS a.t (`key` BOOL DEFAULT TRUE, KEY (b), b TINYINT(1) PRIMARY KEY)",
            [("key", "boolean", "'1'", True), ("b", "tinyint(1)")],
        ),
        ("CREATE TABLE t (LIKE u)", []),
        ("ALTER TABLE t ADD INDEX (c), ALTER INDEX i INVISIBLE, DROP c, RENAME COLUMN a TO b", []),
        (
            "ALTER TABLE t ADD COLUMN (a INT, b CHAR(4) DEFAULT 'it''s'), CHANGE d e TINYINT(12) DEFAULT 1.4",
            [("a", "", None, True), ("b", "", "'it''s'", True), ("e", "")],
        ),
        (
            "ALTER TABLE t ALTER COLUMN C SET DEFAULT 1.5, ALTER d DROP DEFAULT, ALTER e SET DEFAULT 1",
            [("C", None, "'1.50'", True), ("d", None, None, True), ("e", None)],
        ),
        ("ALTER TABLE t MODIFY a DATETIME DEFAULT NOW(), MODIFY b TIMESTAMP", [("a", ""), ("b", "")]),
    ],
)
def test_statement_shows_the_defaults_that_leave_no_doubt(sql, stated):
    found = stated_columns(tokenize(sql), TableSchema("a", "t", (PRICE,)))

    assert found == [StatedColumn(*each) for each in stated]
