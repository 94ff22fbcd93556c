"""A table that cannot be written is parked, and the others go on."""

import re
from urllib.request import urlopen

import pytest

from tests.sink.definitions import definitions
from tests.sink.pipelines import contents, user_tables
from tests.support.advice import paste
from tests.support.waiting import wait_until


def two_tables(db):
    for table in ("good", "odd"):
        db.execute_all(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {table} VALUES (1, 0)"
        )


def change_both(db):
    db.execute_all("BEGIN", "UPDATE good SET n = n + 1", "UPDATE odd SET n = n + 1", "COMMIT")


def wait_until_followed(db, target, table):
    wait_until(
        lambda: table in user_tables(target) and contents(target, table) == contents(db, table),
        f"{table} to follow its source",
    )


def note_commits(target):
    target.execute_all(
        "CREATE TABLE commits (n SERIAL, topic VARCHAR(249))",
        "CREATE TRIGGER noting AFTER UPDATE ON _relay_offsets FOR EACH ROW "
        "INSERT INTO commits (topic) SELECT NEW.topic FROM DUAL WHERE NEW.next_offset > OLD.next_offset",
    )


def status(mirror, state):
    def find():
        name = mirror.group.removeprefix("relay.")
        found = mirror.relay.run("status", name, "--brokers", mirror.brokers, "--json")
        return next((each for each in found.json()["relays"] if each["state"] == state), None)

    return wait_until(find, f"the state {state}")


@pytest.mark.parametrize(
    "lock",
    ["SELECT * FROM odd FOR UPDATE", pytest.param("LOCK TABLES odd READ", marks=pytest.mark.slow)],
)
def test_locked_table_is_parked_names_its_blocker_and_catches_up_by_itself(mirror, db, target, lock):
    two_tables(db)
    relay, sink = mirror.relay.start(*mirror.cdc), mirror.start("--http", "127.0.0.1:0")
    mirror.wait_until_equal(relay, sink)
    blocker = target.connect(autocommit=False)
    blocker.query(lock)

    for _ in range(3):
        change_both(db)
        wait_until_followed(db, target, "good")

    parked = status(mirror, "parked")
    assert not parked["healthy"]
    assert re.match(rf"{mirror.topic('odd')} has been parked for \d+ s", parked["problem"])
    assert f"KILL {blocker.thread_id()};" in parked["problem"]
    assert f"KILL {blocker.thread_id()};" in sink.stderr
    with urlopen(re.search(r"http://\S+/metrics", sink.stderr)[0], timeout=10) as answer:
        assert f'topic="{mirror.topic("odd")}"' in answer.read().decode()
    assert target.scalar("SELECT n FROM odd") == 0

    blocker.close()

    mirror.wait_until_equal(relay, sink)
    assert status(mirror, "running")["parked"] == {}


def test_table_whose_snapshot_kafka_has_deleted_waits_alone_for_the_printed_fix(mirror, db, target):
    two_tables(db)
    mirror.capture("--partitions", "1")
    mirror.delete_records(mirror.topic("odd"), 1)

    message = mirror.refusal()

    assert user_tables(target) == ["good"]
    sink = mirror.start()
    sink.wait_for_log("is parked")
    change_both(db)
    mirror.capture("--partitions", "1")
    wait_until_followed(db, target, "good")

    paste(mirror.relay, message, "resnapshot")
    mirror.capture("--partitions", "1")

    mirror.wait_until_equal(sink)


def test_table_that_is_far_behind_does_not_freeze_the_others_even_after_a_restart(mirror, db, target):
    two_tables(db)
    mirror.sync()
    relay = mirror.relay.start(*mirror.cdc)
    relay.wait_for_log("leading")
    for count in range(1, 4):
        change_both(db)
        mirror.topics.wait_for(mirror.topic("good"), 1 + count)
    assert relay.stop().code == 0
    mirror.drain("--exclude-topic", "*.odd")
    db.execute("UPDATE good SET n = 100")
    mirror.capture()
    # In order of number, the last change to `good` would come after all of the changes to `odd`.
    note_commits(target)

    mirror.drain("--batch-size", "1")

    order = target.column("SELECT topic FROM commits ORDER BY n")
    assert order[-1] == mirror.topic("odd")
    target.execute("DROP TABLE commits")
    mirror.assert_equal()


