"""The rows that a foreign key deletes or changes are published as ordinary records."""

import random
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pymysql
import pytest

from tests.cdc.plain_consumer import assert_exact, catch_up, renewed, start_live
from tests.support.waiting import wait_until

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
NULLS = "ON DELETE SET NULL ON UPDATE SET NULL"
SHOP = (
    "CREATE TABLE customers (id INT PRIMARY KEY, note INT)",
    "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, note INT,"
    f" CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES customers (id) {BOTH})",
)


def digits(count):
    """A FROM clause whose column n counts from 0 to `count` - 1."""
    ten = " UNION ALL ".join(f"SELECT {digit} d" for digit in range(10))
    places = range(len(str(count - 1)))
    number = " + ".join(f"t{place}.d * {10**place}" for place in places)
    tables = ", ".join(f"({ten}) t{place}" for place in places)
    return f"(SELECT {number} n FROM {tables} HAVING n < {count}) numbers"


def streamed(cdc, table):
    return [each for each in cdc.changes(table) if each.op != "r"]


def test_cascades_are_records_of_their_parents_transaction(cdc, db):
    text = "VARCHAR(9) COLLATE utf8mb4_unicode_ci"
    db.execute_all(
        *SHOP,
        "CREATE TABLE items (o INT, n INT, price DECIMAL(6,2), secret INT, doc JSON, PRIMARY KEY (o, n),"
        f" FOREIGN KEY (o) REFERENCES orders (id) {BOTH})",
        "CREATE TABLE notes (id INT PRIMARY KEY, secret INT, n INT,"
        f" FOREIGN KEY (secret, n) REFERENCES items (o, n) {NULLS})",
        f"CREATE TABLE hidden (name {text}, n INT, PRIMARY KEY (name, n))",
        f"CREATE TABLE tags (id INT PRIMARY KEY, name {text}, n INT,"
        f" FOREIGN KEY (name, n) REFERENCES hidden (name, n) {BOTH})",
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT,"
        " FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        "CREATE TABLE staff (id INT PRIMARY KEY, boss INT,"
        " FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL)",
        "INSERT INTO customers VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0)",
        f"INSERT INTO orders SELECT n, IF(n < 10, 1, 2 + n % 3), 0 FROM {digits(100)}",
        """INSERT INTO items SELECT id, 1, 1.5, 7, '{"a": [1, 2.5]}' FROM orders""",
        "INSERT INTO notes VALUES (1, 1, 1), (2, 50, 1), (3, 99, 1)",
        "INSERT INTO hidden VALUES ('élan', 1), ('b', 1), ('c', 1)",
        "INSERT INTO tags VALUES (1, 'ELAN ', 1), (2, 'B', 1), (3, 'c', 1)",
        "INSERT INTO tree VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5), (7, NULL)",
        "INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 2), (4, 2)",
    )
    start_live(cdc, "--exclude-table", "hidden", "--exclude-column", "*.secret")

    db.execute("DELETE FROM customers WHERE id IN (1, 5)")
    catch_up(cdc)

    deletes = streamed(cdc, "orders")
    assert sorted(each.op for each in deletes) == ["d"] * 10 + ["tombstone"] * 10
    places = {
        tuple(each.value["source"][field] for field in ("gtid", "file", "pos", "ts_us"))
        for table in ("customers", "orders", "items", "notes")
        for each in streamed(cdc, table)
        if each.value
    }
    assert len(places) == 1

    db.execute_all(
        "CREATE TABLE visits (customer INT, page INT,"
        f" FOREIGN KEY (customer) REFERENCES customers (id) {BOTH})",
        "INSERT INTO visits VALUES (2, 1), (2, 1), (3, 1), (3, 1), (3, 2), (4, 1)",
    )
    catch_up(cdc)
    db.execute_all(
        "BEGIN",
        "INSERT INTO tags VALUES (4, 'Élan', 1), (5, 'elan  ', 1), (6, 'C', 1)",
        "UPDATE tags SET name = 'b' WHERE id = 3",
        "DELETE FROM hidden WHERE name = 'elan'",
        "UPDATE hidden SET n = 2 WHERE name = 'b'",
        "UPDATE hidden SET name = 'C' WHERE name = 'c'",
        "DELETE FROM visits WHERE customer = 3 LIMIT 1",
        "UPDATE customers SET id = id + 1 ORDER BY id DESC",
        "UPDATE orders SET id = 500 WHERE id = 50",
        "REPLACE INTO customers VALUES (4, 1)",
        "DELETE FROM tree WHERE id IN (1, 3, 5) ORDER BY id DESC",
        "DELETE FROM staff WHERE id < 4",
        "COMMIT",
        "SET foreign_key_checks = 0",
        "DELETE FROM customers WHERE id = 5",
    )
    catch_up(cdc)

    assert renewed(cdc) == set()
    tables = ("customers", "orders", "items", "notes", "tags", "tree", "staff", "visits")
    assert_exact(cdc, *tables, without=["secret"])


def test_cascade_in_doubt_costs_a_snapshot_of_its_tables_and_no_guess(cdc, db):
    db.execute_all(
        *SHOP,
        "CREATE TABLE computed (id INT PRIMARY KEY, c INT, twice INT AS (c * 2),"
        f" FOREIGN KEY (c) REFERENCES customers (id) {NULLS})",
        "CREATE TABLE contested (id INT PRIMARY KEY, c INT,"
        f" FOREIGN KEY (c) REFERENCES customers (id) {NULLS}, FOREIGN KEY (c) REFERENCES orders (id) {BOTH})",
        f"CREATE TABLE altered (id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES customers (id) {BOTH})",
        "INSERT INTO customers VALUES (1, 0), (2, 0)",
        "INSERT INTO orders VALUES (1, 1, 0), (2, 2, 0)",
        *(
            f"INSERT INTO {table} (id, c) VALUES (1, 1), (2, 2)"
            for table in ("computed", "contested", "altered")
        ),
    )
    relay = start_live(cdc)
    first = cdc.generations()

    relay.signal(signal.SIGSTOP)
    db.execute_all("DELETE FROM customers WHERE id = 1", "ALTER TABLE altered ADD more INT")
    relay.signal(signal.SIGCONT)
    for table in ("computed", "contested", "altered"):
        cdc.wait_until_whole(table, after=first[table]["number"])
        assert streamed(cdc, table) == []

    assert renewed(cdc) == {"computed", "contested", "altered"}
    cdc.assert_equal("computed", "contested", "altered")
    assert_exact(cdc, "orders")

    # The views that have been used block no DDL, and the table is served again after it.
    db.execute_all("SET lock_wait_timeout = 5", "ALTER TABLE orders COMMENT 'altered'")
    catch_up(cdc)
    db.execute("DELETE FROM customers WHERE id = 2")
    catch_up(cdc)
    assert "orders" not in renewed(cdc)
    assert_exact(cdc, "orders")


FAMILY = (
    "CREATE TABLE a (id INT PRIMARY KEY, code VARCHAR(3) UNIQUE, note INT)",
    "CREATE TABLE b (a INT, id INT, note INT, PRIMARY KEY (a, id),"
    f" FOREIGN KEY (a) REFERENCES a (id) {BOTH})",
    "CREATE TABLE c (id INT PRIMARY KEY, a INT, b INT, code VARCHAR(3), up INT, note INT,"
    f" FOREIGN KEY (a, b) REFERENCES b (a, id) {BOTH}, FOREIGN KEY (up) REFERENCES c (id) ON DELETE CASCADE,"
    " FOREIGN KEY (code) REFERENCES a (code) ON DELETE SET NULL ON UPDATE CASCADE)",
    f"CREATE TABLE d (id INT PRIMARY KEY, c INT, up INT, note INT, FOREIGN KEY (c) REFERENCES c (id) {NULLS},"
    " FOREIGN KEY (up) REFERENCES d (id) ON DELETE SET NULL)",
)
# Each # is a random number, each @ a random letter, and the number before a statement is its weight.
WRITES = {
    "INSERT IGNORE INTO a VALUES (#, '@', #), (#, '@', #)": 4,
    "INSERT IGNORE INTO b SELECT id, #, # FROM a WHERE id >= # LIMIT 3": 5,
    "INSERT IGNORE INTO c SELECT ## + a, a, id, (SELECT UPPER(code) FROM a WHERE id = #),"
    " NULL, # FROM b WHERE a >= # LIMIT 4": 8,
    "INSERT IGNORE INTO d SELECT ##, id, NULL, # FROM c WHERE id >= ## LIMIT 2": 5,
    "UPDATE IGNORE c SET up = ## WHERE id >= ## LIMIT 1": 3,
    "UPDATE IGNORE d SET up = ##, c = ## WHERE id >= ## LIMIT 2": 3,
    "UPDATE IGNORE c SET note = #, a = #, code = '@' WHERE id >= ## LIMIT 2": 3,
    "UPDATE b SET note = # WHERE a = #": 2,
    "UPDATE a SET note = # WHERE id >= #": 1,
    "UPDATE IGNORE a SET id = id + 1 WHERE id BETWEEN # AND 8 ORDER BY id DESC LIMIT 2": 1,
    "UPDATE a SET id = # WHERE id = #": 2,
    "UPDATE a SET code = '@' WHERE id = #": 2,
    "UPDATE b SET id = # WHERE a = # LIMIT 1": 1,
    "REPLACE INTO a VALUES (#, '@', #)": 1,
    "DELETE FROM a WHERE id IN (#, #)": 1,
    "DELETE FROM b WHERE id = #": 1,
    "DELETE FROM c WHERE id >= ## ORDER BY note LIMIT 3": 1,
    "DELETE FROM d WHERE id >= ## LIMIT 5": 1,
}


def write_randomly(connection, seed, is_done):
    chance = random.Random(seed)

    def fill(match):
        return chance.choice("abcdefABCDEFéÉ") if match[0] == "@" else str(chance.randrange(10))

    with connection.cursor() as cursor:
        cursor.execute(f"SET transaction_isolation = '{('REPEATABLE-READ', 'READ-COMMITTED')[seed % 2]}'")
        while not is_done():
            cursor.execute("BEGIN")
            for statement in chance.choices(list(WRITES), list(WRITES.values()), k=chance.randint(1, 4)):
                with suppress(pymysql.IntegrityError, pymysql.OperationalError):
                    cursor.execute(re.sub("[#@]", fill, statement))
            cursor.execute("COMMIT" if chance.random() < 0.9 else "ROLLBACK")
            time.sleep(0.01)


def after(seconds):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def with_writers(db, seed, is_done):
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_randomly, db.connect(), seed * 4 + n, is_done) for n in range(4)]
    for writer in writers:
        writer.result()


