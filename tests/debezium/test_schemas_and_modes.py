"""JSON with schemas, and the modes, beside real Debezium."""

import json

import pytest

from tests.debezium.column_types import DEFAULTS, TIMES_OF_DAY, every_type
from tests.debezium.harness import CATCH_UP, NAME, WITH_SCHEMAS, Case

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SETTINGS = {
    "decimal": "decimal.handling.mode",
    "time": "time.precision.mode",
    "binary": "binary.handling.mode",
    "unsigned-bigint": "bigint.unsigned.handling.mode",
}
# Debezium leaves a string's escapes in its default, and misreads a hexadecimal one.
MISREAD_DEFAULTS = {
    f"c{index}"
    for index, kind in enumerate(DEFAULTS)
    if any(mark in kind.partition("DEFAULT")[2] for mark in ("''s", "\\", "x'cafe'"))
}
# Nanoseconds reach from 1678 to 2261.
NEAR_TIMES = {
    "DATETIME(1)": [("'2024-05-01 10:00:00.5'", None)],
    "DATETIME(6)": [("'2200-12-31 23:59:59.999999'", None), ("'0000-00-00'", None)],
}
SAMPLES_FOR = {
    None: {},
    "nanoseconds": TIMES_OF_DAY | NEAR_TIMES,
    **dict.fromkeys(("connect", "isostring", "microseconds"), TIMES_OF_DAY),
}


def without_misread_defaults(topic, record):
    if topic.endswith("_defaults") and "schema" in record.value:
        for image in record.value["schema"]["fields"][:2]:
            for field in image["fields"]:
                if field["field"] in MISREAD_DEFAULTS:
                    field["default"] = type(field["default"])
    return record


def with_modes(modes, has_schemas):
    return Case(
        *every_type(SAMPLES_FOR[modes.get("time")]),
        (WITH_SCHEMAS if has_schemas else {}) | {SETTINGS[name]: mode for name, mode in modes.items()},
        adjust=without_misread_defaults,
    )


@pytest.mark.parametrize(
    "modes",
    [
        {},
        {"decimal": "double", "time": "connect", "binary": "hex", "unsigned-bigint": "precise"},
        {"decimal": "string", "binary": "base64-url-safe"},
        {"time": "isostring"},
        {"time": "microseconds"},
        {"time": "nanoseconds", "binary": "base64"},
    ],
    ids=lambda modes: "-".join(modes.values()) or "defaults",
)
def test_every_type_with_schemas_equals_debeziums(comparison, modes):
    comparison.assert_equal(with_modes(modes, has_schemas=True))


def test_modes_without_schemas_equal_debeziums(comparison):
    modes = {"decimal": "string", "time": "connect", "binary": "hex", "unsigned-bigint": "precise"}
    comparison.assert_equal(with_modes(modes, has_schemas=False))


FLAGS = (
    "(id INT, a BOOLEAN, b TINYINT(1) NOT NULL DEFAULT 1, c TINYINT, d BOOL NOT NULL DEFAULT FALSE, "
    "e BOOLEAN DEFAULT TRUE, f BOOLEAN, PRIMARY KEY (id, f))"
)
FLAG_ROWS = "VALUES (1, 1, 2, 1, 0, NULL, 1), (2, NULL, 0, 0, -1, 0, 0)"
BOOLEANS = (
    [f"CREATE TABLE older {FLAGS}", f"INSERT INTO older {FLAG_ROWS}"],
    [
        f"CREATE TABLE newer {FLAGS}",
        f"INSERT INTO newer {FLAG_ROWS}",
        "ALTER TABLE older ADD g BOOLEAN NOT NULL DEFAULT TRUE",
        "DELETE FROM newer WHERE id = 1",
        "UPDATE older SET c = 3 WHERE id = 1",
    ],
)
CONVERTER = {
    "converters": "boolean",
    "boolean.type": "io.debezium.connector.binlog.converters.TinyIntOneToBooleanConverter",
}


@pytest.mark.parametrize("connector", [WITH_SCHEMAS, WITH_SCHEMAS | CONVERTER], ids=["ddl", "tinyint1"])
def test_booleans_equal_debeziums(comparison, connector):
    comparison.assert_equal(Case(*BOOLEANS, connector))


def test_connects_converter_writes_the_default_where_the_relay_writes_null(comparison):
    case = Case(*BOOLEANS)

    theirs, ours = (
        next(json.loads(each.value)["after"] for each in side[f"{NAME}.{NAME}.newer"] if b":1," in each.key)
        for side in (comparison.peer.records(case), comparison.relay_records(case))
    )

    assert repr(ours) == repr(theirs | {"e": None})
    assert theirs["e"] is True


MIGRATIONS = [
    "ADD note VARCHAR(9) NOT NULL DEFAULT 'none'",
    "ALTER n SET DEFAULT 2",
    "ALTER n SET DEFAULT 3, ADD INDEX (note)",
    "ADD price DECIMAL(6,2) DEFAULT 1.5 FIRST, ADD (seen BOOL DEFAULT TRUE, day DATE DEFAULT '2024-05-01')",
    "RENAME COLUMN note TO remark",
    "MODIFY n BIGINT DEFAULT 4",
    "MODIFY state ENUM('new','paid','sent') DEFAULT 'paid'",
    "CHANGE price cost DECIMAL(8,3)",
    "ALTER remark SET DEFAULT 'later', ALTER day SET DEFAULT NULL",
    "DROP remark, DROP seen",
    "ADD remark INT DEFAULT 9",
]


@pytest.mark.parametrize("pause", [[], [CATCH_UP]], ids=["behind the catalog", "in step"])
def test_schemas_evolve_as_debeziums_do(comparison, pause):
    table = "(id INT PRIMARY KEY, n INT DEFAULT 1, state ENUM('new','paid') DEFAULT 'new')"
    changes = [f"CREATE TABLE short_lived {table}", "INSERT INTO short_lived (id) VALUES (1)"]
    changes += ["DROP TABLE short_lived", "INSERT INTO t (id) VALUES (100)"]
    for number, migration in enumerate(MIGRATIONS, 2):
        changes += [f"ALTER TABLE t {migration}", *pause * (number % 3 == 0)]
        changes += [f"INSERT INTO t (id) VALUES ({number})"]
    tables = [f"CREATE TABLE t {table}", "INSERT INTO t (id) VALUES (1)"]

    comparison.assert_equal(Case(tables, changes, WITH_SCHEMAS))