@pytest.mark.slow
def test_table_that_is_behind_on_records_without_numbers_does_not_freeze_the_others(mirror, db, target):
    two_tables(db)
    db.execute_many("INSERT INTO odd VALUES (%s, 0)", [(n,) for n in range(2, 30_000)])
    mirror.capture("--partitions", "1", "--delivery", "at-least-once")
    change_both(db)
    mirror.capture("--partitions", "1")
    mirror.drain("--exclude-topic", "*.odd")
    change_both(db)
    mirror.capture("--partitions", "1")
    note_commits(target)

    mirror.drain("--batch-size", "1000")

    order = target.column("SELECT topic FROM commits ORDER BY n")
    assert order.index(mirror.topic("good")) < len(order) / 2
    target.execute("DROP TABLE commits")
    mirror.assert_equal()


def test_drain_beside_a_writer_that_has_parked_a_table_exits_with_the_cause(mirror, db, target):
    two_tables(db)
    mirror.sync()
    target.execute("CREATE UNIQUE INDEX once ON odd (n)")
    mirror.start().wait_for_log("is parked")
    change_both(db)
    mirror.capture()

    assert "the unique key once" in mirror.refusal()
    assert contents(target, "good") == contents(db, "good")


def test_index_and_view_that_wait_for_a_report_are_unhealthy_until_they_are_made(mirror, db, target):
    two_tables(db)
    db.execute("CREATE VIEW v AS SELECT id FROM good")
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)
    report = target.connect(autocommit=False)
    report.query("SELECT * FROM odd, v")

    db.execute_all("CREATE INDEX by_n ON odd (n)", "ALTER VIEW v AS SELECT id, n FROM good")

    wait_until(lambda: len(status(mirror, "blocked")["blocked"]) == 2, "the index and the view")
    blocked = status(mirror, "blocked")
    assert not blocked["healthy"]
    assert f"KILL {report.thread_id()};" in blocked["problem"]
    report.close()
    assert status(mirror, "running")["blocked"] == {}
    assert definitions(target) == definitions(db)


def test_dropped_table_is_no_longer_read_until_it_comes_back(mirror, db, target):
    two_tables(db)
    relay, sink = mirror.run()
    mirror.wait_until_equal(relay, sink)
    before = sink.stderr.count("applying 3 partitions")

    db.execute("DROP TABLE odd")
    sink.wait_for_log("applying 3 partitions", count=before + 1)
    db.execute_all("CREATE TABLE odd (id INT PRIMARY KEY)", "INSERT INTO odd VALUES (7)")

    mirror.wait_until_equal(relay, sink)


@pytest.mark.slow
def test_copies_and_spellings_stay_exact_through_parking_a_dead_letter_and_a_kill(mirror, db, target):
    db.execute_all(
        "CREATE TABLE copies (k VARCHAR(9))",
        "CREATE TABLE spelled (k VARCHAR(9) PRIMARY KEY)",
        "CREATE TABLE good (id INT PRIMARY KEY, n INT)",
        "INSERT INTO spelled VALUES ('a'), ('b'), ('c'), ('d')",
        "INSERT INTO good VALUES (1, 0)",
    )
    relay, sink = mirror.relay.start(*mirror.cdc), mirror.start("--instance-id", "one")
    mirror.wait_until_equal(relay, sink)
    target.execute("ALTER TABLE good ADD CHECK (n <> 2)")

    def change(times):
        for _ in range(times):
            db.execute_all(
                "BEGIN",
                "UPDATE spelled SET k = IF(ASCII(k) < 97, LOWER(k), UPPER(k))",
                "INSERT INTO copies SELECT k FROM spelled",
                "DELETE FROM copies LIMIT 1",
                "UPDATE good SET n = n + 1",
                "COMMIT",
            )

    change(2)
    sink.wait_for_log("is a dead letter")
    blocker = target.connect(autocommit=False)
    blocker.query("SELECT * FROM copies, spelled FOR UPDATE")
    change(5)
    wait_until_followed(db, target, "good")
    sink.kill()
    sink = mirror.start("--instance-id", "one")
    change(4)
    wait_until_followed(db, target, "good")
    blocker.close()
    change(4)

    mirror.wait_until_equal(relay, sink)
    assert mirror.letters() == []