@pytest.mark.parametrize(
    ("seed", "seconds"), [(1, 4), *(pytest.param(seed, 12, marks=pytest.mark.slow) for seed in (2, 3))]
)
def test_plain_consumer_follows_concurrent_writers_exactly(cdc, db, seed, seconds):
    db.execute_all(*FAMILY)
    start_live(cdc)

    # On a slow machine, one round may write too little.
    for round_seed in range(seed, 100, 10):
        with_writers(db, round_seed, after(seconds))
        catch_up(cdc)
        if has_all := all({"d", "u"} <= {each.op for each in cdc.changes(table)} for table in "bcd"):
            break

    assert has_all
    assert renewed(cdc) == set()
    assert_exact(cdc, *"abcd")


@pytest.mark.slow
def test_handover_under_writers_costs_no_snapshot(cdc, db):
    db.execute_all(*FAMILY)
    leader = start_live(cdc)
    standby = cdc.start()
    standby.wait_for_log("standing by")

    with_writers(db, 4, after(4))
    catch_up(cdc)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(with_writers, db, 5, lambda: "leading" in standby.output)
        records = len(cdc.changes("c"))
        cdc.topics.wait_for(cdc.topic("c"), records + 100)
        leader.kill()
    writing.result()
    catch_up(cdc)

    assert renewed(cdc) == set()
    assert_exact(cdc, *"abcd")


