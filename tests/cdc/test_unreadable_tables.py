"""A table that cannot be read for now holds up no other, and never stops the relay."""

import shutil

import pytest

ITEMS = ("CREATE TABLE items (id INT PRIMARY KEY)", "INSERT INTO items VALUES (1)")


def test_tables_that_are_locked_at_the_start_hold_up_no_other(cdc, db):
    imports = [f"imports_{number}" for number in range(15)]
    db.execute_all(*ITEMS, *(f"CREATE TABLE {name} LIKE items" for name in imports))
    locker = db.connect().cursor()
    locker.execute("LOCK TABLES " + ", ".join(f"{name} WRITE" for name in imports))
    locker.execute("INSERT INTO imports_0 VALUES (7)")

    running = cdc.start()

    cdc.wait_until_whole("items")
    running.wait_for_log("imports_0 cannot be read now")
    locker.execute("UNLOCK TABLES")
    cdc.wait_until_whole("imports_0")
    cdc.assert_equal("items", "imports_0")


def test_doctor_is_not_held_up_by_a_locked_table(cdc, db, relay):
    db.execute_all(*ITEMS)
    db.connect().cursor().execute("LOCK TABLES items WRITE")

    assert relay.run("doctor", *cdc.arguments()).code == 0


@pytest.mark.parametrize("damage", ["DROP TABLE base", "ALTER TABLE base DROP n"])
def test_renaming_a_broken_view_stops_nothing(cdc, db, damage):
    db.execute_all(*ITEMS, "CREATE TABLE base (id INT PRIMARY KEY, n INT)", "CREATE VIEW v AS TABLE base")
    cdc.drain()

    db.execute_all(damage, "RENAME TABLE v TO w", "INSERT INTO items VALUES (2)")
    cdc.drain()

    cdc.assert_equal("items")
    assert cdc.changes("w") == []


def test_table_with_a_discarded_tablespace_is_read_once_it_is_imported(cdc, db, mysql, tmp_path):
    db.execute_all(*ITEMS, "CREATE TABLE moved LIKE items", "INSERT INTO moved VALUES (5)")
    running = cdc.start()
    first = cdc.wait_until_whole("moved")["number"]
    db.execute("FLUSH TABLES moved FOR EXPORT")
    files = [shutil.copy(path, tmp_path) for path in (mysql.data / db.name).glob("moved.*")]
    db.execute_all("UNLOCK TABLES", "INSERT INTO moved VALUES (6)", "ALTER TABLE moved DISCARD TABLESPACE")

    running.wait_for_log("error 1814")
    db.execute("INSERT INTO items VALUES (2)")
    cdc.topics.wait_for(cdc.topic("items"), 2)
    for file in files:
        shutil.copy(file, mysql.data / db.name)
    db.execute("ALTER TABLE moved IMPORT TABLESPACE")

    cdc.wait_until_whole("moved", after=first)
    assert list(cdc.fold("moved").values()) == [{"id": 5}]
