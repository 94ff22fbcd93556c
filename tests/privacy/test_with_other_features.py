"""Masks and filters beside cascades, other formats, the second process and `ddl-cost`."""

import json

import psutil
import pytest

from tests.privacy.test_masks_in_use import hashed, rows
from tests.support.advice import paste
from tests.support.registry import Registry
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_cascades_follow_clear_keys_from_a_parent_that_is_filtered_out(mirror, db):
    db.execute_all(
        "CREATE TABLE accounts (login VARCHAR(9) PRIMARY KEY, shown BOOL)",
        "CREATE TABLE carts (id INT PRIMARY KEY, owner VARCHAR(9), "
        "FOREIGN KEY (owner) REFERENCES accounts (login) ON UPDATE CASCADE ON DELETE SET NULL)",
        "INSERT INTO accounts VALUES ('CLEAR a', 0), ('CLEAR b', 1)",
        "INSERT INTO carts VALUES (1, 'CLEAR a'), (2, 'CLEAR b')",
    )
    mirror.cdc += ["--hash-column", "accounts.login,carts.owner"]
    mirror.cdc += ["--filter", "accounts: shown", "--filter", "carts: owner IS NOT NULL"]
    mirror.run()
    wait_until(lambda: mirror.verify().code == 0, "the snapshots")

    db.execute_all(
        "UPDATE accounts SET login = 'CLEAR c' WHERE NOT shown",
        "DELETE FROM accounts WHERE login = 'CLEAR b'",
    )

    wait_until(lambda: rows(mirror, "carts") == [(1, hashed("CLEAR c"))], "the cascades")
    assert mirror.ops("carts") == [("r", 1), ("u", 1), ("r", 2), ("d", 2)]
    assert "CLEAR" not in mirror.everything()


@pytest.mark.parametrize("format", ["debezium-schemas", "avro"])
@pytest.mark.parametrize(
    "shape", [(), ("--flatten", "--key-columns", "users:mail")], ids=["envelope", "flat"]
)
def test_no_schema_holds_a_default_or_a_label_of_a_masked_column(mirror, db, format, shape):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, mail VARCHAR(9) DEFAULT 'CLEAR d', "
        "faith ENUM('CLEAR a', 'CLEAR b') NOT NULL, ill BOOLEAN DEFAULT TRUE)",
        "INSERT INTO users (id) VALUES (1)",
    )
    with Registry() as registry:
        mirror.cdc += ["--hash-column", "users.mail,users.id", "--mask-column", "users.faith,users.ill"]
        mirror.cdc += ["--format", format, "--truncate-records", *shape]
        mirror.cdc += ["--schema-registry", registry.url] if format == "avro" else []
        mirror.capture()
        db.execute_all(
            "INSERT INTO users (id) VALUES (2)",
            "ALTER TABLE users ALTER mail SET DEFAULT 'CLEAR e'",
            "INSERT INTO users (id) VALUES (3)",
            "TRUNCATE users",
        )
        mirror.capture()

        everything = mirror.everything() + repr(vars(registry))

    assert hashed("CLEAR e") in everything
    assert "CLEAR" not in everything


def test_second_process_masks_and_filters_a_backlog(mirror, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(20))")
    mirror.cdc += ["--hash-column", "t.mail", "--filter", "t: mail LIKE '%77'"]
    mirror.capture()
    fill = "INSERT INTO t WITH RECURSIVE s(n) AS (SELECT %s UNION ALL SELECT n + 1 FROM s WHERE n < %s) "
    fill += "SELECT n, CONCAT('CLEAR ', n) FROM s"
    db.execute("SET cte_max_recursion_depth = 60000")
    db.execute(fill, [1, 60_000])
    running = mirror.relay.start(*mirror.cdc)
    [second] = wait_until(psutil.Process(running.pid).children, "the second process")
    wait_until(lambda: second.status() == psutil.STATUS_SLEEPING and second.cpu_times().user, "its start")
    db.execute(fill, [60_001, 120_000])

    records = mirror.topics.wait_for(mirror.topic("t"), 1200)

    published = {tuple(json.loads(each.value)["after"].values()) for each in records}
    assert published == {(n, hashed(f"CLEAR {n}")) for n in range(77, 120_000, 100)}
    assert second.is_running()


def test_generated_copy_of_a_masked_column_needs_a_decision(mirror, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9), trimmed VARCHAR(9) AS (TRIM(mail)))",
        "INSERT INTO t (id, mail) VALUES (1, 'CLEAR')",
    )

    message = mirror.relay.run(*mirror.cdc, "--drain", "--mask-column", "t.mail").last_words(2)

    assert paste(mirror.relay, message.partition("If it gives")[0], "cdc").code == 0
    assert mirror.ops("t") == [("r", 1)]
    assert "CLEAR" not in mirror.everything()


