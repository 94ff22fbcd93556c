"""Which shapes and routes a sink mirrors, and which it refuses."""

import pytest

from tests.sink.pipelines import user_tables

SHARDS = r"(.*)\.orders_\d=>$1.orders"


@pytest.fixture(autouse=True)
def shard(db):
    db.execute_all(
        "CREATE TABLE orders_1 (id INT PRIMARY KEY, code VARCHAR(9))",
        "INSERT INTO orders_1 VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    )


def test_renamed_topic_without_tombstones_is_mirrored(mirror, db):
    options = "--route", SHARDS, "--no-tombstones", "--transaction-metadata", "--transaction-topic", db.name
    mirror.capture(*options)
    mirror.drain()
    db.execute_all("DELETE FROM orders_1 WHERE id = 1", "UPDATE orders_1 SET id = 4 WHERE id = 2")

    mirror.capture(*options)
    mirror.drain()

    mirror.assert_equal()
    values = [record.value for record in mirror.topics.read(mirror.topic("orders"))]
    assert len(values) == 6
    assert all(values)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--flatten"], "has flat records"),
        pytest.param(
            ["--key-columns", "orders_1:code"], "has other keys than its table", marks=pytest.mark.slow
        ),
        pytest.param(
            ["--format", "debezium-schemas"], "is in the format debezium-schemas", marks=pytest.mark.slow
        ),
        (["--merge", SHARDS], "is a merged topic"),
    ],
)
def test_topic_that_cannot_be_mirrored_is_refused_with_the_reason(mirror, options, reason):
    mirror.capture(*options)

    assert reason in mirror.refusal()
    assert user_tables(mirror.target) == []


@pytest.mark.slow
def test_mirror_stops_once_a_second_table_is_routed_to_its_topic(mirror, db):
    mirror.capture("--route", SHARDS)
    mirror.drain()
    db.execute_all("CREATE TABLE orders_2 LIKE orders_1", "INSERT INTO orders_2 VALUES (1, 'other')")
    mirror.capture("--route", SHARDS)

    message = mirror.refusal()

    assert f"is a merged topic, with the records of {db.name}.orders_1, {db.name}.orders_2" in message
    assert mirror.target.column("SELECT code FROM orders_1 ORDER BY id") == ["a", "b", "c"]
