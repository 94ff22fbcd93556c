from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import Command, json_option, option, yes_option
from relay.cli.wiring.output import confirm, print_json, print_table
from relay.core import advice
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput
from relay.core.redact import printable
from relay.mysql.database import Database
from relay.sink.dead_letters import redelivery
from relay.sink.dead_letters.table import DeadLetter, read_dead_letters, read_record
from relay.sink.handlers.applier import Handler
from relay.sink.runtime.discovery import matches
from relay.sink.state import read_identity
from relay.sink.target import TargetConnection
from relay.tools import record_json

_database_options = database_options("RELAY_SINK_DB")
_ids_argument = click.argument("ids", nargs=-1, type=click.IntRange(1, 2**63 - 1), metavar="[ID]...")
# No variable, so that one meant for another command cannot widen or narrow what is discarded.
_all_option = click.option(
    "--all", "everything", is_flag=True, help="All dead letters that the filters leave."
)


def _filters(command: Command) -> Command:
    command = click.option("--topic", "patterns", multiple=True, metavar="PATTERN", help="Only these.")(
        command
    )
    return option("--group", envvar=None, help="Only this sink's.")(command)


@click.group("dead-letters")
def command() -> None:
    """List, show, retry or discard the records that a sink could not apply.

    \b
    relay dead-letters list --db mysql://relay:secret@localhost/mirror
    relay dead-letters retry --db URL 17 18
    """


@command.command("list")
@_database_options
@_filters
@json_option
def list_dead_letters(database: Database, group: str | None, patterns: Sequence[str], as_json: bool) -> None:
    """List the dead letters, oldest first."""
    with _target(database) as target:
        found = _choose(target, (), True, group, patterns)
    if as_json:
        print_json([_fields(dead_letter) for dead_letter in found])
    elif found:
        headings = ["id", "group", "topic", "partition", "offset", "key", "failed_at", "cause"]
        print_table(headings, ([fields[each] for each in headings] for fields in map(_fields, found)))
    else:
        click.echo("No dead letters.")


@command.command()
@_database_options
@click.argument("letter_id", type=click.IntRange(1, 2**63 - 1), metavar="ID")
@json_option
def show(database: Database, letter_id: int, as_json: bool) -> None:
    """Show one dead letter with its headers and value."""
    with _target(database) as target:
        [dead_letter] = _choose(target, [letter_id], False, None, ())
        record = read_record(target.session, dead_letter)
    fields = _fields(dead_letter) | (record_json.as_json([record])[0] if record is not None else {})
    if as_json:
        print_json(fields)
        return
    for name, value in fields.items():
        click.echo(f"{name}: {printable(str(value))}")


@command.command()
@_database_options
@_ids_argument
@_all_option
@_filters
@option("--handler", metavar="MODULE:FUNCTION", help="The sink's handler, if it has one.")
def retry(database: Database, handler: str | None, **choice: Any) -> None:
    """Apply dead letters again, with the events that wait behind them. Sinks may keep running."""
    loaded = None if handler is None else Handler.load(handler, errors_are_bad_records=True)
    with _target(database) as target:
        outcome = redelivery.retry(target, _choose(target, **choice), loaded)
    click.echo(f"{outcome.applied} applied, {outcome.failed} failed again, {outcome.waiting} still waiting.")
    if outcome.failed:
        raise click.exceptions.Exit(FINDINGS_EXIT_CODE)


@command.command()
@_database_options
@_ids_argument
@_all_option
@_filters
@yes_option
def discard(database: Database, yes: bool, **choice: Any) -> None:
    """Give dead letters up. Events that waited behind them remain, to be retried."""
    with _target(database) as target:
        if chosen := _choose(target, **choice):
            confirm(f"Discard {counted(len(chosen), 'dead letter')} unapplied?", yes=yes)
            redelivery.discard(target, chosen)
    click.echo(f"{len(chosen)} discarded.")


@contextmanager
def _target(database: Database) -> Iterator[TargetConnection]:
    with ExitStack() as exits:
        target = TargetConnection(database)
        exits.callback(target.disconnect)
        if read_identity(target.session) is None:
            raise BadInput(f"No sink has run in {database}. Give --db the sink's database.")
        yield target


def _choose(
    target: TargetConnection, ids: Sequence[int], everything: bool, group: str | None, patterns: Sequence[str]
) -> list[DeadLetter]:
    if bool(ids) == everything:
        raise BadInput("Give either the dead letters' ids or --all.")
    session = target.session
    found = read_dead_letters(session, "id IN %s", [ids]) if ids else read_dead_letters(session)
    if missing := sorted(set(ids) - {dead_letter.id for dead_letter in found}):
        raise BadInput(
            f"There is no dead letter {missing[0]}; a later change may have superseded it. "
            f"{advice.command('dead-letters list')} shows those that are open."
        )
    return [each for each in found if group in (None, each.group) and matches(each.topic, patterns or ["*"])]


def _fields(dead_letter: DeadLetter) -> dict[str, Any]:
    key = None if dead_letter.key is None else dead_letter.key.decode(errors="backslashreplace")
    return vars(dead_letter) | {"key": key, "failed_at": dead_letter.failed_at.isoformat(timespec="seconds")}
