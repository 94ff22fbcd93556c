"""Holds the judgement of single statements against what MySQL makes of them."""

import pytest

from relay.cdc.ddl.judgement import STRICT
from relay.cdc.ddl.parser import effects_of
from relay.cdc.ddl.tokens import tokenize
from relay.cdc.ddl.verdicts import read_known_table, verdict
from relay.mysql.catalog import read_schema
from relay.mysql.database import Database

KEY = "id INT PRIMARY KEY"
LISTED = f"({KEY}) PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2, 3))"

KEEPS = [
    (f"({KEY}, c INT UNSIGNED NOT NULL)", "MODIFY COLUMN c int8 NULL DEFAULT -1 COMMENT 'x' FIRST"),
    (f"({KEY}, c BOOL)", "CHANGE c D INTEGER(11) SIGNED INVISIBLE"),
    (f"({KEY}, c NUMERIC)", "MODIFY c DEC(12, 2) CHECK (c > 0)"),
    (
        f"({KEY}, c CHAR(3) CHARSET utf8)",
        "MODIFY c CHARACTER VARYING(9) CHARSET utf8 BINARY DEFAULT _utf8'a' 'b'",
    ),
    (f"({KEY}, c TINYTEXT) CHARSET latin1", "MODIFY c LONGTEXT COLLATE latin1_bin DEFAULT ('a')"),
    (f"({KEY}, c ENUM('é'))", "MODIFY c ENUM('é', 'it''s ')"),
    (f"({KEY}, c TIMESTAMP(3) NOT NULL)", "MODIFY c TIMESTAMP(3) NULL DEFAULT NOW(3) ON UPDATE NOW(3)"),
    (
        f"({KEY}, c BIT, d DOUBLE, e JSON)",
        "MODIFY c BIT(9) DEFAULT b'1', MODIFY d DOUBLE PRECISION, MODIFY e JSON",
    ),
    (f"({KEY}, c INT)", "ALTER c SET INVISIBLE"),
    (f"({KEY}, c INT)", "DROP c, ADD c VARCHAR(3) NOT NULL DEFAULT 'new' UNIQUE"),
    (f"({KEY}, c VARCHAR(9), d INT, e INT AS (d) STORED)", "MODIFY c VARCHAR(19)"),
    ("(id INT AUTO_INCREMENT PRIMARY KEY)", "MODIFY id BIGINT NOT NULL AUTO_INCREMENT"),
    ("(id VARCHAR(9) PRIMARY KEY)", "MODIFY id VARCHAR(99)"),
    ("(c INT)", "MODIFY c INT COMMENT 'No key'"),
    (LISTED, "ADD PARTITION (PARTITION c VALUES IN (4))"),
    (LISTED, "REBUILD PARTITION a, b"),
    (LISTED, "REMOVE PARTITIONING"),
]
NEEDS_SNAPSHOT = [
    (f"({KEY}, c INT)", "MODIFY c BIGINT UNSIGNED"),
    (f"({KEY}, c INT UNSIGNED)", "MODIFY c INT"),
    (f"({KEY}, c INT)", "MODIFY c INT NOT NULL"),
    (f"({KEY}, c INT)", "MODIFY c VARCHAR(20)"),
    (f"({KEY}, c DECIMAL(8,2))", "MODIFY c DECIMAL(9,1)"),
    (f"({KEY}, c DECIMAL(8,2))", "MODIFY c DECIMAL(8,3)"),
    (f"({KEY}, c FLOAT)", "MODIFY c DOUBLE"),
    (f"({KEY}, c FLOAT)", "MODIFY c FLOAT(7,2)"),
    (f"({KEY}, c VARCHAR(9))", "MODIFY c CHAR(99)"),
    (f"({KEY}, c VARCHAR(99))", "MODIFY c TINYTEXT"),
    (f"({KEY}, c VARCHAR(9) CHARSET utf8mb4) CHARSET latin1", "MODIFY c VARCHAR(99)"),
    (f"({KEY}, c BINARY(2))", "MODIFY c BINARY(4)"),
    (f"({KEY}, c SET('a', 'b'))", "MODIFY c SET('b', 'a', 'c')"),
    (f"({KEY}, c ENUM('a'))", "MODIFY c ENUM('a', '')"),
    (f"({KEY}, c TIMESTAMP NULL)", "MODIFY c TIMESTAMP(3) NULL"),
    (f"({KEY}, c DATE)", "MODIFY c DATETIME"),
    (f"({KEY}, c DECIMAL(4,1), d CHAR(9) AS (c))", "MODIFY c DECIMAL(6,2)"),
    (f"({KEY}, c INT AS (id) STORED)", "MODIFY c INT"),
    (f"({KEY}, c INT)", "DEFAULT CHARSET latin1"),
    (f"({KEY})", "MODIFY id INT AUTO_INCREMENT"),
    (f"({KEY})", "RENAME COLUMN id TO ID"),
    ("(id DECIMAL(4,1) PRIMARY KEY)", "MODIFY id DECIMAL(6,2)"),
    ("(id VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)", "MODIFY id VARCHAR(99)"),
    ("(a INT, b INT, PRIMARY KEY (a, b))", "DROP b"),
    ("(c INT)", "MODIFY c BIGINT"),
    (LISTED, "REORGANIZE PARTITION a, b INTO (PARTITION c VALUES IN (1, 2))"),
    (LISTED, "DROP PARTITION a"),
]


@pytest.fixture
def session(db):
    with Database.from_url(db.url).connect() as session:
        yield session


def run(db, session, table, clauses, sql_mode=STRICT, record_format="json"):
    """Whether the statement is judged to keep every value. If so, it must have foreseen the columns."""
    db.execute_all("DROP TABLE IF EXISTS t", f"CREATE TABLE t {table}")
    before = read_known_table(session, (db.name, "t"))
    db.execute(statement := f"ALTER TABLE t {clauses}")
    tokens = tokenize(statement)
    after = verdict(session, before, *effects_of(tokens, db.name), tokens, sql_mode, record_format)
    if isinstance(after, str):
        return False
    history = [before.schema]
    assert after.successor(read_schema(session, db.name, "t"), history), statement
    return True


def test_statement_that_keeps_values_is_foreseen_exactly(db, session):
    assert [case for case in KEEPS if not run(db, session, *case)] == []


def test_statement_that_may_change_a_value_or_a_key_needs_a_snapshot(db, session):
    assert [case for case in NEEDS_SNAPSHOT if run(db, session, *case)] == []


def test_lenient_session_gets_a_snapshot_only_where_it_copies_dates(db, session):
    table = f"({KEY}, c VARCHAR(9), day DATE)"

    assert run(db, session, table, "MODIFY c VARCHAR(20)", sql_mode=0)
    assert not run(db, session, table, "MODIFY c TEXT", sql_mode=0)


def test_key_that_names_its_type_cannot_grow(db, session):
    assert not run(db, session, f"({KEY})", "MODIFY id BIGINT", record_format="debezium")
