"""`relay wait` and `wait_for_mirror`: read your own writes."""

import pytest

from relay.wait import MirrorBehind, wait_for_mirror
from tests.sink.pipelines import Mirror
from tests.stream.support import TABLE, WITHOUT_GTIDS, fill, insert
from tests.support.waiting import wait_until


def wait(mirror, **options):
    options = {"name": mirror.name, "timeout": 60} | options
    wait_for_mirror(source=mirror.source.url, target=mirror.url, brokers=mirror.brokers, **options)


def command(mirror, *more):
    where = "--source", mirror.source.url, "--target", mirror.url, "--brokers", mirror.brokers
    return mirror.relay.run("wait", *where, *more)


def cause(mirror, **options):
    with pytest.raises(MirrorBehind) as raised:
        wait(mirror, **{"timeout": 0} | options)
    return str(raised.value)


def test_mirror_is_equal_the_moment_that_a_wait_returns(mirror, db, make_db):
    elsewhere = make_db("elsewhere")
    elsewhere.execute(TABLE)
    db.execute_all(TABLE, fill(3000))
    mirror.run()
    for statements in (
        [],
        [insert(-1)],
        [fill(20_000, first=10_000)],
        ["CREATE TABLE fresh (id INT PRIMARY KEY)", insert(1, table="fresh")],
        ["ALTER TABLE t ADD n INT DEFAULT 5"],
        ["ALTER TABLE t RENAME COLUMN v TO w"],
        ["TRUNCATE t", insert(2)],
        ["ALTER TABLE t MODIFY n CHAR(3)"],
        ["CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)"],
        [insert(2, table="child")],
        ["DELETE FROM t"],
        ["DROP TABLE fresh"],
        [f"INSERT INTO {elsewhere.name}.t (id) VALUES (1)"],
    ):
        db.execute_all(*statements)

        wait(mirror)

        mirror.assert_equal()
    assert command(mirror).code == 0


@pytest.mark.slow
def test_wait_that_runs_out_names_what_is_in_the_way(mirror, db):
    db.execute_all(TABLE, "CREATE TABLE other LIKE t", "CREATE TABLE left_out LIKE t", insert(1))
    assert f"The relay {mirror.name} has stored no position" in cause(mirror)
    mirror.capture()
    mirror.drain("--exclude-topic", "*.left_out")
    db.execute(insert(2))

    behind = command(mirror, "--timeout", "100ms").last_words(4)

    assert f"The relay {mirror.name} has come to binlog." in behind
    assert f"The status of {mirror.name} is: not running." in behind

    # Other tests write to this server too, so only a live relay reaches its end.
    mirror.relay.start(*mirror.cdc)
    wait(mirror, exclude_tables="t")
    with pytest.raises(
        MirrorBehind, match=f"has not applied the latest changes to {db.name}.t. The status of"
    ):
        wait(mirror, timeout=3)
    assert "matches 'ohter'" in command(mirror, "--table", "ohter").last_words(2)


@pytest.mark.slow
def test_wait_names_a_parked_table_a_dead_letter_and_a_snapshot(mirror, db, target):
    db.execute_all(TABLE, "CREATE TABLE other LIKE t", fill(300, table="other"))
    relay, _ = mirror.run()
    wait(mirror)

    def wait_for_cause(text, table):
        wait_until(lambda: text in cause(mirror, tables=table, timeout=2), text)

    with target.connect() as report, report.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM t")
        db.execute_all("ALTER TABLE t ADD n INT", insert(1), insert(0, table="other"))
        wait_for_cause(f"{mirror.topic('t')} has been parked", "t")
        wait(mirror, tables="other")
    wait(mirror)
    mirror.assert_equal()

    target.execute("ALTER TABLE t ADD CHECK (id <> 13)")
    db.execute(insert(13))
    wait_for_cause("is a dead letter", "t")

    relay.stop()
    mirror.relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--table", "other")
    mirror.relay.start(*mirror.cdc, "--snapshot-rate", "1")
    wait_for_cause(f"A snapshot of {db.name}.other is in progress", "other")


@pytest.mark.slow
def test_wait_needs_no_gtids(relay, own_mysql, make_db, target, kafka, topics, name):
    source = make_db(server=own_mysql(options=WITHOUT_GTIDS))
    mirror = Mirror(relay, source, target, kafka, topics, name)
    source.execute(TABLE)
    mirror.run()
    for statement in (insert(1), insert(2), "FLUSH BINARY LOGS", insert(3)):
        source.execute(statement)

        wait(mirror)

        mirror.assert_equal()
