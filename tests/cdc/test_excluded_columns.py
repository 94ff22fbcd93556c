"""What an excluded column holds stays out of Kafka, however it or its table is renamed or copied."""

import re
import shlex

import pytest

from tests.support.advice import paste
from tests.support.waiting import wait_until

EXCLUSION = ("--exclude-column", "users.secret")
USERS = ("CREATE TABLE users (id INT PRIMARY KEY, secret TEXT)", "INSERT INTO users VALUES (1, 'hunter2')")
BACKUP = "CREATE TABLE backup (PRIMARY KEY (id)) AS SELECT * FROM users"
VAULTS = ("CREATE TABLE vaults (id INT PRIMARY KEY, secret TEXT)", "INSERT INTO vaults VALUES (1, 'open')")
GHOST = (
    "CREATE TABLE _users_gho LIKE users",
    "ALTER TABLE _users_gho CHANGE secret token TEXT",
    "INSERT INTO _users_gho SELECT * FROM users",
    "RENAME TABLE users TO _users_del, _users_gho TO users",
)
BARE = {(1,): {"id": 1}}


@pytest.fixture
def users(cdc, db):
    db.execute_all(*USERS)
    cdc.drain(*EXCLUSION)


def published(cdc):
    records = [record for topic in cdc.topics.names(cdc.db.name) for record in cdc.topics.read(topic)]
    return b"".join((each.key or b"") + (each.value or b"") for each in records)


def advised_inclusions(result):
    return shlex.split(" ".join(re.findall(r"publish it with (.*)", result.stderr)))


@pytest.mark.parametrize(
    ("statements", "tables"),
    [
        (["ALTER TABLE users RENAME COLUMN SECRET TO former, ADD secret TEXT", BACKUP], ["users", "backup"]),
        (["ALTER TABLE users MODIFY id BIGINT", "RENAME TABLE users TO _users_old, _users_old TO b"], ["b"]),
        ([*GHOST, "RENAME TABLE _users_del TO archive"], ["users", "archive"]),
        (
            [
                "CREATE TABLE _users_new (id INT PRIMARY KEY, token TEXT)",
                "INSERT INTO _users_new SELECT * FROM users",
                "RENAME TABLE users TO _users_old, _users_new TO users",
            ],
            ["users"],
        ),
        (
            [
                "SET sql_log_bin = 0",
                "ALTER TABLE users CHANGE secret token TEXT",
                "SET sql_log_bin = 1",
                "UPDATE users SET token = 'hunter22'",
            ],
            ["users"],
        ),
    ],
    ids=["column", "table", "ghost", "swap", "unlogged"],
)
def test_renamed_or_copied_column_stays_out_and_the_relay_goes_on(users, cdc, db, statements, tables):
    db.execute_all(*statements)

    result = cdc.drain(*EXCLUSION)

    assert [cdc.fold(table) for table in tables] == [BARE] * len(tables)
    assert f"excluded or masked column: {db.name}.{tables[-1]}." in result.stderr
    assert b"hunter2" not in published(cdc)


def test_column_renamed_while_its_table_waits_for_the_first_snapshot_stays_out(cdc, db):
    db.execute_all(*USERS, "LOCK TABLES users WRITE")
    running = cdc.start(*EXCLUSION)
    wait_until(lambda: cdc.topics.names(cdc.schema_topic) and cdc.generation("users"), "a generation")

    db.execute_all("ALTER TABLE users RENAME COLUMN secret TO secret_hash", "UNLOCK TABLES")

    cdc.wait_until_whole("users")
    assert cdc.fold("users") == BARE
    wait_until(
        lambda: (
            f"{db.name}.users.secret_hash"
            in cdc.relay.run("status", "--brokers", cdc.brokers, cdc.name).stdout
        ),
        "a notice",
    )
    running.stop()


def test_new_name_outlives_restarts_snapshots_and_an_outdated_pattern(users, cdc, db):
    db.execute_all(
        BACKUP, "UPDATE users SET secret = 'hunter22'", "ALTER TABLE users CHANGE secret token TEXT"
    )
    cdc.drain("--exclude-column", "users.token")
    assert cdc.resnapshot("--all").code == 0

    cdc.drain()

    assert cdc.fold("backup") == BARE
    assert cdc.fold("users") == BARE
    assert b"hunter2" not in published(cdc)


def test_renames_in_skipped_binlog_let_nothing_out(users, cdc, db):
    db.execute_all("ALTER TABLE users CHANGE secret token TEXT, RENAME TO people")
    move = ("position", "set", "--db", cdc.url, "--brokers", cdc.brokers, "--name", cdc.name, "--yes")
    cdc.relay.ok(*move, "now")

    cdc.drain(*EXCLUSION)

    assert cdc.fold("people") == BARE