@pytest.mark.slow
def test_large_cascade_is_published_once_although_the_leader_dies_within_it(cdc, db):
    db.execute_all(*SHOP, "INSERT INTO customers VALUES (1, 0), (2, 0)")
    db.execute(f"INSERT INTO orders SELECT n, 1, 0 FROM {digits(100_000)}")
    leader = start_live(cdc)
    cdc.start().wait_for_log("standing by")

    db.execute_all(
        "BEGIN",
        "UPDATE orders SET note = 1 WHERE id < 9",
        "UPDATE customers SET id = 3 WHERE id = 1",
        "COMMIT",
    )

    def is_within():
        return b'"cascade":' in cdc.topics.read(cdc.position_topic, settle=False)[-1].value

    wait_until(is_within, "a part of the cascade", timeout=300, interval=0)
    leader.kill()
    assert is_within()
    catch_up(cdc)

    assert renewed(cdc) == set()
    assert_exact(cdc, "customers", "orders")


@pytest.mark.slow
@pytest.mark.parametrize("record_format", ["json", "debezium"])
def test_before_images_are_those_of_the_binlog_for_every_type(cdc, db, record_format):
    values = {
        "BIGINT UNSIGNED": "18446744073709551615",
        "DECIMAL(20,4)": "-0.5",
        "FLOAT": "0.1",
        "DOUBLE": "1e-300",
        "BIT(9)": "257",
        "YEAR": "2027",
        "TIME(3)": "'-800:00:00.5'",
        "DATETIME(6)": "'2027-01-02 03:04:05.000006'",
        "TIMESTAMP(2) NULL": "'2027-01-02 03:04:05.5'",
        "CHAR(5) CHARSET latin1": "'é '",
        "BINARY(3)": "x'ff'",
        "ENUM('a', 'b')": "'b'",
        "SET('a', 'b')": "'a,b'",
        "JSON": "JSON_OBJECT('at', DATE'2027-01-02', 'n', 1.50)",
        "POINT": "POINT(1, 2)",
        "MEDIUMTEXT": "REPEAT('x', 100000)",
    }
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(values))
    # Together, these rows are more than the relay keeps in memory.
    insert = f"INSERT INTO typed SELECT n + %s, 1, {', '.join(values.values())} FROM {digits(100)}"
    db.execute_all(
        SHOP[0],
        f"CREATE TABLE typed (id INT PRIMARY KEY, c INT, {columns},"
        " FOREIGN KEY (c) REFERENCES customers (id) ON DELETE SET NULL)",
        "INSERT INTO customers VALUES (1, 0)",
        insert % 0,
    )
    start_live(cdc, "--format", record_format)

    db.execute_all("BEGIN", insert % 100, "DELETE FROM customers", "DELETE FROM typed", "COMMIT")
    catch_up(cdc)

    assert renewed(cdc) == set()
    values = [each.value for each in streamed(cdc, "typed") if each.value]
    inserted, updated, deleted = ([each for each in values if each["op"] == op] for op in "cud")
    assert sorted(each["before"]["id"] for each in updated) == list(range(200))
    for update in updated:
        assert update["before"] | {"id": 0} == inserted[0]["after"] | {"id": 0}
        assert update["after"] | {"id": 0} == deleted[0]["before"] | {"id": 0}


