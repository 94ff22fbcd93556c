import textwrap
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from itertools import pairwise
from typing import Any

import click

from relay.cli import cdc, outbox, sink
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import json_option, read_config_file
from relay.cli.wiring.output import print_json
from relay.cli.wiring.publishing_options import publishing_options
from relay.cli.wiring.service import Service
from relay.core import advice
from relay.core.backoff import Backoff
from relay.core.checks import fault
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput
from relay.core.kafka_names import relay_name
from relay.core.redact import printable
from relay.doctor.capture import CaptureChecks
from relay.doctor.outbox import OutboxChecks, has_no_outbox
from relay.doctor.registry import AvroChecks
from relay.doctor.run import Entry, run_suites
from relay.doctor.sink import SinkChecks
from relay.doctor.suite import CheckSuite
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.routing import Router
from relay.publish.loop import Publishing

# The options that `relay sink` gathers into other objects than its settings.
_NOT_PLANNED = {"retry_delay", "max_retry_delay", "max_retries", *(each.name for each in fields(Service))}
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


class _Doctor(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            if names := _configured(ctx, args):
                ctx.exit(max(self._check(ctx, name, args) for name in names))
            args = ["source", *args]
        return super().parse_args(ctx, args)

    def _check(self, ctx: click.Context, name: str, args: list[str]) -> int:
        check = self.commands[name]
        with check.make_context(name, list(args), parent=ctx) as context:
            return int(check.invoke(context))


def _configured(ctx: click.Context, args: list[str]) -> list[str]:
    """The commands to check that have a table in the file of --config."""
    words = [word for each in args for word in (each.split("=", 1) if each.startswith("--") else [each])]
    file = read_config_file(ctx, [value for flag, value in pairwise(words) if flag == "--config"])
    return [name for name in ("outbox", "cdc", "sink") if file and file.has_table(name)]


@click.group("doctor", cls=_Doctor)
def command() -> None:
    """Check settings, grants and ACLs, and print the fixes. Nothing is changed.

    Put `doctor` before a command, with all its options. Exits 4 if there is a problem.

    \b
    relay doctor --db URL --brokers HOSTS
    relay doctor cdc --db URL --brokers HOSTS --table 'shop.order*'
    relay doctor sink --db URL --brokers HOSTS --topic 'cdc.shop.*'
    relay doctor --config relay.toml
    """


def _like(name: str, *commands: click.Command) -> Callable[[Callable[..., int]], None]:
    """Adds a subcommand with the same option objects as these commands, so that no copy can fall behind."""

    def add(check: Callable[..., int]) -> None:
        options = {each.name: each for real in commands for each in real.params}
        added = click.Command(name, params=list(options.values()), callback=check, help=check.__doc__)
        command.add_command(json_option(added))  # type: ignore[arg-type]

    return add


def _outbox(database: Database, publishing: Publishing, options: dict[str, Any]) -> CheckSuite:
    name = relay_name(options["name"], OutboxChecks.kind, database.name)
    return OutboxChecks(name, Router(options["topic_template"]), publishing.exactly_once)


def _capture(database: Database, publishing: Publishing, options: dict[str, Any]) -> CheckSuite:
    name = relay_name(options["name"], CaptureChecks.kind, database.name)
    settings = cdc.settings_from(database, options)
    if settings.avro:
        return AvroChecks(name, settings, publishing.exactly_once, avro=settings.avro)
    return CaptureChecks(name, settings, publishing.exactly_once)


@_like("source", outbox.command, cdc.command)
@database_options()
@cluster_options()
@publishing_options
def _both(database: Database, cluster: Cluster, publishing: Publishing, as_json: bool, **options: Any) -> int:
    """Check for both `relay outbox` and `relay cdc`. This is the default."""
    if options["name"]:
        raise BadInput("A --name belongs to one command. Write outbox or cdc after the word doctor.")
    suites, notes = [_capture(database, publishing, options)], []
    if has_no_outbox(database):
        migrate = advice.command_line("migrate")
        notes.append(("outbox", fault("outbox", "There is no outbox table.", migrate, fatal=False)))
    else:
        suites.insert(0, _outbox(database, publishing, options))
    return _report([*run_suites(suites, database, cluster, publishing), *notes], as_json)


@_like("outbox", outbox.command)
@database_options()
@cluster_options()
@publishing_options
def _for_outbox(
    database: Database, cluster: Cluster, publishing: Publishing, as_json: bool, **options: Any
) -> int:
    """Check for `relay outbox`."""
    suite = _outbox(database, publishing, options)
    return _report(list(run_suites([suite], database, cluster, publishing)), as_json)


@_like("cdc", cdc.command)
@database_options()
@cluster_options()
@publishing_options
def _for_cdc(
    database: Database, cluster: Cluster, publishing: Publishing, as_json: bool, **options: Any
) -> int:
    """Check for `relay cdc`."""
    suite = _capture(database, publishing, options)
    return _report(list(run_suites([suite], database, cluster, publishing)), as_json)


@_like("sink", sink.command)
@database_options("RELAY_SINK_DB")
@cluster_options()
def _for_sink(database: Database, cluster: Cluster, as_json: bool, **options: Any) -> int:
    """Check for `relay sink`."""
    own = {name: options[name] for name in options.keys() - _NOT_PLANNED}
    own["backoff"] = Backoff()
    settings, destination = sink.plan_from(database, **own)
    suite = SinkChecks(settings, destination)
    return _report(list(run_suites([suite], database, cluster, Publishing(exactly_once=False))), as_json)


def _report(entries: Sequence[Entry], as_json: bool) -> int:
    levels = [check.level for _, check in entries]
    if as_json:
        checks = [{"command": kind, **asdict(check)} for kind, check in entries]
        print_json({"ok": "problem" not in levels, "checks": checks})
    else:
        _print(entries)
        problems, warnings = (counted(levels.count(level), level) for level in ("problem", "warning"))
        click.echo(f"\n{problems}, {warnings}.")
    return FINDINGS_EXIT_CODE if "problem" in levels else 0


def _print(entries: Sequence[Entry]) -> None:
    heading = None
    for kind, check in entries:
        if kind != heading:
            heading = kind
            click.secho(f"\nFor relay {kind}", bold=True)
        level = click.style(f"{check.level:<8}", fg=_COLOURS[check.level])
        click.echo(f"{level} {check.subject:<12} {printable(check.message)}")
        if check.fix:
            click.echo(textwrap.indent("\n".join(map(printable, check.fix.splitlines())), " " * 22))
