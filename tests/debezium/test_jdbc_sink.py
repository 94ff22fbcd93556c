"""Debezium's JDBC sink applies the relay's topics."""

import pytest

from tests.cdc.capture import Capture
from tests.support.waiting import wait_until

COLUMNS = (
    "id INT PRIMARY KEY, small TINYINT, big BIGINT UNSIGNED, total DECIMAL(8,2), ratio DOUBLE, day DATE, "
    "at DATETIME(6), stamp TIMESTAMP NULL, clock TIME(3), name VARCHAR(20) DEFAULT 'none', note TEXT, "
    "raw VARBINARY(9), state ENUM('new','paid'), doc JSON, year YEAR"
)
VALUES = (
    "-128, 9223372036854775807, -12.5, 0.1, '2024-05-01', '2024-05-01 10:00:00.123456', "
    "'2024-05-01 10:00:00', '01:02:03.5', 'é😀', 'a\\nb', x'00ff', 'paid', '{\"a\": [1]}', 2024"
)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("modes", [[], ["--time-mode", "microseconds", "--unsigned-bigint-mode", "precise"]])
def test_jdbc_sink_mirrors_snapshot_changes_and_ddl(peer, make_db, relay, kafka, topics, name, modes):
    source, target = make_db(), make_db("mirror")
    cdc = Capture(relay, source, kafka, topics, name)
    source.execute_all(f"CREATE TABLE t ({COLUMNS})", f"INSERT INTO t VALUES (1, {VALUES}), (2, {VALUES})")
    target.execute(f"CREATE TABLE t ({COLUMNS})")

    def is_equal():
        peer.worker.task_states(name)  # Raises if the sink has failed.
        return target.query("SELECT * FROM t ORDER BY id") == source.query("SELECT * FROM t ORDER BY id")

    def mirror(*statements):
        source.execute_all(*statements)
        cdc.drain("--format", "debezium-schemas", *modes)
        wait_until(is_equal, "the sink's table to equal the source", timeout=120, interval=0.5)

    cdc.drain("--format", "debezium-schemas", *modes)
    settings = peer.worker.jdbc_sink(target.server, target.name, cdc.topic("t"))
    # Otherwise the sink takes the source's table of the same name for its own, and adds no column.
    settings["connection.url"] += "&nullDatabaseMeansCurrent=true"
    peer.worker.add(name, settings | {"consumer.override.isolation.level": "read_committed"})
    try:
        mirror(
            f"INSERT INTO t VALUES (3, {VALUES})",
            "INSERT INTO t (id) VALUES (4)",
            "DELETE FROM t WHERE id = 2",
        )
        mirror(
            "ALTER TABLE t ADD rating INT NOT NULL DEFAULT 7", "UPDATE t SET id = 5, rating = 8 WHERE id = 3"
        )
    finally:
        peer.worker.remove(name)
    assert target.query("SELECT id, rating FROM t ORDER BY id") == [(1, 7), (4, 7), (5, 8)]
