"""What stops a relay from starting, and `relay resnapshot` as the way back."""

import pytest

from tests.support.advice import paste
from tests.support.waiting import wait_until


@pytest.fixture
def started(cdc, db):
    for table in "ab":
        db.execute_all(f"CREATE TABLE {table} (id INT PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)")
    cdc.drain()


@pytest.mark.parametrize("lost", ["position_topic", "schema_topic"])
def test_lost_topic_stops_the_relay_until_a_new_snapshot_is_asked_for(cdc, db, started, lost):
    cdc.topics.delete(getattr(cdc, lost))
    db.execute("INSERT INTO a VALUES (2)")

    message = cdc.refusal()
    assert cdc.ops("a") == [("r", {"id": 1})]
    paste(cdc.relay, message, "resnapshot")
    cdc.drain()

    cdc.assert_equal("a", "b")


def test_foreign_record_in_the_schema_topic_stops_until_the_topic_is_made_again(cdc, started):
    cdc.relay.ok(
        "produce", cdc.schema_topic, "--brokers", cdc.brokers, "--key-separator", ":", stdin="table x:junk\n"
    )

    message = cdc.refusal()
    paste(cdc.relay, message, "topics delete")
    paste(cdc.relay, message, "resnapshot")
    cdc.drain()

    cdc.assert_equal("a", "b")


def test_schema_topic_that_kafka_would_empty_is_refused(cdc, db):
    db.execute("CREATE TABLE a (id INT PRIMARY KEY)")
    cdc.topics.create(cdc.schema_topic)

    assert f"relay topics alter {cdc.schema_topic} --config cleanup.policy=compact" in cdc.refusal()


def test_one_name_serves_one_database_and_one_set_of_options(cdc, started, make_db, make_capture):
    assert "Choose another --name" in make_capture(make_db("other")).refusal()
    leader = cdc.start()
    leader.wait_for_log("leading")

    assert "other settings" in cdc.refusal("--format", "debezium")
    assert leader.running


def test_resnapshot_reaches_a_running_relay_and_only_the_named_table(cdc, db, started):
    before = cdc.generations()
    cdc.start().wait_for_log("leading")

    assert "captures no table that matches c" in cdc.resnapshot("--table", "c").stderr
    assert cdc.resnapshot("--table", f"{db.name}.a").code == 0

    cdc.wait_until_whole("a", after=before["a"]["number"])
    assert cdc.ops("a") == [("r", {"id": 1})] * 2
    assert cdc.generation("b") == before["b"]


def test_resnapshot_refuses_an_unknown_name_and_a_missing_choice(cdc):
    assert "knows no `relay cdc` named" in cdc.resnapshot("--all").stderr
    assert "--table PATTERN or --all" in cdc.resnapshot().stderr


def test_one_command_snapshots_again_after_the_binlog_was_purged(make_capture, make_db, own_mysql):
    db = make_db(server=own_mysql())
    cdc = make_capture(db)
    db.execute_all(
        "CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE gone LIKE a", "INSERT INTO a VALUES (1)"
    )
    cdc.drain()
    db.execute_all("UPDATE a SET id = 2", "DROP TABLE gone", "FLUSH BINARY LOGS")

    def purge():
        logs = db.query("SHOW BINARY LOGS")
        db.execute("PURGE BINARY LOGS TO %s", [logs[-1][0]])
        return len(logs) == 1

    wait_until(purge, "the old binlog to go")
    paste(cdc.relay, cdc.refusal(), "resnapshot")
    cdc.drain()

    cdc.assert_equal("a")
    assert cdc.generation("gone")["ended"] == "dropped"
