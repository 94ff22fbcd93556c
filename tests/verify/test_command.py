"""`relay verify` as users run it."""

import os
import pty
import shlex
import subprocess

from tests.support.commands import RELAY
from tests.support.waiting import TIMEOUT

ODD = "o`d %s 'é"


def test_it_exits_with_zero_only_when_equal_and_needs_only_select(relay, both):
    table = "`" + ODD.replace("`", "``") + "`"
    both.execute(
        f"CREATE TABLE {table} ({table} INT PRIMARY KEY, v TEXT)",
        f"INSERT INTO {table} VALUES (1, 'private')",
    )
    source, target = (db.user(f"SELECT ON {db.name}.*") for db in (both.source, both.target))
    command = ["verify", "--source", source, "--target", target, "--wait", "0"]
    assert "is equal to its source" in relay.ok(*command).stdout

    both.target.execute(f"UPDATE {table} SET v = NULL")
    text, data = relay.run(*command), relay.run(*command, "--json")

    assert (text.code, data.code) == (4, 4)
    assert f'different {{"{ODD}":1}} in v' in text.stdout
    assert data.json()["tables"][0]["differences"] == [
        {"kind": "different", "key": {ODD: 1}, "columns": ["v"]}
    ]
    assert "private" not in text.output + data.output


def test_missing_tables_and_columns_are_named_and_can_be_left_out(relay, both):
    both.source.execute_all(
        "CREATE TABLE lost (id INT PRIMARY KEY)",
        "CREATE TABLE narrow (id INT PRIMARY KEY, gone INT)",
        "CREATE TABLE rekeyed (a INT PRIMARY KEY, b INT)",
        "CREATE TABLE outbox (id INT PRIMARY KEY)",
    )
    both.target.execute_all(
        "CREATE TABLE narrow (id INT PRIMARY KEY, added INT)",
        "CREATE TABLE rekeyed (a INT, b INT PRIMARY KEY)",
        "CREATE TABLE stray (id INT PRIMARY KEY)",
    )

    result = relay.run("verify", *both.urls, "--wait", "0", "--json")

    assert result.code == 4
    assert {each["source"].partition(".")[2]: each["problems"] for each in result.json()["tables"]} == {
        "lost": ["The target has no such table, or its user may not read it."],
        "narrow": ["The target has no column gone.", "The source has no column added."],
        "rekeyed": ["The key is (a) in the source, but (b) in the target."],
        "stray": ["The source has no such table, or its user may not read it."],
    }
    relay.ok(
        "verify",
        *both.urls,
        "--table",
        "n*",
        "--exclude-column",
        "narrow.gone",
        "--exclude-column",
        "*.added",
    )


def test_comparison_that_would_prove_nothing_is_refused(relay, both):
    nothing = relay.run("verify", *both.urls)
    both.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    typo = relay.run("verify", *both.urls, "--table", "t", "--table", "typo")
    itself = relay.run("verify", "--source", both.source.url, "--target", both.source.url)

    assert [each.code for each in (nothing, typo, itself)] == [2, 2, 2]
    assert "--table typo matches no table" in typo.stderr


def test_terminal_gets_a_progress_bar(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    both.insert_numbers(1234)
    ours, theirs = pty.openpty()

    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    subprocess.run([RELAY, "verify", *both.urls], stderr=theirs, env=environment, timeout=TIMEOUT, check=True)

    assert b"1,234 rows" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_real_mirror_is_equal_without_its_excluded_column_and_the_named_command_repairs_it(
    relay, kafka, both, name
):
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    both.source.execute_all(
        "CREATE TABLE `my users` (name VARCHAR(9) CHARSET latin1 PRIMARY KEY, age INT, secret TEXT)",
        "INSERT INTO `my users` VALUES ('ann', 1, 's'), ('Bob', 2, 's'), ('cy', 3, 's')",
    )
    both.target.execute("CREATE TABLE read_model (id INT PRIMARY KEY)")

    def mirror():
        relay.ok("cdc", "--db", both.source.url, "--exclude-column", "*.secret", "--drain")
        relay.ok(
            "sink",
            "--db",
            both.target.url,
            "--topic",
            f"cdc.{both.source.name}.*",
            "--group",
            name,
            "--drain",
        )

    mirror()
    relay.ok("verify", *both.urls)
    both.target.execute("DELETE FROM `my users` WHERE name = 'Bob'")
    [table] = relay.run("verify", *both.urls, "--wait", "0", "--json").json()["tables"]
    assert table["differences"] == [{"kind": "missing", "key": {"name": "Bob"}, "columns": []}]

    relay.ok(*shlex.split(table["repair"])[1:])
    mirror()

    relay.ok("verify", *both.urls)