def test_cascade_reaches_a_child_whose_snapshot_is_running(cdc, db):
    db.execute_all(*SHOP, f"INSERT INTO customers SELECT n, 0 FROM {digits(10)}")
    db.execute(f"INSERT INTO orders SELECT n, n % 10, 0 FROM {digits(600)}")
    cdc.start("--chunk-rows", "20", "--snapshot-rate", "200")
    cdc.topics.wait_for(cdc.topic("orders"), 1)

    db.execute_all("DELETE FROM customers WHERE id < 3", "UPDATE customers SET id = 30 WHERE id = 3")
    cdc.wait_until_whole("orders")
    wait_until(lambda: sum(each.op == "u" for each in cdc.changes("orders")) == 60, "the cascades")

    assert renewed(cdc) == set()
    cdc.assert_equal("orders")


def test_dropping_a_foreign_key_costs_a_snapshot_only_if_it_cascaded_unseen(cdc, db):
    db.execute_all(*SHOP, "INSERT INTO customers VALUES (1, 0), (2, 0)")
    db.execute("INSERT INTO orders VALUES (1, 1, 0), (2, 2, 0)")
    cdc.drain()

    db.execute_all("ALTER TABLE orders DROP FOREIGN KEY buyer", "DELETE FROM customers WHERE id = 1")
    cdc.drain()
    assert renewed(cdc) == set()

    db.execute_all(
        "DELETE FROM orders WHERE id = 1",
        f"ALTER TABLE orders ADD CONSTRAINT brief FOREIGN KEY (customer) REFERENCES customers (id) {BOTH}",
        "DELETE FROM customers WHERE id = 2",
        "ALTER TABLE orders DROP FOREIGN KEY brief",
    )
    cdc.drain()
    assert renewed(cdc) == {"orders"}
    cdc.assert_equal("orders")
