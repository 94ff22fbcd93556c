"""Masks, filters and functions, through a real relay, sink and `verify`. Each clear value has CLEAR in it."""

import hmac
import json
from datetime import datetime
from decimal import Decimal

import pytest

from tests.privacy.conftest import SALT
from tests.support.advice import paste
from tests.support.waiting import wait_until


def hashed(text):
    return hmac.digest(SALT.encode(), text.encode(), "sha256").hex()


def rows(mirror, table, columns="*"):
    return mirror.target.query(f"SELECT {columns} FROM {table} ORDER BY 1")


def test_mirror_holds_the_masked_values_and_no_clear_one_goes_anywhere(mirror, db):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, mail VARCHAR(9) DEFAULT 'CLEAR d', "
        "born DATE DEFAULT '1999-01-01', "
        "faith ENUM('CLEAR a', 'CLEAR b'), bio TEXT, code CHAR(9), raw BINARY(9), KEY (mail), KEY (bio(50)), "
        "KEY ((mail = 'CLEAR i')))",
        "CREATE TABLE logins (who VARCHAR(9) PRIMARY KEY, n INT)",
        "CREATE TABLE notes (body VARCHAR(9), n INT)",
        "CREATE VIEW chosen AS SELECT id FROM users WHERE mail = 'CLEAR v'",
        "INSERT INTO users VALUES (1, 'CLEAR 1', NULL, 'CLEAR a', 'é😀😀CLEAR', 'ab CLEAR', 'abcCLEAR')",
        "INSERT INTO logins VALUES ('CLEAR 1', 1), ('CLEAR 2', 2), ('CLEAR 3', 3)",
        "INSERT INTO notes VALUES ('CLEAR 1', 1), ('CLEAR 2', 1)",
    )
    mirror.cdc += [
        *("--hash-column", "users.mail,logins.who", "--mask-column", "users.born,users.faith,notes.body=12"),
        *("--truncate-column", "users.bio=4", "--truncate-column", "users.code,users.raw=3"),
        # Slow enough for each chunk to commit by itself, with its cursor.
        *("--chunk-rows", "1", "--snapshot-rate", "4", "--log-level", "debug"),
    ]
    mirror.capture()
    db.execute_all(
        "INSERT INTO users (id) VALUES (2), (3)",
        "UPDATE users SET mail = NULL WHERE id = 3",
        "UPDATE users SET born = '2001-01-01' WHERE id = 1",
        "UPDATE logins SET who = 'CLEAR 4' WHERE n = 1",
        "DELETE FROM logins WHERE n = 2",
        "DELETE FROM notes WHERE body = 'CLEAR 2'",
    )
    mirror.sync()

    stars = "*" * 12
    assert rows(mirror, "users") == [
        (1, hashed("CLEAR 1"), stars, stars, "é😀", "ab ", b"abc"),
        (2, hashed("CLEAR d"), stars, stars, None, None, None),
        (3, None, stars, stars, None, None, None),
    ]
    assert rows(mirror, "logins", "n, who") == [(1, hashed("CLEAR 4")), (3, hashed("CLEAR 3"))]
    assert rows(mirror, "notes", "body, n") == [(stars, 1)]
    result = mirror.verify()
    assert result.code == 0, result.output
    assert "Not compared: the hashes in mail, apart from their length and NULLs." in result.stdout

    mirror.target.execute_all(
        "UPDATE users SET bio = 'é', faith = '*', mail = 'short' WHERE id = 1", "UPDATE logins SET n = 9"
    )
    found = mirror.findings()
    assert found["users"]["differences"] == [
        {"kind": "different", "key": {"id": 1}, "columns": ["mail", "faith", "bio"]}
    ]
    assert (found["logins"]["equal"], found["notes"]["equal"]) == (False, True)
    everything = mirror.everything()
    assert '"after":["gAAAA' in everything  # A cursor in the hashed key was stored.
    assert not [each for each in ("CLEAR", "1999-01-01", "2001-01-01", SALT) if each in everything]


