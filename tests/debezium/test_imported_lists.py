import pytest

from tests.debezium.harness import NAME, WITH_SCHEMAS, Case

pytestmark = pytest.mark.slow

TABLES = ("users", "Orders_1", "orders_22", "orders_333", "old_users", "outbox")


def case(connector):
    columns = "id INT PRIMARY KEY, name VARCHAR(9), pin VARCHAR(9), pin2 VARCHAR(9)"

    def inserts(key):
        return [f"INSERT INTO {table} VALUES ({key}, 'ann', '1234', '5678')" for table in reversed(TABLES)]

    return Case(
        [*(f"CREATE TABLE {table} ({columns})" for table in TABLES), *inserts(1)], inserts(2), connector
    )


def test_lists_of_tables_and_excluded_columns_equal_debeziums(comparison):
    lists = {
        "table.include.list": rf"{NAME}.USERS, .*\.orders_\d{{1\,2}},old_users,^{NAME}\.outbox$",
        "column.exclude.list": rf"{NAME}.users.PIN,.*_\p{{Digit}}\.(name|pin2)",
    }

    assert len(comparison.assert_equal(case(lists | WITH_SCHEMAS))) == 4


def test_excluded_tables_and_a_list_of_columns_equal_debeziums(comparison):
    lists = {
        "table.exclude.list": r".*\.(?:old_.*|outbox)",
        "column.include.list": rf".*\.id,{NAME}.users.name,{NAME}\.orders_\d+\.pin",
    }

    assert len(comparison.assert_equal(case(lists))) == 4
