"""Writes tests/fast/recorded/ again. Run `pytest tests/fast/record_binlog.py` after the samples change."""

import json
import random
import shutil
from contextlib import closing

from tests.fast.recording import BINLOG, DATABASE, RANDOM_TABLES, SELECTED
from tests.records import random_values
from tests.records.samples import SAMPLES, fill
from tests.records.support import Bench
from tests.support.database import Database

SHORT_SAMPLES = {
    kind: [sample for sample in samples if len(sample[0]) < 600] for kind, samples in SAMPLES.items()
}
ORDERS = [
    "CREATE TABLE orders (id INT PRIMARY KEY, email VARCHAR(50), total DECIMAL(8,2))",
    "CREATE TABLE notes (body VARCHAR(50))",
    "INSERT INTO orders VALUES (1, 'a@example.com', 1.50), (2, 'b@example.com', NULL), (3, NULL, 3)",
    "UPDATE orders SET total = 9 WHERE id < 3",
    "UPDATE orders SET id = 4 WHERE id = 3",
    "DELETE FROM orders WHERE id = 2",
    "BEGIN",
    "INSERT INTO notes VALUES ('kept')",
    "SAVEPOINT s",
    "INSERT INTO notes VALUES ('rolled back')",
    "ROLLBACK TO s",
    "INSERT INTO orders VALUES (5, NULL, NULL)",
    "COMMIT",
    "XA START 'x'",
    "UPDATE notes SET body = 'prepared'",
    "XA END 'x'",
    "XA PREPARE 'x'",
    "XA COMMIT 'x'",
    "DELETE FROM notes",
    "ALTER TABLE notes ADD COLUMN n INT",
    "TRUNCATE TABLE notes",
]
DOCUMENTS = [
    "CREATE TABLE documents (id INT PRIMARY KEY, doc JSON)",
    "INSERT INTO documents VALUES (1, JSON_OBJECT('a', 1, 'pad', REPEAT('x', 200)))",
    "SET binlog_row_value_options = PARTIAL_JSON",
    "UPDATE documents SET doc = JSON_SET(doc, '$.a', 2)",
    "UPDATE documents SET doc = JSON_REMOVE(doc, '$.pad')",
    "SET binlog_row_value_options = ''",
    "INSERT INTO documents VALUES (2, JSON_ARRAY(DATE'2024-05-01', TIME'10:00:00.5', 1.50, 1e20, x'cafe'))",
]


def test_record(own_mysql):
    server = own_mysql()
    with closing(Database(server, DATABASE)) as db, closing(Bench(db)) as bench:
        db.execute("FLUSH BINARY LOGS")
        file = db.query("SHOW BINARY LOGS")[-1][0]
        for statement in ORDERS + DOCUMENTS:
            bench.session.execute(statement)
        fill(bench.session, "types", SHORT_SAMPLES)
        bench.session.execute("UPDATE types SET c0 = 7 WHERE id = 0")
        bench.session.execute("DELETE FROM types WHERE id = 0")
        for seed, table in enumerate(RANDOM_TABLES):
            random_values.random_table(bench.session, table, random.Random(seed), rows=6, other_columns=12)
        db.execute("FLUSH BINARY LOGS")
        shutil.copyfile(server.data / file, BINLOG)
        selected = {
            table: [None if cell is None else cell.hex() for cell in bench.cells(table)]
            for table in ("orders", "documents", "types", *RANDOM_TABLES)
        }
        SELECTED.write_text(json.dumps(selected) + "\n")