def test_renames_in_a_purged_binlog_let_nothing_out(cdc, own_mysql, make_db):
    db = cdc.db = make_db("own", server=own_mysql())
    cdc.url = db.url
    db.execute_all(
        *USERS, "CREATE TABLE cards (n INT PRIMARY KEY, pin TEXT)", "INSERT INTO cards VALUES (1, 'hunter2')"
    )
    options = (*EXCLUSION, "--exclude-column", "cards.pin")
    cdc.drain(*options)
    db.execute_all(
        "RENAME TABLE users TO people",
        "ALTER TABLE cards RENAME COLUMN pin TO code",
        "CREATE TABLE a (PRIMARY KEY (n)) AS SELECT * FROM cards",
        "FLUSH BINARY LOGS",
    )

    def purged():
        db.execute(f"PURGE BINARY LOGS TO '{db.query('SHOW BINARY LOGS')[-1][0]}'")
        return len(db.query("SHOW BINARY LOGS")) == 1

    wait_until(purged, "the purge")
    assert "relay resnapshot" in cdc.refusal(*options)
    assert cdc.resnapshot("--all").code == 0

    cdc.drain(*options)

    assert cdc.fold("people") == BARE
    assert cdc.fold("cards") == cdc.fold("a") == {(1,): {"n": 1}}
    assert b"hunter2" not in published(cdc)


def test_typo_is_refused_at_any_start(cdc, db):
    db.execute_all(*USERS)
    assert "part of the key" in cdc.refusal(*EXCLUSION, "--exclude-column", "users.id")
    assert "users.secert matches no column" in cdc.refusal("--exclude-column", "users.secert")
    cdc.drain(*EXCLUSION)

    assert "users.secert matches no column" in cdc.refusal("--exclude-column", "users.secert")
    assert b"hunter2" not in published(cdc)


def test_unrelated_columns_and_keys_are_published_by_the_printed_option(users, cdc, db):
    db.execute_all(
        *VAULTS, "CREATE TABLE codes (secret CHAR(9) PRIMARY KEY)", "INSERT INTO codes VALUES ('open')"
    )
    result = cdc.drain(*EXCLUSION)
    assert "left out whole" in result.stderr
    assert b"open" not in published(cdc)

    cdc.drain(*EXCLUSION, *advised_inclusions(result))

    cdc.assert_equal("vaults", "codes")
    assert b"hunter2" not in published(cdc)


def test_key_with_an_excluded_name_stops_a_relay_that_could_not_make_up_for_its_rows(users, cdc, db):
    db.execute_all("CREATE TABLE codes (secret CHAR(9) PRIMARY KEY)", "INSERT INTO codes VALUES ('open')")

    message = cdc.refusal(*EXCLUSION, "--snapshot", "never")
    paste(cdc.relay, message[: message.index("If not")], "cdc")

    assert cdc.ops("codes") == [("c", {"secret": "open"})]


def test_published_namesake_stays_published_until_its_table_is_replaced(cdc, db):
    db.execute_all(*VAULTS)
    cdc.drain()
    db.execute_all(*USERS, "ALTER TABLE vaults MODIFY id BIGINT")
    assert f"same name: {db.name}.vaults.secret" in cdc.drain(*EXCLUSION).stderr
    cdc.assert_equal("vaults")

    db.execute_all("DROP TABLE vaults", "RENAME TABLE users TO vaults")
    cdc.drain(*EXCLUSION)

    assert cdc.fold("vaults") == BARE


def test_dropping_the_option_publishes_the_column(users, cdc):
    cdc.drain()

    cdc.assert_equal("users")


def test_column_that_is_plainly_dropped_guards_no_other(users, cdc, db):
    db.execute("ALTER TABLE users DROP secret, ADD note TEXT")

    cdc.drain(*EXCLUSION)

    cdc.assert_equal("users")


def test_values_in_the_text_of_statements_reach_no_topic_and_no_log(users, cdc, db):
    options = (*EXCLUSION, "--log-level", "debug")
    db.execute_all(
        "SET binlog_rows_query_log_events = ON",
        "INSERT INTO users VALUES (2, 'hunter2')",
        "ALTER TABLE users MODIFY secret ENUM('hunter2') DEFAULT 'hunter2' COMMENT 'hunter2'",
        "ALTER TABLE users DROP secret",
        "ALTER TABLE users ADD secret CHAR(9) DEFAULT 'hunter2', ADD CHECK (secret >= 'hunter2')",
        "CREATE INDEX i ON users ((LOWER(secret)))",
        "UPDATE users SET id = 3 WHERE id = 2",
        "SET binlog_format = STATEMENT",
        "INSERT INTO users VALUES (4, 'hunter2')",
    )

    result = cdc.relay.run(*cdc.arguments("--drain", *options))

    assert "as a statement" in result.last_words(1)
    assert cdc.ops("users")[-1] == ("c", {"id": 3})
    assert "hunter2" not in result.output
    assert b"hunter2" not in published(cdc)
    assert not [each for each in cdc.topics.read("relay.status") if b"hunter2" in (each.value or b"")]