@pytest.mark.parametrize("clause", ["AS", "DEFAULT"])
def test_computed_copy_that_is_added_later_stops_the_relay(mirror, db, clause):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9))", "INSERT INTO t VALUES (1, 'CLEAR')"
    )
    running = mirror.relay.start(*mirror.cdc, "--mask-column", "t.mail")
    mirror.topics.wait_for(mirror.topic("t"), 1)

    db.execute_all(
        f"ALTER TABLE t ADD trimmed VARCHAR(9) {clause} (CONCAT('<', mail, '>'))",
        "INSERT INTO t (id, mail) VALUES (2, 'CLEAR')",
    )

    assert "t.trimmed is computed from a masked column" in running.wait().last_words(2)
    assert "CLEAR" not in mirror.everything()


def test_function_that_raises_for_a_cascaded_row_stops_the_relay_at_its_snapshot(mirror, db):
    db.execute_all(
        "CREATE TABLE accounts (id INT PRIMARY KEY)",
        "CREATE TABLE carts (id INT PRIMARY KEY, note TEXT, owner INT, "
        "FOREIGN KEY (owner) REFERENCES accounts (id) ON DELETE SET NULL)",
        "INSERT INTO accounts VALUES (1)",
        "INSERT INTO carts VALUES (1, 'CLEAR', 1)",
    )
    running = mirror.relay.start(*mirror.cdc, "--transform", "carts=functions:needs_owner")
    mirror.topics.wait_for(mirror.topic("carts"), 1)

    db.execute("DELETE FROM accounts")

    assert "functions:needs_owner raised TypeError" in running.wait(60).last_words(1)
    assert mirror.ops("carts") == [("r", 1)]
    assert "CLEAR" not in mirror.everything()


def test_key_of_the_users_choice_cannot_be_masked(mirror, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9))")

    result = mirror.relay.run(*mirror.cdc, "--drain", "--mask-column", "t.mail", "--key-columns", "t:mail")

    assert "would give different rows the same key" in result.last_words(2)


def test_ddl_cost_knows_masks_and_filters_without_the_salt(relay, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), c VARCHAR(9))")
    script = ";".join(f"ALTER TABLE t MODIFY {name} VARCHAR(20)" for name in "abc")
    options = ("--db", db.url, "--hash-column", "t.a", "--filter", "t: b = ''", "--json")

    found = [relay.run("ddl-cost", *options, "-e", each).json() for each in script.split(";")]

    assert [each["statements"][0]["costs"][0]["kind"] for each in found] == [
        "snapshot",
        "snapshot",
        "nothing",
    ]


def test_filter_decides_before_the_chosen_key_does(mirror, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9), shown BOOL)",
        "INSERT INTO t VALUES (1, 'CLEAR a', 1), (2, 'CLEAR b', 0)",
    )
    mirror.cdc += ["--hash-column", "t.mail", "--key-columns", "t:mail", "--filter", "t: shown"]
    mirror.cdc += ["--flatten", "--flat-deletes", "rewrite", "--add-field", "op", "--add-header", "table"]
    mirror.cdc += ["--transaction-metadata"]
    mirror.capture()
    # One event, in which a row leaves the filter and the next enters it under the same key.
    db.execute_all("UPDATE t SET shown = NOT shown, mail = 'CLEAR a'", "UPDATE t SET id = id + 10")
    mirror.capture()

    records = mirror.topics.read(mirror.topic("t"))

    assert {json.loads(each.key)["mail"] for each in records} == {hashed("CLEAR a")}
    values = [json.loads(each.value) for each in records]
    assert [(each["__op"], each["id"]) for each in values] == [("r", 1), ("d", 1), ("c", 2), ("u", 12)]
    assert "CLEAR" not in mirror.everything()


def test_routed_table_is_mirrored_verified_and_repaired_with_its_mask_and_filter(mirror, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'CLEAR'), (2, 'CLEAR'), (3, 'CLEAR')",
    )
    mirror.cdc += ["--route", r"(.*)\.t=>$1.people", "--mask-column", "t.mail=1", "--filter", "t: id > 1"]
    mirror.cdc += ["--no-tombstones"]
    mirror.run()
    wait_until(lambda: mirror.verify().code == 0 and "t" in mirror.findings(), "the snapshot")
    db.execute("DELETE FROM t WHERE id = 3")
    wait_until(lambda: rows(mirror, "t") == [(2, "*")], "the delete")
    mirror.target.execute("UPDATE t SET id = 1")

    repair = mirror.verify("--repair", "--brokers", mirror.brokers)

    assert repair.code == 0, repair.output
    assert rows(mirror, "t") == [(2, "*")]
    assert "CLEAR" not in mirror.everything()
