import pytest

from scripts.servers.process import free_port
from tests.support.advice import paste, paste_sql
from tests.support.outbox import INSERT, Outbox

PASSWORD = "s3cret-word"


def refusal(relay, url, brokers, *options):
    result = relay.run("outbox", "--db", url, "--brokers", brokers, *options)
    [line] = result.output.splitlines()
    assert PASSWORD not in line
    return result.code, line


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        (f"app:{PASSWORD}@127.0.0.1/shop", (), "cannot be read"),
        (f"mysql://app:{PASSWORD}@127.0.0.1:port/shop", (), "cannot be read"),
        (f"mysql://app:a@{PASSWORD}@127.0.0.1/shop", (), "%40"),
        (f"postgresql://app:{PASSWORD}@127.0.0.1/shop", (), "not MySQL"),
        (f"mysql://app:{PASSWORD}@127.0.0.1", (), "names no database"),
        ("mysql://127.0.0.1/shop", ("--retention", "7"), "a number and a unit"),
        ("mysql://127.0.0.1/shop", ("--topic-template", "a.{type}"), "{aggregate_type}"),
        ("mysql://127.0.0.1/shop", ("--name", "a b"), "letters, digits"),
        ("mysql://127.0.0.1/shop", (f"mysql://app:{PASSWORD}@127.0.0.1/shop",), "extra argument"),
    ],
)
def test_wrong_option_is_named_in_one_line(relay, url, options, cause):
    code, line = refusal(relay, url, "127.0.0.1:1", *options)

    assert code == 2
    assert cause in line


def test_wrong_login_or_database_is_named_in_one_line(relay, db, mysql, kafka):
    port = free_port()
    urls = {
        mysql.url(db.name, password=PASSWORD): (1, "Check the user and the password"),
        mysql.url(db.name + "_absent"): (1, "Create the database"),
        mysql.url(db.name, port=port, password=PASSWORD): (3, "does not answer"),
        db.url: (1, "`relay migrate --db"),
        db.user("SELECT ON *.*"): (1, "`relay migrate --db"),
    }
    for url, (expected_code, cause) in urls.items():
        code, line = refusal(relay, url, kafka.bootstrap)
        assert (code, cause in line) == (expected_code, True), line


def test_missing_grant_is_spelled_out(outbox):
    outbox.url = outbox.db.user("SELECT ON outbox")
    outbox.insert(1)

    paste_sql(outbox.db, outbox.refusal())
    outbox.drain()

    assert outbox.published_keys() == ["1"]


@pytest.mark.parametrize("has_other_layout", [False, True])
def test_missing_tables_are_made_by_what_the_relay_prints(db, kafka, topics, relay, has_other_layout):
    if has_other_layout:
        db.execute("CREATE TABLE outbox (id INT PRIMARY KEY)")
    command = ("outbox", "--db", db.url, "--brokers", kafka.bootstrap, "--drain")

    message = relay.run(*command).last_words(1)
    if has_other_layout:
        paste_sql(db, message)
    paste(relay, message, "migrate")
    db.execute(INSERT, [db.name, "key", b""])
    relay.ok(*command)

    assert [record.key for record in topics.read(f"outbox.event.{db.name}")] == [b"key"]


def test_server_that_may_be_one_of_several_writers_is_left_to_the_binlog(
    own_mysql, make_db, kafka, topics, relay
):
    outbox = Outbox(make_db(server=own_mysql()), kafka.bootstrap, topics, relay)
    outbox.url = outbox.db.url
    outbox.db.execute_all(
        "INSTALL PLUGIN group_replication SONAME 'group_replication.so'",
        "SET GLOBAL group_replication_single_primary_mode = OFF",
    )
    message = outbox.refusal("--topic-template", "shop.{aggregate_type}")

    paste(relay, message, "cdc")
    outbox.insert(1)
    paste(relay, message, "cdc")

    assert [record.key for record in topics.read(f"shop.{outbox.kind}")] == [b"1"]


def test_wrong_broker_is_named_in_one_line(outbox, mysql):
    for address in (f"127.0.0.1:{free_port()}", f"127.0.0.1:{mysql.port}"):
        code, line = refusal(outbox.relay, outbox.url, address)

        assert code == 3
        assert f"Kafka at {address} does not answer" in line


def test_replica_is_refused(own_mysql, make_db, kafka, topics, relay):
    outbox = Outbox(make_db(server=own_mysql()), kafka.bootstrap, topics, relay)
    outbox.db.execute("SET GLOBAL read_only = ON")

    code, line = refusal(relay, outbox.url, kafka.bootstrap)

    assert code == 1
    assert "Point --db at the one server that the application writes to" in line


@pytest.mark.slow
def test_single_broker_with_stock_transaction_settings_is_explained(own_kafka, make_topics, db, relay):
    kafka = own_kafka(
        properties={"transaction.state.log.replication.factor": 3, "group.initial.rebalance.delay.ms": 3000}
    )
    outbox = Outbox(db, kafka.bootstrap, make_topics(kafka), relay)
    outbox.insert(1)

    code, line = refusal(relay, outbox.url, kafka.bootstrap)

    assert code == 1
    assert "Set transaction.state.log.replication.factor=1" in line
    # No group has been used yet, so this also waits for the cluster's first coordinator.
    relay.ok(*outbox.command("resume", "--from-id", "1"))
    outbox.drain("--delivery", "at-least-once")
    assert outbox.published_keys() == ["1"]
