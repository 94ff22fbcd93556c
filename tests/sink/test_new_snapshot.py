"""A mirror stays live while its table is copied again, and newer generations do not starve it."""

import json

import pytest

from tests.sink.pipelines import contents, work_tables
from tests.support.waiting import wait_until

TABLES = ("keyed", "loose", "narrow")


def fill(db, rows):
    db.execute_all(
        "CREATE TABLE keyed (k VARCHAR(9) PRIMARY KEY, v INT)",
        "CREATE TABLE loose (k VARCHAR(9), v INT)",
        "CREATE TABLE narrow (k VARCHAR(9) PRIMARY KEY, v DECIMAL(5,1))",
    )
    for table in TABLES:
        db.execute_many(f"INSERT INTO {table} VALUES (%s, 0)", [(f"k{n:03}",) for n in range(rows)])


def test_old_table_takes_changes_until_the_swap_where_its_columns_allow(mirror, relay, db, target):
    fill(db, 300)
    mirror.sync()
    frozen = contents(target, "narrow")
    sink = mirror.start()
    mirror.wait_for_owners(1)
    db.execute("ALTER TABLE narrow MODIFY v DOUBLE")
    relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--all")
    slow = relay.start(*mirror.cdc, "--snapshot-rate", "5")
    wait_until(lambda: len(work_tables(target, "new")) == 3, "the new snapshots to begin")

    for table in reversed(TABLES):
        db.execute_all(
            f"UPDATE {table} SET k = 'K299', v = 1.25 WHERE k = 'k299'",
            f"DELETE FROM {table} WHERE k = 'k298'",
            f"INSERT INTO {table} VALUES ('new', 2)",
        )

    wait_until(lambda: all(contents(target, t) == contents(db, t) for t in TABLES[:2]), "the changes")
    assert (contents(target, "narrow"), len(work_tables(target, "new"))) == (frozen, 3)
    assert "its column v would change the source's values" in sink.output
    slow.stop()
    mirror.capture()
    mirror.wait_until_equal(sink)


@pytest.mark.slow
def test_complete_generation_is_swapped_in_although_a_newer_one_has_begun(mirror, relay, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.execute_many("INSERT INTO t VALUES (%s, 0)", [(n,) for n in range(300)])
    slowly = [*mirror.cdc, "--snapshot-rate", "5"]
    capture, sink = relay.start(*slowly), mirror.start()
    wait_until(lambda: work_tables(target, "new"), "the first snapshot to begin")
    capture.stop()
    with target.connect() as holder, holder.cursor() as cursor:
        # The sink falls behind, while the relay finishes one snapshot and begins another.
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM _relay_offsets FOR UPDATE")
        mirror.capture()
        relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--all")
        capture = relay.start(*slowly)
        mirror.topics.wait_for(mirror.topic("t"), 302)

    mirror.wait_until_equal(sink)

    wait_until(lambda: work_tables(target, "new"), "the newer generation's table")
    capture.stop()
    mirror.capture()
    wait_until(lambda: not work_tables(target, "new"), "the second swap")
    mirror.assert_equal()


@pytest.mark.slow
def test_old_table_gets_the_changes_that_came_just_before_the_new_snapshot(mirror, relay, db, target):
    fill(db, 300)
    mirror.sync()
    for table in TABLES:
        db.execute_all(f"DELETE FROM {table} WHERE k = 'k298'", f"INSERT INTO {table} VALUES ('new', 2)")
    mirror.capture()
    relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--all")
    published = len(mirror.topics.read(mirror.topic("keyed")))
    slow = relay.start(*mirror.cdc, "--snapshot-rate", "5")
    mirror.topics.wait_for(mirror.topic("keyed"), published + 1)
    slow.stop()

    mirror.drain()

    assert work_tables(target, "new")
    assert [contents(target, each) for each in TABLES] == [contents(db, each) for each in TABLES]
    mirror.sync()
    mirror.assert_equal()


@pytest.mark.slow
def test_old_table_counts_no_change_twice_that_lies_above_the_new_start(mirror, relay, db, target):
    db.execute("CREATE TABLE loose (n INT)")
    mirror.capture()
    db.execute_many("INSERT INTO loose VALUES (%s)", [(1,), (2,)])
    mirror.sync()
    mirror.resnapshot()
    # As when the inserts were still on their way to Kafka at the start, and the snapshot goes on.
    schemas = f"relay.{mirror.name}.schema"
    last = [each for each in mirror.topics.read(schemas) if each.key.startswith(b"table ")][-1]
    generation = json.loads(last.value) | {"starts": [0, 0, 0], "whole_at": [99, 0, 0]}
    mirror.topics.write(schemas, [{"key": last.key, "value": json.dumps(generation).encode()}])

    mirror.drain()

    assert work_tables(target, "new")
    assert sorted(target.column("SELECT n FROM loose")) == [1, 2]
