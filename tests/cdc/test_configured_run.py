"""`relay cdc`, its advice and `relay doctor`, with nothing but a file."""

import pytest

from relay.core.redact import url_without_secrets
from tests.cdc.test_excluded_columns import USERS, published
from tests.support.advice import paste


@pytest.fixture
def configure(cdc, mysql, tmp_path):
    def configure(more):
        (tmp_path / "password").write_text(mysql.password)
        (tmp_path / "relay.toml").write_text(
            f"brokers = '{cdc.brokers}'\n[cdc]\ndb = '{url_without_secrets(cdc.url)}'\n"
            f"db-password-file = 'password'\nname = '{cdc.name}'\n{more}"
        )
        return "--config", tmp_path / "relay.toml"

    return configure


def test_relay_doctor_and_printed_advice_work_from_the_file(cdc, db, relay, configure):
    db.execute_all(*USERS, "CREATE TABLE cards (id INT PRIMARY KEY)", "INSERT INTO cards VALUES (1)")
    config = configure("exclude-column = '/.*\\.users\\.SEC\\w+/'\nexclude-table = 'cards'")
    assert "For relay cdc" in relay.ok("doctor", *config).stdout
    relay.ok("cdc", *config, "--drain")
    db.execute_all("RENAME TABLE cards TO wallets", "INSERT INTO wallets VALUES (2)")

    message = relay.run("cdc", *config, "--drain").last_words(1)
    paste(relay, message, "cdc --config")

    assert set(cdc.generations()) == {"users"}
    assert cdc.changes("users")
    assert b"hunter2" not in published(cdc)


def test_only_the_listed_columns_are_published(cdc, db, relay, configure):
    db.execute_all(
        "CREATE TABLE a (id INT PRIMARY KEY, x INT, y INT)",
        "CREATE TABLE b (id INT PRIMARY KEY, x INT, y INT)",
        "INSERT INTO a VALUES (1, 2, 3)",
        "INSERT INTO b VALUES (1, 2, 3)",
    )
    config = configure("only-column = ['*.id', 'a.x', '/.*\\.b\\.y/']")
    relay.ok("cdc", *config, "--drain")
    db.execute_all("ALTER TABLE a ADD COLUMN z INT", "INSERT INTO a VALUES (4, 5, 6, 7)")

    relay.ok("cdc", *config, "--drain")

    assert cdc.ops("a") == [("r", {"id": 1, "x": 2}), ("c", {"id": 4, "x": 5})]
    assert cdc.ops("b") == [("r", {"id": 1, "y": 3})]


def test_regex_that_lacks_its_database_is_refused_before_anything_is_published(cdc, db):
    db.execute_all(*USERS)

    assert "matches no column" in cdc.refusal("--exclude-column", r"/users\.secret/")
    assert cdc.topic("users") not in cdc.topics.names(db.name)


def test_doctor_checks_each_command_that_the_file_has(cdc, make_db, relay, configure):
    target = url_without_secrets(make_db("mirror").url)
    sink = f"[sink]\ndb = '{target}'\ndb-password-file = 'password'\ntopic = '{cdc.topic('*')}'"

    report = relay.run("doctor", *configure(sink)).stdout

    headings = [line for line in report.splitlines() if line.startswith("For relay")]
    assert headings == ["For relay cdc", "For relay sink"]