def test_row_that_leaves_a_filter_is_a_delete_and_one_that_enters_is_a_create(mirror, db):
    db.execute_all(
        "CREATE TABLE shops (id INT PRIMARY KEY)",
        "CREATE TABLE orders (id INT PRIMARY KEY, state VARCHAR(9), card VARCHAR(9), shop INT, "
        "FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE)",
        "CREATE TABLE tallies (n INT)",
        "INSERT INTO shops VALUES (1), (2)",
        "INSERT INTO orders VALUES (1, 'paid', 'CLEAR', 1), (2, 'draft', 'CLEAR', 1), (3, NULL, 'CLEAR', 1), "
        "(4, 'paid', 'CLEAR', 2), (5, 'Draft', 'CLEAR', 2), (6, 'paid', 'CLEAR', 1)",
        "INSERT INTO tallies VALUES (1), (1), (0)",
    )
    mirror.cdc += ["--mask-column", "orders.card"]
    mirror.relay.env["RELAY_FILTER"] = "orders: state <> 'draft'\r\ntallies: n > 0\n"
    running = mirror.run()
    wait_until(lambda: mirror.verify().code == 0 and "tallies" in mirror.findings(), "the snapshots")
    db.execute_all(
        "UPDATE orders SET state = IF(id = 1, 'draft', 'paid') WHERE id IN (1, 2)",
        "DELETE FROM shops WHERE id = 2",
        "UPDATE tallies SET n = 1 - n",
    )

    wait_until(lambda: rows(mirror, "tallies", "n") == [(1,)], "the changes")

    assert rows(mirror, "orders") == [(2, "paid", "********", 1), (6, "paid", "********", 1)]
    assert mirror.ops("orders") == [("r", 1), ("d", 1), ("c", 2), ("r", 4), ("d", 4), ("r", 6)]
    assert "The target is equal to its source." in mirror.verify().stdout

    mirror.target.execute_all(
        "DELETE FROM orders WHERE id = 2", "INSERT INTO orders VALUES (1, 'draft', '', 1)"
    )
    repair = mirror.verify("--repair", "--brokers", mirror.brokers)

    assert repair.code == 0, repair.output
    assert "has published 2 rows" in repair.stdout
    assert rows(mirror, "orders", "id, card") == [(2, "********"), (6, "********")]
    assert [each.stop().code for each in running] == [0, 0]
    assert "CLEAR" not in mirror.everything()


def test_function_gets_typed_rows_and_nothing_passes_when_it_raises(mirror, db):
    db.execute_all(
        "CREATE TABLE visits (id INT PRIMARY KEY, note TEXT, price DECIMAL(5,2), "
        "at DATETIME, raw BLOB, doc JSON)",
        "INSERT INTO visits VALUES (1, 'CLEAR', 1.25, '2024-05-01', 'x', '{\"name\": \"CLEAR\", \"n\": 1}')",
    )
    mirror.cdc += ["--transform", "functions:coarsen"]
    mirror.capture()
    db.execute_all(
        "INSERT INTO visits SELECT 2, note, price, at, raw, doc FROM visits",
        "UPDATE visits SET note = 'drop' WHERE id = 1",
        "INSERT INTO visits SELECT 3, 'CLEAR fail', price, at, raw, doc FROM visits WHERE id = 1",
    )

    message = mirror.relay.run(*mirror.cdc, "--drain", "--log-level", "debug").last_words(1)
    mirror.drain()

    assert "--transform functions:coarsen raised ValueError at " in message
    assert "functions.py:" in message
    assert rows(mirror, "visits") == [(2, "", Decimal("2.50"), datetime(2024, 5, 2), b"\xff", '{"n": 1}')]
    assert mirror.findings()["visits"]["equal"]
    mirror.target.execute("UPDATE visits SET id = 7")
    assert [each["kind"] for each in mirror.findings()["visits"]["differences"]] == ["extra"]
    mirror.relay.ok("resnapshot", "--brokers", mirror.brokers, "--name", mirror.name, "--all")
    assert "raised ValueError" in mirror.relay.run(*mirror.cdc, "--drain").last_words(1)
    assert "CLEAR" not in mirror.everything()


def test_renames_and_copies_of_a_masked_column_are_left_out(mirror, db):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, mail VARCHAR(9), n INT)",
        "INSERT INTO users VALUES (1, 'CLEAR 1', 1)",
    )
    mirror.cdc += ["--hash-column", "users.mail", "--mask-column", "users.pin*"]
    mirror.capture()
    first = mirror.generation("users")["number"]
    db.execute_all("ALTER TABLE users RENAME COLUMN n TO m", "UPDATE users SET m = 2")
    mirror.sync()
    assert mirror.generation("users")["number"] == first

    db.execute_all("ALTER TABLE users ADD pin VARCHAR(9) DEFAULT 'CLEAR p'", "CREATE TABLE copy LIKE users")
    db.execute("INSERT INTO copy SELECT * FROM users")
    mirror.sync()
    assert rows(mirror, "users") == [(1, hashed("CLEAR 1"), 2, "********")]
    assert rows(mirror, "copy") == [(1, 2)]

    db.execute_all("ALTER TABLE users RENAME COLUMN mail TO contact", "UPDATE users SET m = 3")
    assert "Left out, as a possible copy or new name" in mirror.capture().stderr
    mirror.drain()
    assert rows(mirror, "users") == [(1, 3, "********")]

    mirror.capture("--hash-column", "users.contact")
    mirror.drain()
    assert rows(mirror, "users") == [(1, hashed("CLEAR 1"), 3, "********")]
    assert "CLEAR" not in mirror.everything()


