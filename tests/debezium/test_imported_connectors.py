import pytest

from scripts.servers.debezium import Debezium
from tests.debezium.harness import NAME, Case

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

    assert len(comparison.assert_equal(case(lists | Debezium.with_schemas()))) == 4


def test_excluded_tables_and_a_list_of_columns_equal_debeziums(comparison):
    lists = {
        "table.exclude.list": r".*\.(?:old_.*|outbox)",
        "column.include.list": rf".*\.id,{NAME}.users.name,{NAME}\.orders_\d+\.pin",
    }

    assert len(comparison.assert_equal(case(lists))) == 4


def test_connector_that_names_no_plain_database_equals_debezium(comparison):
    lists = {"database.include.list": f"(?!x)({NAME}|none)$", "table.include.list": ".*users"}

    assert len(comparison.assert_equal(case(lists))) == 2


def test_outbox_router_equals_debeziums(comparison):
    def without_our_header(topic, record):
        record.headers.pop("relay.aggregate-type", None)
        return record

    columns = "id CHAR(36) PRIMARY KEY, aggregate_type TEXT, aggregate_id TEXT, type TEXT, payload TEXT"
    rows = ["'a', 'order', '7', 'Paid', '{\"total\": 1}'", "'b', 'user', '8', 'Left', '[null]'"]
    connector = {
        "table.include.list": f"{NAME}.events",
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.outbox.route.by.field": "aggregate_type",
        "transforms.outbox.table.field.event.key": "aggregate_id",
        "transforms.outbox.table.fields.additional.placement": "type:header",
        "transforms.outbox.route.topic.replacement": NAME + ".${routedByValue}.events",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    }
    inserts = [f"INSERT INTO events VALUES ({row})" for row in rows]

    found = comparison.assert_equal(
        Case([f"CREATE TABLE events ({columns})"], inserts, connector, adjust=without_our_header)
    )

    assert list(found) == [f"{NAME}.order.events", f"{NAME}.user.events"]
