"""What an excluded column holds stays out of Kafka, whatever the column or its table is renamed to."""

import pytest

EXCLUSION = ("--exclude-column", "users.secret")
GHOST = (
    "CREATE TABLE _users_gho LIKE users",
    "ALTER TABLE _users_gho CHANGE secret token TEXT",
    "INSERT INTO _users_gho SELECT * FROM users",
    "RENAME TABLE users TO _users_del, _users_gho TO users",
)


@pytest.fixture(autouse=True)
def users(cdc, db):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, secret TEXT)", "INSERT INTO users VALUES (1, 'hunter2')"
    )
    cdc.drain(*EXCLUSION)


def published(cdc):
    topics = cdc.topics.names(cdc.db.name)
    return b"".join(record.value or b"" for topic in topics for record in cdc.topics.read(topic))


@pytest.mark.parametrize(
    ("statements", "table", "column"),
    [
        (["ALTER TABLE users RENAME COLUMN SECRET TO former, ADD secret TEXT"], "users", "former"),
        (
            ["ALTER TABLE users MODIFY id BIGINT", "RENAME TABLE users TO _users_old, _users_old TO b"],
            "b",
            "secret",
        ),
        (GHOST, "users", "token"),
    ],
    ids=["column", "table", "ghost"],
)
def test_renamed_column_stops_the_relay_until_its_new_name_is_excluded(cdc, db, statements, table, column):
    db.execute_all(*statements)

    assert f"--exclude-column {db.name}.{table}.{column}" in cdc.refusal(*EXCLUSION)
    cdc.drain(*EXCLUSION, "--exclude-column", f"{db.name}.{table}.{column}")

    assert cdc.fold(table) == {(1,): {"id": 1}}
    assert b"hunter2" not in published(cdc)


def test_column_that_is_plainly_dropped_stops_nothing(cdc, db):
    db.execute("ALTER TABLE users DROP secret, ADD note TEXT")

    cdc.drain(*EXCLUSION)

    cdc.assert_equal("users")


def test_snapshot_by_name_confirms_that_a_new_column_is_another(cdc, db):
    db.execute_all("DROP TABLE users", "CREATE TABLE users (id INT PRIMARY KEY, note TEXT)")
    db.execute("INSERT INTO users VALUES (1, 'public')")
    assert f"relay resnapshot --name {cdc.name} --table {db.name}.users" in cdc.refusal(*EXCLUSION)

    assert cdc.resnapshot("--table", f"{db.name}.users").code == 0
    cdc.drain(*EXCLUSION)

    cdc.assert_equal("users")


def test_values_in_the_text_of_statements_reach_no_topic_and_no_log(cdc, db):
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
