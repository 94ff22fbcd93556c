"""`--format debezium` beside Debezium itself, both reading one server."""

import json
from contextlib import closing

import pytest

from tests.records.samples import SAMPLES, fill, insert
from tests.records.support import Bench

# Where Debezium fails, or publishes something other than what MySQL stored.
WRONG_IN_DEBEZIUM = {
    "BIGINT UNSIGNED": [2**64 - 1],
    "FLOAT": [16777216.0, 1.4013e-45, 3.4028235e38],
    "YEAR": [0],
    "DATE": ["2024-00-00", "2023-02-30", "0050-01-01"],
}
# It also widens FLOAT(M,D), which the binlog does not tell from FLOAT.
SPELLED_OTHERWISE = ("FLOAT(7,2)", "VARCHAR(9) CHARSET latin1", "VARCHAR(9) CHARSET cp1250", "ENUM('a'")
DOCUMENTS = [
    "JSON_ARRAY(1e14, 1e7, 1234567e0, 1e-3, 1e-4, 1e-9, 1.5e300, -0e0, 0.1e0, 18446744073709551615)",
    "JSON_ARRAY(1.0, 0.00, -0.5, 12345678901234567890.10, 0.000000001)",
    "JSON_ARRAY(TIMESTAMP'2024-05-01 10:00:00.12', TIMESTAMP'2024-05-01 10:00:00', DATE'2024-05-01')",
    "JSON_ARRAY(TIME'11:02:03.5', x'cafe', REPEAT(x'ab', 100), b'101')",
    "JSON_OBJECT('é😀\"/', _utf8mb4 x'7f1f0c08095c7530306161')",
]
COMPARABLE = {
    kind: [sample for sample in samples if sample[1] not in WRONG_IN_DEBEZIUM.get(kind, [])]
    for kind, samples in SAMPLES.items()
    if not kind.startswith(SPELLED_OTHERWISE)
} | {
    "JSON": SAMPLES["JSON"] + [(sql, None) for sql in DOCUMENTS],
    "VARCHAR(9) CHARSET latin1": [("'é€'", None)],
    "ENUM('a','b c')": [("'b c'", None), ("'0'", None)],
}


def comparable(record):
    key, value = json.loads(record.key), record.value and json.loads(record.value)
    if value:
        source = value["source"]
        # The order of the fields counts, and so does 1 against 1.0.
        value |= dict.fromkeys(["ts_ms", "ts_us", "ts_ns"])
        source |= dict.fromkeys(["version", "name"])
        if value["op"] == "r":
            source |= dict.fromkeys(["ts_ms", "ts_us", "ts_ns", "snapshot", "pos"])
    return json.dumps([key, value], indent=0).splitlines()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_keys_and_values_equal_debeziums(own_mysql, make_db, debezium, kafka, topics, relay, name):
    db = make_db(server=own_mysql())
    tables = {"nullable": True, "required": False}
    ours, theirs = f"{name}-ours", f"{name}-theirs"
    capture = ["cdc", "--db", db.url, "--brokers", kafka.bootstrap, "--topic-prefix", ours, "--drain"]
    with closing(Bench(db)) as bench:
        for table, nullable in tables.items():
            fill(bench.session, table, COMPARABLE, nullable)
        debezium.add(name, debezium.mysql_source(db.server, db.name, theirs))
        debezium.wait_until_streaming(name)
        relay.ok(*capture, "--format", "debezium")
        for table, nullable in tables.items():
            insert(bench.session, table, COMPARABLE, nullable, first_id=100)
            bench.session.execute(f"UPDATE {table} SET c0 = 5")
            bench.session.execute(f"UPDATE {table} SET id = 1000 WHERE id = 1")
            bench.session.execute(f"DELETE FROM {table} WHERE id < 4")
        relay.ok(*capture, "--format", "debezium")

    for table in tables:
        found = sorted(topics.read(f"{ours}.{db.name}.{table}"), key=lambda record: record.key)
        expected = topics.wait_for(f"{theirs}.{db.name}.{table}", len(found))
        assert len(found) == len(expected) > 30
        for record, model in zip(found, sorted(expected, key=lambda record: record.key), strict=True):
            assert comparable(record) == comparable(model)
