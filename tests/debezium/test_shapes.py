"""Flat records, keys, tombstones, transaction metadata and routing, beside real Debezium."""

import pytest

from tests.debezium.harness import NAME, WITH_SCHEMAS, Case, payload

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ORDERS = "(id INT PRIMARY KEY, code VARCHAR(9) NOT NULL, region INT, total DECIMAL(6,2))"
TABLES = [
    f"CREATE TABLE orders_1 {ORDERS}",
    f"CREATE TABLE orders_2 {ORDERS}",
    "CREATE TABLE visits (page VARCHAR(9), hits INT)",
    "INSERT INTO orders_1 VALUES (1, 'a', 1, 1.5), (2, 'b', NULL, NULL)",
    "INSERT INTO orders_2 VALUES (11, 'k', 2, 7)",
    "INSERT INTO visits VALUES ('home', 1)",
]
CHANGES = [
    "INSERT INTO orders_1 VALUES (3, 'é\"', 3, 0), (4, 'd', 4, 4)",
    "BEGIN",
    "UPDATE orders_1 SET total = 9 WHERE id < 3",
    "INSERT INTO orders_2 VALUES (12, 'l', 2, 8)",
    "UPDATE orders_1 SET id = 5 WHERE id = 1",
    "UPDATE visits SET hits = 2",
    "DELETE FROM orders_1 WHERE id = 4",
    "COMMIT",
    "UPDATE orders_1 SET code = 'z' WHERE id = 2",
    "UPDATE orders_1 SET id = 6, code = 'y' WHERE id = 3",
    "DELETE FROM orders_2 WHERE id = 11",
    "INSERT INTO orders_2 VALUES (13, 'm', 2, 8)",
]
ODD_NAMES = ["order-lines", "a.b", "größe", "two words", "price$", "9lives"]

FLATTEN = "io.debezium.transforms.ExtractNewRecordState"
ROUTE = "org.apache.kafka.connect.transforms.RegexRouter"
MERGE = "io.debezium.transforms.ByLogicalTableRouter"
SHARDS = r"(.*)\.orders_(\d+)"
PLAIN, SCHEMAS = ["--format", "debezium"], ["--format", "debezium-schemas"]


def transforms(*steps):
    """Each is a class and its settings."""
    settings = {"transforms": ",".join(f"t{number}" for number in range(len(steps)))}
    for number, (kind, own) in enumerate(steps):
        settings |= {f"transforms.t{number}.{key}": value for key, value in ({"type": kind} | own).items()}
    return settings


def flat(deletes, **more):
    return FLATTEN, {"delete.tombstone.handling.mode": deletes} | {
        key.replace("_", "."): value for key, value in more.items()
    }


def each(option, *values):
    return [word for value in values for word in (option, value)]


MERGED = MERGE, {"topic.regex": SHARDS, "topic.replacement": "$1.all-orders"}
NO_TOMBSTONES = {"tombstones.on.delete": "false"}
KEYS = {"message.key.columns": f"{NAME}.orders_1:region,code;{NAME}.visits:page"}
KEY_OPTIONS = each("--key-columns", "orders_1:region,code", "visits:page")
TRANSACTIONS = {"provide.transaction.metadata": "true"}

