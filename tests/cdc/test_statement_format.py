"""A write that is logged as text stops the relay wherever it may have reached a captured table."""

import pytest

from relay.core.errors import Stop
from tests.stream.support import TABLE, Recorder, insert
from tests.support.advice import paste

CHECKSUM = (
    "REPLACE INTO `{other}`.`checksums` (db, tbl, chunk, chunk_index, lower_boundary, upper_boundary, "
    "this_cnt, this_crc) SELECT 'd', 't', '1', NULL, NULL, NULL, COUNT(*) AS cnt, '0' FROM `{ours}`.`{table}`"
)


@pytest.fixture
def other(eastern, make_db):
    ours, other = eastern.db, make_db("other", server=eastern.db.server)
    ours.execute_all(TABLE, "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))")
    write = f"INSERT INTO {ours.name}.t (id) VALUES (7)"
    other.execute_all(
        "CREATE TABLE plain (id INT)",
        "CREATE TABLE log (id INT)",
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id))",
        "CREATE TABLE checksums (db TEXT, tbl TEXT, chunk INT, chunk_index TEXT, lower_boundary TEXT, "
        "upper_boundary TEXT, this_cnt INT, this_crc TEXT)",
        f"CREATE TRIGGER from_log AFTER INSERT ON log FOR EACH ROW {write}",
        f"CREATE TRIGGER from_parent AFTER INSERT ON parent FOR EACH ROW {write}",
        f"CREATE FUNCTION writes() RETURNS INT DETERMINISTIC BEGIN {write}; RETURN 1; END",
        f"CREATE VIEW window_on_t AS SELECT id FROM {ours.name}.t",
    )
    return other


def test_statement_stops_the_stream_unless_it_cannot_have_written_a_captured_table(eastern, other):
    db = eastern.db
    cases = [
        (db, "INSERT INTO {other}.log VALUES (1)", True),
        (db, "INSERT INTO {other}.log SELECT COUNT(*) FROM {ours}.child", True),
        (db, "INSERT INTO {other}.plain VALUES ({other}.writes())", True),
        (db, "INSERT INTO {other}.window_on_t VALUES (7)", True),
        (other, "DO writes()", True),
        # MySQL lists no databases for a statement that opens a foreign key's parent.
        (other, "INSERT INTO parent VALUES (1)", True),
        (db, "INSERT INTO {other}.plain VALUES (1)", False),
        (db, CHECKSUM.replace("{table}", "t"), False),
        (db, CHECKSUM.replace("{table}", "child"), False),
    ]

    def stops(session, statement):
        db.execute("DELETE FROM t")
        recorder = Recorder(db)
        sql = statement.format(ours=db.name, other=other.name)
        session.execute_all("SET binlog_format = STATEMENT", sql, "SET binlog_format = ROW")
        try:
            recorder.catch_up()
        except Stop as stop:
            return "as a statement" in str(stop)
        return False

    assert [(session, statement, stops(session, statement)) for session, statement, _ in cases] == cases


def test_printed_skip_brings_in_what_a_trigger_wrote(eastern, other):
    eastern.db.execute(insert(1))
    eastern.drain()
    eastern.db.execute_all("SET binlog_format = MIXED", f"INSERT INTO {other.name}.log VALUES (1)")

    paste(eastern.relay, eastern.refusal(), "skip")
    eastern.drain()

    assert sorted(eastern.fold("t")) == [(1,), (7,)]
