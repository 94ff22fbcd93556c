"""JSON with schemas, and the modes, beside real Debezium."""

import pytest

from tests.debezium.harness import Case

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_plain_table_equals_debeziums(comparison):
    tables = ["CREATE TABLE t (id INT PRIMARY KEY, total DECIMAL(6,2))", "INSERT INTO t VALUES (1, 1.5)"]
    changes = ["INSERT INTO t VALUES (2, NULL)", "UPDATE t SET total = 3", "DELETE FROM t WHERE id = 1"]
    comparison.assert_equal(Case(tables, changes, options=["--format", "debezium"]))
