"""Mistakes in how a command is started: its variables, its options and its standard streams."""

import re
from pathlib import Path

import pytest

from scripts.servers.process import RELAY
from tests.support.outbox import INSERT

MIGRATE_SQL = ("migrate", "--sql")


def redirected(relay, redirection, *arguments):
    return relay.spawn("sh", "-c", f'exec "$@" {redirection}', "sh", RELAY, *arguments).wait()


@pytest.mark.parametrize(
    ("command", "wrong", "right"),
    [
        ("cdc", "RELAY_EXCLUDE_COLUMNS", "RELAY_EXCLUDE_COLUMN"),
        ("doctor", "RELAY_EXCLUDE_COLUMNS", "RELAY_EXCLUDE_COLUMN"),
        ("topics list", "RELAY_KAFKA_PASSWD", "RELAY_KAFKA_PASSWORD"),
        ("verify", "relay_exclude_table", "RELAY_EXCLUDE_TABLE"),
    ],
)
def test_misspelt_variable_is_refused_with_the_nearest_name(relay, command, wrong, right):
    message = relay.run(*command.split(), env={wrong: "hidden"}).last_words(2)

    assert re.findall(r"(?i)RELAY_\w+", message) == [wrong, right]
    assert "hidden" not in message


def test_variables_of_kubernetes_and_of_other_commands_pass(relay):
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    ours = set(re.findall(r"`(RELAY_\w+)`", manual)) - {"RELAY_EXCLUDE_COLUMNS"}
    others = {name for name in ours if not re.match("RELAY_(CONFIG|DB|SQL|MAX_EVENT_BYTES)", name)}
    service = ["PORT", "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_80_TCP", "PORT_80_TCP_ADDR"]
    kubernetes = [f"{name}_{ending}" for name in ("RELAY", "RELAY_UI") for ending in service]
    secrets = ["RELAY_DB_PASSWORD", "RELAY_SINK_DB_KEY_PASSWORD", "RELAY_TARGET_KAFKA_PASSWORD"]

    result = relay.ok(*MIGRATE_SQL, env=dict.fromkeys([*others, *kubernetes, *secrets, "relay_pid"], "1"))

    assert "CREATE TABLE" in result.stdout


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("outbox --db mysql://u:hidden@127.0.0.1/a --db=mysql://u:hidden@127.0.0.1/b", "--db"),
        ("doctor --name a --name b", "--name"),
        ("sink --table a --table b", "--table"),
        ("dead-letters list --group a --group b", "--group"),
        ("topics list --kafka-tls --kafka-no-tls", "--kafka-no-tls"),
    ],
)
def test_option_with_two_values_is_refused(relay, words, named):
    message = relay.spawn(RELAY, *words.split()).wait().last_words(2)

    assert (named in message, "more than once" in message, "hidden" in message) == (True, True, False)


def test_option_may_be_repeated_with_the_same_value(relay):
    twice = ["--max-event-bytes", "54321"] * 2

    assert "54321" in relay.spawn(RELAY, *MIGRATE_SQL, "--sql", *twice).wait().stdout


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "<&- >&- 2>&-", ">/dev/full"])
def test_relay_publishes_although_its_log_is_lost(relay, db, kafka, topics, name, redirection):
    relay.env = {"RELAY_DB": db.url, "RELAY_BROKERS": kafka.bootstrap}
    relay.ok("migrate")
    db.execute(INSERT, [name, "7", "{}"])

    result = redirected(relay, redirection, "outbox", "--drain")

    assert (result.code, result.stdout) == (0, "")
    assert [record.key for record in topics.read(f"outbox.event.{name}")] == [b"7"]


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_output_that_cannot_be_written_is_one_line(relay, kafka, name, redirection):
    relay.env = {"RELAY_BROKERS": kafka.bootstrap}
    relay.ok("produce", name, stdin="a\n")

    for command in (["consume", name, "--drain"], ["topics", "list", "--json"], MIGRATE_SQL, ["--help"]):
        result = redirected(relay, redirection, *command)
        [line] = result.stderr.splitlines()
        assert (result.code, "Standard output cannot be written" in line) == (1, True)


def test_refusal_keeps_its_exit_code_when_it_cannot_be_shown(relay):
    assert redirected(relay, "2>/dev/full", "outbox").code == 2
