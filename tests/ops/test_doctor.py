import pytest

from relay.doctor.grants import check_grants
from relay.mysql.database import Database
from scripts.servers.process import free_port


def findings(relay, *arguments):
    """The exit code, and all that is not ok, but for the one broker that every test has."""
    result = relay.run("doctor", *arguments, "--json")
    checks = [check for check in result.json()["checks"] if check["level"] != "ok"]
    texts = [f"{check['level']}: {check['message']} {check['fix'] or ''}" for check in checks]
    return result.code, [text for text in texts if "There is one broker" not in text]


def test_a_sound_setup_passes_and_nothing_is_changed(shop, relay, topics):
    shop.db.execute("CREATE TABLE items (id INT PRIMARY KEY)")
    shop.add(b"1")

    assert findings(relay) == (0, [])
    assert topics.names(shop.db.name) == []
    assert shop.db.query("SELECT * FROM outbox_owner") == []


def test_a_live_relay_is_not_disturbed(shop, relay, topics):
    running = relay.start("outbox")
    running.wait_for_log("leading")

    assert findings(relay, "outbox", "--retention", "1d") == (0, [])
    code, [found] = findings(relay, "outbox", "--delivery", "at-least-once")
    assert (code, "running with other settings" in found) == (0, True)
    shop.add(b"1")

    topics.wait_for(shop.topic, 1)
    assert "warning" not in running.stop().stderr


def test_all_faults_of_a_source_come_at_once_with_their_fixes(own_mysql, make_db, kafka, relay):
    options = {"binlog_row_metadata": "MINIMAL", "binlog_expire_logs_seconds": 600}
    db = make_db(server=own_mysql(options=options))
    db.execute("CREATE TABLE log (line TEXT)")

    code, found = findings(relay, "--db", db.url, "--brokers", kafka.bootstrap)

    assert code == 4
    expected = [
        ("problem", "SET PERSIST binlog_row_metadata = 'FULL';"),
        ("warning", "SET PERSIST binlog_expire_logs_seconds"),
        ("warning", "relay migrate"),
    ]
    for text, (level, fix) in zip(found, expected, strict=True):
        assert text.startswith(level) and fix in text


def test_both_servers_are_reported_when_neither_answers(relay):
    nowhere = f"127.0.0.1:{free_port()}"

    code, found = findings(relay, "--db", f"mysql://u:hidden@{nowhere}/d", "--brokers", nowhere)

    assert code == 4
    assert ["does not answer" in text and "hidden" not in text for text in found] == [True, True]


def test_a_broker_that_advertises_an_unreachable_address_is_named(shop, relay, acl_kafka):
    code, [found] = findings(relay, "outbox", "--brokers", acl_kafka.address("ASTRAY"))

    assert code == 4
    assert f"advertises {acl_kafka.nowhere}" in found
    assert "advertised.listeners" in found


def test_a_replication_factor_that_the_cluster_cannot_hold_is_a_problem(shop, relay):
    code, [found] = findings(relay, "outbox", "--replication-factor", "3")

    assert code == 4
    assert "replication factor" in found


@pytest.mark.slow
def test_thin_replication_is_pointed_out(shop, relay, own_kafka, make_topics):
    kafka = own_kafka(brokers=3, properties={"default.replication.factor": 1})
    topics = make_topics(kafka)
    topics.create(shop.topic, replicas=1)
    topics.create(f"relay.{shop.name}.position", config={"cleanup.policy": "compact"}, replicas=3)
    shop.add(b"1")

    code, found = findings(relay, "outbox", "--brokers", kafka.bootstrap)

    assert code == 0, found
    for text, part in zip(
        found, (shop.topic, "--replication-factor 3", "min.insync.replicas=2"), strict=True
    ):
        assert part in text


def test_a_position_that_is_lost_or_could_expire_is_a_problem(shop, relay, topics):
    relay.ok("outbox", "--drain")
    topics.delete(position := f"relay.{shop.name}.position")
    code, [lost] = findings(relay, "outbox")
    assert (code, "relay resume" in lost) == (4, True)

    topics.create(position)
    code, [expiring] = findings(relay, "outbox")
    assert (code, "cleanup.policy=compact" in expiring) == (4, True)


@pytest.mark.parametrize(
    ("options", "code", "text"),
    [
        (["--table", "items,itmes"], 0, "itmes matches no table"),
        (["--exclude-column", "items.pasword"], 4, "matches no column"),
        (["--exclude-column", "items.id"], 4, "part of the key"),
        (["--outbox-table", "items"], 4, "outbox"),
        (["--snapshot", "never", "--start-at", "binlog.999999:4"], 4, "binlog.999999"),
    ],
)
def test_the_options_of_capture_are_judged_as_it_would_judge_them(shop, relay, options, code, text):
    shop.db.execute("CREATE TABLE items (id INT PRIMARY KEY, password TEXT)")

    found_code, found = findings(relay, "cdc", *options)

    assert (found_code, text in found[0]) == (code, True), found


def test_capture_that_has_run_is_judged_by_what_it_left(shop, relay, topics):
    shop.db.execute("CREATE TABLE items (id INT PRIMARY KEY)")
    relay.ok("cdc", "--drain")
    shop.db.execute("CREATE TABLE log (line TEXT)")
    topics.delete(f"relay.cdc-{shop.db.name}.position")

    code, [lost] = findings(relay, "cdc")

    assert (code, "relay resnapshot" in lost) == (4, True)


def test_a_sink_that_could_not_start_does_not_pass(shop, relay):
    result = relay.run("doctor", "sink", "--db", shop.db.url, "--topic", "t", "--handler", "no_such:function")

    assert (result.code, "cannot be loaded" in result.stderr) == (2, True)


def test_a_sink_into_its_own_source_is_a_problem(shop, relay):
    shop.add(b"1")

    code, [_no_topic_yet, found] = findings(
        relay, "sink", "--db", shop.db.url, "--topic", shop.topic, "--table", "latest"
    )

    assert (code, "another database" in found) == (4, True)


def test_grants_count_whether_they_come_by_wildcard_or_by_role(db, name):
    db.execute_all(f"CREATE ROLE {name}_role", f"GRANT INSERT ON {db.name}.* TO {name}_role")
    database = Database.from_url(db.user(f"SELECT ON `{db.name[:-1]}%`.*", f"{name}_role"))
    db.execute(f"SET DEFAULT ROLE ALL TO {database.user}")

    with database.connect() as session:
        [check] = check_grants(session, db.name, {"t": "SELECT, INSERT, DELETE"})

    assert check.fix == f"GRANT DELETE ON `{db.name}`.`t` TO `{database.user}`@`%`;"
