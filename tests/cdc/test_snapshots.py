import random
import threading

import pytest

from tests.support.advice import paste_sql
from tests.support.waiting import wait_until

ITEMS = "CREATE TABLE items (id INT PRIMARY KEY, n INT)"


def test_snapshot_under_writes_survives_kills(cdc, db):
    chance = random.Random(7)
    db.execute(
        "CREATE TABLE items (name VARCHAR(9) COLLATE utf8mb4_0900_ai_ci, number BIGINT, n INT,"
        " PRIMARY KEY (name, number))"
    )
    keys = [
        (chance.choice(["a", "B", "é", "Z", "_"]) + str(at % 7), chance.getrandbits(62) - 2**61)
        for at in range(900)
    ]
    db.execute_many("INSERT INTO items VALUES (%s, %s, 0)", keys)
    stop = threading.Event()

    def write():
        cursor = db.connect().cursor()
        while not stop.wait(0.004):
            statement = chance.choice(
                [
                    "UPDATE items SET n = n + 1 WHERE name = %s AND number >= %s LIMIT 20",
                    "UPDATE items SET name = UPPER(name) WHERE name = %s AND number = %s",
                    "UPDATE IGNORE items SET number = -number WHERE name = %s AND number = %s",
                    "DELETE FROM items WHERE name = %s AND number = %s",
                    "INSERT IGNORE INTO items VALUES (%s, %s, 0)",
                ]
            )
            cursor.execute(statement, chance.choice(keys))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        running = cdc.start("--chunk-rows", "3")
        wait_until(lambda: (cdc.position() or {}).get("cursors"), "part of the snapshot")
        running.kill()
        cdc.drain("--chunk-rows", "20")
    finally:
        stop.set()
        writer.join()
    cdc.drain()

    assert len({each.generation for each in cdc.changes("items")}) == 1
    cdc.assert_equal("items")


def test_interrupted_snapshot_goes_on_without_repeating_a_row(cdc, db):
    db.execute(ITEMS)
    db.execute_many("INSERT INTO items VALUES (%s, 0)", [(number,) for number in range(3000)])
    running = cdc.start("--chunk-rows", "1")
    cdc.topics.wait_for(cdc.topic("items"), 1)
    assert running.stop().code == 0
    assert cdc.generation("items")["whole_at"] is None

    db.execute("ALTER TABLE items ADD m INT DEFAULT 3")
    cdc.drain()

    assert sorted(each.key["id"] for each in cdc.changes("items")) == list(range(3000))
    cdc.assert_equal("items")


@pytest.mark.slow
def test_interrupted_snapshot_starts_anew_when_the_key_has_changed(cdc, db):
    db.execute(ITEMS)
    db.execute_many("INSERT INTO items VALUES (%s, %s)", [(number, -number) for number in range(3000)])
    running = cdc.start("--chunk-rows", "1")
    cdc.topics.wait_for(cdc.topic("items"), 1)
    running.stop()

    db.execute_all("UPDATE items SET n = n * 2", "ALTER TABLE items DROP id, MODIFY n CHAR(9) PRIMARY KEY")
    cdc.drain()

    cdc.assert_equal("items")


def test_interrupted_drain_does_not_claim_success(cdc, db):
    db.execute(ITEMS)
    db.execute_many("INSERT INTO items VALUES (%s, 0)", [(number,) for number in range(5000)])
    running = cdc.start("--drain", "--chunk-rows", "1")
    running.wait_for_log("leading")

    result = running.stop()

    assert (result.code, "interrupted" in result.stderr) == (1, True)


def test_uncommitted_rows_are_neither_published_nor_waited_for(cdc, db):
    db.execute_all(ITEMS, "INSERT INTO items VALUES (1, 0)")
    open_transaction = db.connect(autocommit=False).cursor()
    open_transaction.execute("REPLACE INTO items VALUES (1, 1), (2, 1)")

    cdc.drain()

    assert cdc.ops("items") == [("r", {"id": 1, "n": 0})]


def test_locked_table_holds_up_no_other(cdc, db):
    db.execute_all(ITEMS, "CREATE TABLE aside LIKE items", "INSERT INTO aside VALUES (1, 0)")
    cdc.start()
    before = {table: cdc.wait_until_whole(table)["number"] for table in ("aside", "items")}
    locker = db.connect().cursor()
    locker.execute("LOCK TABLES aside WRITE")
    locker.execute("ALTER TABLE aside MODIFY n INT UNSIGNED")

    db.execute_all("ALTER TABLE items MODIFY n INT UNSIGNED", "INSERT INTO items VALUES (1, 0)")

    cdc.wait_until_whole("items", after=before["items"])
    assert cdc.generation("aside")["whole_at"] is None
    locker.execute("UNLOCK TABLES")
    cdc.wait_until_whole("aside", after=before["aside"])
    cdc.assert_equal("aside")


@pytest.mark.parametrize("gtid_mode", [pytest.param("ON", marks=pytest.mark.slow), "OFF"])
def test_snapshot_waits_for_a_commit_that_the_binlog_already_shows(
    make_capture, make_db, own_mysql, gtid_mode
):
    db = make_db(server=own_mysql(options={"gtid_mode": gtid_mode}))
    cdc = make_capture(db)
    db.execute_all(ITEMS, "INSERT INTO items VALUES (1, 0)", "CREATE TABLE beat (id INT PRIMARY KEY)")
    cdc.drain()
    # With no replica to answer, this holds a commit between the binlog and InnoDB.
    db.execute_all(
        "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'",
        "SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON",
    )
    writer = threading.Thread(target=db.connect().query, args=["UPDATE items SET n = 1"], daemon=True)
    writer.start()
    wait_until(lambda: cdc.drain() and len(cdc.ops("items")) == 2, "the held change in Kafka")
    assert db.scalar("SELECT n FROM items") == 0
    assert cdc.resnapshot("--table", "items").code == 0

    running = cdc.start("--drain")
    running.wait_for_log("waits for commits in flight")
    db.execute("SET GLOBAL rpl_semi_sync_source_enabled = OFF")

    assert running.wait().code == 0
    assert cdc.ops("items")[2:] == [("r", {"id": 1, "n": 1})]


def test_never_holds_for_later_generations_but_not_against_an_operator(cdc, db):
    db.execute_all(ITEMS, "INSERT INTO items VALUES (1, 0)")
    cdc.drain("--snapshot", "never")
    db.execute_all("ALTER TABLE items MODIFY n INT UNSIGNED", "INSERT INTO items VALUES (2, 0)")
    cdc.drain("--snapshot", "never")
    assert cdc.ops("items") == [("c", {"id": 2, "n": 0})]
    assert (cdc.generation("items")["snapshot"], cdc.generation("items")["whole_at"]) == ("never", None)

    assert cdc.resnapshot("--all").code == 0
    cdc.drain("--snapshot", "never")

    cdc.assert_equal("items")


@pytest.mark.slow
def test_table_that_the_user_may_not_read_stops_and_names_the_grant(cdc, db):
    db.execute(ITEMS)
    cdc.url = db.user("SELECT ON items", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
    cdc.drain()
    db.execute_all("CREATE TABLE private (id INT PRIMARY KEY)", "ALTER TABLE private MODIFY id BIGINT")

    message = cdc.refusal()
    assert f"GRANT SELECT ON `{db.name}`.`private`" in message

    paste_sql(db, message)
    cdc.drain()
    cdc.assert_equal("private")