@pytest.mark.slow
def test_changing_an_option_snapshots_only_the_tables_that_it_bears_on(mirror, db):
    for table in "abc":
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, {table}_text VARCHAR(9))")
        db.execute(f"INSERT INTO {table} VALUES (1, 'x'), (2, 'y')")

    def numbers(*options):
        mirror.capture(*options)
        return [mirror.generation(table)["number"] for table in "abc"]

    options = ("--hash-column", "a.a_text", "--filter")
    first = numbers(*options, "b: id = 1")
    assert numbers(*options, "b: id = 1") == first
    mirror.relay.env["RELAY_HASH_SALT"] = SALT.upper()
    second = numbers(*options, "b: id = 2")
    third = numbers()

    for earlier, later in (first, second), (second, third):
        assert [one == other for one, other in zip(earlier, later, strict=True)] == [False, False, True]
    mirror.drain()
    mirror.assert_equal()


@pytest.mark.slow
def test_ddl_cannot_take_a_table_out_of_its_filter(mirror, db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, mail VARCHAR(9))",
        "INSERT INTO t VALUES (1, 1, 0, 'CLEAR 1'), (2, 0, 1, 'CLEAR 2'), (3, 1, 1, 'CLEAR 3')",
    )
    mirror.cdc += ["--filter", "t: a AND mail <> 'CLEAR 3'", "--mask-column", "t.mail"]
    mirror.sync()
    db.execute("ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a")
    mirror.sync()
    assert rows(mirror, "t", "id") == [(2,)]
    found = mirror.findings()["t"]
    assert (found["equal"], len(found["not_compared"])) == (True, 1)
    assert "CLEAR" not in mirror.everything()

    db.execute("RENAME TABLE t TO u")
    message = mirror.relay.run(*mirror.cdc, "--drain").last_words(1)

    assert "which its --filter does not name" in message
    assert paste(mirror.relay, message.partition("To publish")[0], "cdc").code == 0
    assert not mirror.topics.names(mirror.topic("u"))


@pytest.mark.slow
def test_snapshot_of_a_hashed_key_goes_on_after_a_restart_and_is_repaired_whole(mirror, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    db.execute_many("INSERT INTO t VALUES (%s, %s)", [(n, n) for n in range(60)])
    mirror.cdc += ["--hash-column", "t.id", "--chunk-rows", "5"]
    slow = mirror.relay.start(*mirror.cdc, "--snapshot-rate", "5")
    wait_until(lambda: mirror.topics.names(mirror.topic("t")) and mirror.ops("t"), "the first chunk")
    slow.stop()
    assert mirror.generation("t")["whole_at"] is None

    mirror.sync()

    assert mirror.ops("t") == sorted(("r", hashed(str(n))) for n in range(60))
    mirror.target.execute("DELETE FROM t WHERE n = 7")
    mirror.run()
    wait_until(lambda: mirror.verify("--repair", "--brokers", mirror.brokers).code == 0, "the repair")
    assert len(rows(mirror, "t")) == 60
    positions = mirror.topics.read(f"relay.{mirror.name}.position")
    assert not any(json.loads(each.value)["position"].get("repairs") for each in positions)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--mask-column", "t.id"], "part of the key, which would not stay unique"),
        (["--hash-column", "t.id=v2:SHA-256"], "part of the key, which would not stay unique"),
        (["--mask-column", "t.mial"], "--mask-column t.mial matches no column"),
        (["--filter", "tt: n = 1"], "--filter names tt, which matches no table"),
        (["--filter", "t: m = 1"], "names the column m, which is missing or excluded"),
        (["--filter", "t: n = 1", "--exclude-column", "t.n"], "missing or excluded"),
        (["--mask-column", "e.payload", "--outbox-table", "e"], "outbox events are published as they are"),
    ],
)
def test_option_that_cannot_do_its_job_is_refused_before_any_row_is_published(mirror, db, options, words):
    db.execute_all(
        "CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, mail TEXT, n INT)",
        "CREATE TABLE e (id INT PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload TEXT)",
        "INSERT INTO t VALUES ('a', 'b', 1)",
    )

    assert words in mirror.relay.run(*mirror.cdc, "--drain", *options).last_words(1, 2)
    assert not mirror.topics.names(mirror.topic(""))