SHAPES = {
    "flat": (transforms((FLATTEN, {})), [*PLAIN, "--flatten"]),
    "flat, delete-to-tombstone": (
        transforms(flat("delete-to-tombstone", add_headers="op")),
        [*PLAIN, "--flatten", "--flat-deletes", "delete-to-tombstone", "--add-header", "op"],
    ),
    "template, merged without a key field": (
        WITH_SCHEMAS
        | {"topic.delimiter": "-"}
        | transforms(
            (MERGE, {"topic.regex": r"(.*)_\d", "topic.replacement": "$1", "key.enforce.uniqueness": "false"})
        ),
        [
            *(*SCHEMAS, "--table-topic-template", "{prefix}-{database}-{table}"),
            *("--merge", r"(.*)_\d=>$1", "--merge-key-field", "none"),
        ],
    ),
    **{
        f"flat, {deletes}": (transforms(flat(deletes)), [*PLAIN, "--flatten", "--flat-deletes", deletes])
        for deletes in ("drop", "rewrite")
    },
    "flat, no tombstones": (
        transforms(flat("tombstone", add_headers="op")) | NO_TOMBSTONES,
        [*PLAIN, "--flatten", "--no-tombstones", "--add-header", "op"],
    ),
    "flat, added fields and headers": (
        WITH_SCHEMAS
        | transforms(
            flat(
                "rewrite-with-tombstone",
                add_fields="op,table,source.ts_ms,ts_ms,db:origin,source.row,source.query",
                add_headers="op,source.table,row,source.query,db:origin",
            )
        ),
        [
            *(*SCHEMAS, "--flatten", "--flat-deletes", "rewrite-with-tombstone"),
            *each("--add-field", "op", "table", "source.ts_ms", "ts_ms", "db:__origin"),
            *each("--add-field", "source.row", "source.query"),
            *each("--add-header", "op", "source.table", "row", "source.query", "db:__origin"),
        ],
    ),
    "key columns, no tombstones": (
        WITH_SCHEMAS | KEYS | NO_TOMBSTONES,
        [*SCHEMAS, *KEY_OPTIONS, "--no-tombstones"],
    ),
    "transactions": (WITH_SCHEMAS | TRANSACTIONS, [*SCHEMAS, "--transaction-metadata"]),
    "merged": (WITH_SCHEMAS | transforms(MERGED), [*SCHEMAS, "--merge", f"{SHARDS}=>$1.all-orders"]),
    "routed twice, into one topic": (
        WITH_SCHEMAS
        | transforms(
            (ROUTE, {"regex": r"([^.]+)\.([^.]+)\.([^.]+)", "replacement": "$1-$3"}),
            (ROUTE, {"regex": r"(.*)_\d", "replacement": "$1"}),
        ),
        [*SCHEMAS, *each("--route", r"([^.]+)\.([^.]+)\.([^.]+)=>$1-$3", r"(.*)_\d=>$1")],
    ),
    "everything": (
        WITH_SCHEMAS
        | KEYS
        | TRANSACTIONS
        | {"include.schema.changes": "false"}
        | transforms(
            (
                MERGE,
                MERGED[1]
                | {"key.field.name": "shard", "key.field.regex": SHARDS, "key.field.replacement": "$2"},
            ),
            flat("rewrite", add_fields="op,transaction.total_order,data_collection_order"),
            (ROUTE, {"regex": "(.*)", "replacement": "$1.v2"}),
        ),
        [
            *(*SCHEMAS, *KEY_OPTIONS, "--transaction-metadata", "--route", "(.*)=>$1.v2"),
            *("--merge", f"{SHARDS}=>$1.all-orders", "--merge-key-field", "shard"),
            *("--merge-key-value", f"{SHARDS}=>$2", "--flatten", "--flat-deletes", "rewrite"),
            *each("--add-field", "op", "transaction.total_order", "data_collection_order"),
        ],
    ),
}
ODD = Case(
    [f"CREATE TABLE `{name}` (id INT PRIMARY KEY)" for name in ODD_NAMES],
    [f"INSERT INTO `{name}` VALUES (1)" for name in ODD_NAMES],
    WITH_SCHEMAS,
    [*SCHEMAS, "--topic-naming", "debezium"],
)


def without_ids_and_times(topic, record):
    """The two read different servers at different times."""
    value = payload(record.value) or {}
    if ".transaction" in topic:
        payload(record.key)["id"] = value["id"] = value["ts_ms"] = None
        # Debezium lists them in the order of a hash table.
        (value["data_collections"] or []).sort(key=str)
    elif value.get("transaction"):
        value["transaction"]["id"] = None
    value |= {name: type(value[name]).__name__ for name in value if name.endswith("_ts_ms")}
    return record


@pytest.mark.parametrize("shape", SHAPES)
def test_shape_equals_debeziums(comparison, shape):
    comparison.assert_equal(Case(TABLES, CHANGES, *SHAPES[shape], without_ids_and_times))


def test_odd_names_give_debeziums_topics_and_schemas(comparison):
    comparison.assert_equal(ODD)
