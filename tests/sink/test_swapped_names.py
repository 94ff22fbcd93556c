"""No value lands in the wrong column of a mirror when two columns swap their names."""

import pytest

from tests.sink.pipelines import work_tables
from tests.support.waiting import wait_until

TABLE = "CREATE TABLE {} (id INT PRIMARY KEY, a INT, b INT)"
SWAP = "RENAME COLUMN a TO b, RENAME COLUMN b TO a"


def test_retry_that_an_alter_overtakes_writes_nothing(mirror, relay, db, target):
    db.execute(TABLE.format("t"))
    mirror.sync()
    target.execute("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5)")
    db.execute("INSERT INTO t VALUES (7, 10, 20)")
    mirror.sync()
    target.execute("ALTER TABLE t DROP CHECK small")
    mark = target.scalar(
        "SELECT SUBSTRING_INDEX(table_comment, ', definition', 1) FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_name = 't'"
    )

    with target.connect() as holder, holder.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM _relay_offsets FOR UPDATE")
        retry = relay.start("dead-letters", "retry", "--all", "--db", target.url)
        target.wait_for_lock_wait()
        # As a sink's long ALTER, which goes on by itself.
        target.execute(f"ALTER TABLE t {SWAP}, COMMENT %s", [f"{mark}, schema 0123abcd"])
    result = retry.wait()

    assert target.query("SELECT * FROM t") == []
    assert "newer columns" in result.last_words(1, 3)
    assert len(mirror.letters()) == 1


@pytest.mark.slow
def test_old_table_stays_as_it_is_once_a_name_has_passed_to_another_column(mirror, relay, db, target):
    tables = ("before", "during", "other")
    for table in tables:
        db.execute(TABLE.format(f"`{table}`"))
        db.execute_many(f"INSERT INTO `{table}` VALUES (%s, 1, 2)", [(n,) for n in range(200)])
    mirror.sync()
    sink = mirror.start()
    mirror.wait_for_owners(1)
    db.execute(f"ALTER TABLE `before` {SWAP}, MODIFY id SMALLINT")
    relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--all")
    slow = relay.start(*mirror.cdc, "--snapshot-rate", "5")
    wait_until(lambda: len(work_tables(target, "new")) == 3, "the new snapshots to begin")

    # Not even the order of the names shows this one.
    db.execute("ALTER TABLE during CHANGE a b INT AFTER a, CHANGE b a INT AFTER id")
    for table in tables:
        db.execute(f"UPDATE `{table}` SET id = 500 WHERE id = 199")

    wait_until(lambda: target.query("SELECT 1 FROM other WHERE id = 500"), "the changes")
    for table in tables:
        assert target.query(f"SELECT DISTINCT a, b FROM `{table}`") == [(1, 2)], table
    slow.stop()
    mirror.capture()
    mirror.wait_until_equal(sink)
