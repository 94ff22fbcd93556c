"""A command that a message prints works when it is pasted."""

import sys

import pytest

from tests.support.advice import commands_in, paste

# Reads the options as the real command does, and prints the advice in place of running it.
ADVISE = """
import sys, click
from relay.core import advice
from relay.cli.main import relay
click.Command.invoke = lambda self, ctx: ctx.parent and print(eval(sys.argv[1]))
relay.main(sys.argv[2:], prog_name="relay")
"""
URL = "mysql://app:p%40ss@127.0.0.1/my-shop"
DB = "--db mysql://app@127.0.0.1/my-shop"
KAFKA = "--brokers 127.0.0.1:9"


def advised(relay, call, *arguments, env=None):
    result = relay.spawn(sys.executable, "-c", ADVISE, f"advice.{call}", *arguments, env=env).wait()
    [command] = commands_in(result.stdout)
    return command


@pytest.mark.parametrize(
    ("given", "call", "expected"),
    [
        ("cdc", "command('skip', at='b.1:4')", f"skip --at b.1:4 --name cdc-my-2dshop {KAFKA}"),
        ("cdc --name c", "command('resume')", f"resume --name outbox-my-2dshop {DB} {KAFKA}"),
        ("outbox --name o --db-tls required", "command('migrate')", f"migrate {DB} --db-tls required"),
        ("sink", "command('resnapshot', name='c', all=True)", f"resnapshot --name c --all {KAFKA}"),
        ("sink", "command('dead-letters retry', 7)", f"dead-letters retry 7 {DB}"),
        ("sink --kafka-no-tls", "command('status', '-a `b')", f"status {KAFKA} --kafka-no-tls -- '-a `b'"),
        ("sink -X sasl.password=x -X a.b=c", "command('status')", f"status {KAFKA} --kafka-property a.b=c"),
        ("cdc --table a*", "again(table=['b'])", f"cdc {DB} {KAFKA} --table 'a*' --table b"),
        ("outbox --retention 1d", "doctor()", f"doctor outbox {DB} {KAFKA} --retention 1d"),
    ],
)
def test_command_repeats_the_options_that_it_needs_and_no_secret(relay, given, call, expected):
    subcommand, *options = given.split()
    topic = ["--topic", "t"] * (subcommand == "sink")

    command = advised(relay, call, subcommand, "--db", URL, *KAFKA.split(), *options, *topic)

    assert command == f"relay {expected}"


@pytest.mark.parametrize("by_variable", [False, True])
def test_pasted_command_gets_the_password_that_stood_in_the_url(relay, db, by_variable):
    url = db.user(f"ALL ON {db.name}.*", password="it's @ secret")
    options, env = ([], {"RELAY_DB": url}) if by_variable else (["--db", url], {})

    command = advised(relay, "command('migrate')", "outbox", *KAFKA.split(), *options, env=env)
    result = paste(relay, command)

    assert "secret" not in command + result.output
    assert ("Password of" in result.stderr) != by_variable
    assert db.column("SHOW TABLES LIKE 'outbox'") == ["outbox"]
