"""Tables with every column type, and with every kind of default."""

from tests.records.samples import sample_rows
from tests.records.test_debezium import COMPARABLE

# Kafka Connect's own type for times holds only a time of day.
TIMES_OF_DAY = {
    "TIME": [("'00:00:00'", None), ("'23:59:59'", None)],
    "TIME(1)": [("'01:02:03.5'", None)],
    "TIME(4)": [("'12:00:00.0019'", None)],
    "TIME(6)": [("'00:00:00.000001'", None), ("'23:59:59.999999'", None)],
    "DATETIME(5)": [("'1969-12-31 23:59:59.99999'", None)],
}
DEFAULTS = [
    "TINYINT DEFAULT -5",
    "TINYINT(1) DEFAULT 1",
    "SMALLINT UNSIGNED DEFAULT 65535",
    "INT DEFAULT 0",
    "INT(6) ZEROFILL DEFAULT 12",
    "BIGINT DEFAULT -9223372036854775808",
    "BIGINT UNSIGNED DEFAULT 7",
    "FLOAT DEFAULT 0.1",
    "DOUBLE DEFAULT 1e20",
    "DOUBLE DEFAULT 0",
    "DECIMAL(10,2) DEFAULT 12.5",
    "DECIMAL(10,0) DEFAULT -1",
    "BIT(1) DEFAULT 1",
    "BIT(1) DEFAULT 0",
    "BIT(12) DEFAULT b'100000101'",
    "BIT(12) DEFAULT b'1'",
    "YEAR DEFAULT 2024",
    "DATE DEFAULT '2024-05-01'",
    "DATE DEFAULT '0000-00-00'",
    "DATETIME DEFAULT '2024-05-01 10:00:00'",
    "DATETIME DEFAULT '0000-00-00 00:00:00'",
    "DATETIME(6) DEFAULT '2024-05-01 10:00:00.123456'",
    "DATETIME DEFAULT CURRENT_TIMESTAMP",
    "DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)",
    "TIMESTAMP DEFAULT '2024-05-01 10:00:00'",
    "TIMESTAMP(3) DEFAULT '2024-05-01 10:00:00.120'",
    "TIMESTAMP DEFAULT '0000-00-00 00:00:00'",
    "TIMESTAMP DEFAULT CURRENT_TIMESTAMP",
    "TIMESTAMP(3) DEFAULT CURRENT_TIMESTAMP(3)",
    "TIME DEFAULT '01:02:03'",
    "TIME(4) DEFAULT '01:02:03.4567'",
    "CHAR(5) DEFAULT ''",
    "VARCHAR(20) DEFAULT 'é \"100%\"'",
    "VARCHAR(20) DEFAULT 'it''s'",
    "VARCHAR(20) DEFAULT ' a\\\\b\\n '",
    "VARCHAR(20) DEFAULT 'NULL'",
    "VARCHAR(20) CHARSET latin1 DEFAULT 'é'",
    "BINARY(3) DEFAULT 'abc'",
    "VARBINARY(9) DEFAULT 'ab'",
    "VARBINARY(9) DEFAULT x'cafe'",
    "ENUM('a','b,c','it''s') DEFAULT 'a'",
    "SET('a','b') DEFAULT 'a,b'",
    "INT DEFAULT (1 + 2)",
    "VARCHAR(40) DEFAULT (UPPER('x'))",
    "TEXT DEFAULT ('x')",
    "JSON DEFAULT (JSON_ARRAY())",
    "DATE DEFAULT (DATE '2024-05-01')",
]
# They get a value of their own, since the two servers' clocks differ.
_CLOCKS = [f"c{index}" for index, kind in enumerate(DEFAULTS) if "CURRENT_" in kind]
NULLABILITY = {"nullable": "NULL", "required": "NOT NULL"}


def _create(table, kinds):
    columns = ", ".join(
        f"c{index} {kind} {NULLABILITY[table.split('_')[0]]}" for index, kind in enumerate(kinds)
    )
    return f"CREATE TABLE {table} (id INT PRIMARY KEY, {columns})"


def _insert(table, samples, first_id):
    rows = sample_rows(samples, table == "nullable", first_id)
    return f"INSERT INTO {table} VALUES " + ", ".join(f"({sql})" for sql, _ in rows)


def _insert_defaults(table, number):
    times = ", '2024-05-01 10:00:00'" * len(_CLOCKS)
    return f"INSERT INTO {table} (id, {', '.join(_CLOCKS)}) VALUES ({number}{times})"


def every_type(other_samples=None):
    """A case's `tables` and `changes`."""
    samples = COMPARABLE | (other_samples or {})
    tables, changes = [], []
    for table in NULLABILITY:
        tables += [_create(table, samples), _insert(table, samples, 0)]
        tables += [_create(f"{table}_defaults", DEFAULTS), _insert_defaults(f"{table}_defaults", 1)]
        changes += [
            _insert(table, samples, 100),
            f"UPDATE {table} SET c0 = 5 WHERE id < 3",
            f"UPDATE {table} SET id = 1000 WHERE id = 1",
            f"DELETE FROM {table} WHERE id < 3",
            _insert_defaults(f"{table}_defaults", 2),
        ]
    tables += [
        "CREATE TABLE keyed (a DECIMAL(6,2) DEFAULT 1, b VARBINARY(4), c DATETIME(6), d TIME, e DATE, "
        "f BIGINT UNSIGNED, g VARCHAR(9) DEFAULT 'x', PRIMARY KEY (g, a, b, c, d, e, f))",
        "INSERT INTO keyed VALUES (1.5, x'fbff', '2024-05-01 10:00:00.123456', '01:00', "
        "'2024-05-01', 1, 'a')",
        "CREATE TABLE keyless (a INT, b DECIMAL(6,2), c SERIAL, d BOOLEAN, e INT AS (a + 1) STORED)",
        "ALTER TABLE keyless MODIFY c BIGINT, DROP INDEX c",
        "INSERT INTO keyless (a, b, c, d) VALUES (1, 2, 3, TRUE)",
        "CREATE TABLE numbered (id SERIAL, n INT NOT NULL COMMENT 'a note')",
        "INSERT INTO numbered (n) VALUES (1)",
    ]
    changes += ["UPDATE keyless SET a = 2", "UPDATE keyed SET f = 2", "INSERT INTO numbered (n) VALUES (2)"]
    return tables, changes
