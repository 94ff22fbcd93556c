import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import click

from relay.cdc.ddl.dialect import Dialect
from relay.cdc.ddl.forecast import Cost, Forecast
from relay.cdc.ddl.script import split_script
from relay.cdc.privacy import Privacy
from relay.cdc.selection import Selection
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import file_name, json_option, option
from relay.cli.wiring.output import print_json
from relay.cli.wiring.privacy_options import privacy_from, privacy_options
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput
from relay.core.files import read_text
from relay.core.redact import printable
from relay.model.patterns import split_patterns
from relay.mysql.database import Database

_LARGEST_FILE_MB = 16
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class _Judged:
    file: str
    line: int
    statement: str
    costs: list[Cost]


@click.command("ddl-cost")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=file_name)
@option("-e", "--statement", metavar="SQL", help="Judge this, in place of a file.")
@database_options()
@option("--table", "tables", multiple=True, metavar="PATTERN", help="As the relay has it.")
@option("--exclude-table", "excluded_tables", multiple=True, metavar="PATTERN", help="As the relay has it.")
@option("--exclude-column", "excluded_columns", multiple=True, metavar="PATTERN", help="As the relay has it.")
@option(
    "--format",
    "record_format",
    type=click.Choice(["json", "debezium", "debezium-schemas", "avro"]),
    default="json",
    help="As the relay has it.",
)
@privacy_options
@json_option
def command(
    files: tuple[str, ...],
    statement: str | None,
    database: Database,
    tables: tuple[str, ...],
    excluded_tables: tuple[str, ...],
    excluded_columns: tuple[str, ...],
    record_format: str,
    as_json: bool,
    **privacy: Any,
) -> None:
    """Say what a migration would cost `relay cdc`: nothing, or a snapshot of about so many rows.

    It runs none of the statements, and changes nothing. It exits with 4 if one needs a snapshot, or may.
    The file - is standard input.

    \b
    relay ddl-cost --db mysql://relay:secret@localhost/shop migration.sql
    relay ddl-cost -e 'ALTER TABLE orders MODIFY note VARCHAR(500)'
    python manage.py sqlmigrate shop 0042 | relay ddl-cost -
    """
    if bool(files) == (statement is not None):
        raise BadInput("Give files of SQL, or - for standard input, or else a statement with -e.")
    scripts = [("-e", statement)] if statement is not None else [_read(file) for file in files]
    for name, text in scripts:
        if not text.strip():
            raise BadInput(f"{name} is empty. Check whatever should have written the SQL.")
    selection = Selection(
        database.name,
        split_patterns(tables),
        split_patterns(excluded_tables),
        split_patterns(excluded_columns),
    )
    judged = list(
        _judge(
            database, selection, record_format, privacy_from(database.name, privacy, hashes=False), scripts
        )
    )
    costs = [cost for each in judged for cost in each.costs]
    if as_json:
        print_json({"statements": judged})
    else:
        for each in judged:
            click.echo(printable(f"{each.file}:{each.line}  {each.statement}"))
            for cost in each.costs:
                click.echo(printable(f"    {_sentence(cost)}"))
        click.echo(f"\n{_summary(costs)}")
    sys.exit(FINDINGS_EXIT_CODE if any(each.kind in ("snapshot", "unknown") for each in costs) else 0)


def _read(file: str) -> tuple[str, str]:
    name, path = ("stdin", "/dev/stdin") if file == "-" else (file, file)
    return name, read_text(path, largest_mb=_LARGEST_FILE_MB)


def _judge(
    database: Database,
    selection: Selection,
    record_format: str,
    privacy: Privacy,
    scripts: list[tuple[str, str]],
) -> Iterator[_Judged]:
    with database.connect() as session:
        forecast = Forecast(session, selection, record_format, privacy)
        for file, text in scripts:
            with database.connect() as own:
                dialect = Dialect(own, database.name)
                for statement in split_script(text, file, dialect.quoting):
                    if tokens := dialect.read(statement):
                        costs = forecast.costs(tokens, dialect.database, dialect.sql_mode)
                        # Any other statement may hold a password, or a row's values.
                        shown = statement.sql if costs[0].table else f"{tokens[0].text} …"
                        shown = textwrap.shorten(shown[:1000], _SHOWN_CHARACTERS, placeholder=" …")
                        yield _Judged(file, statement.line, shown, costs)


def _sentence(cost: Cost) -> str:
    rows = "all its rows" if cost.rows is None else f"about {counted(cost.rows, 'row')}"
    price = {
        "nothing": "nothing",
        "records": "a record for each row that it writes",
        "snapshot": f"a SNAPSHOT of {rows}",
        "unknown": "UNKNOWN",
    }[cost.kind]
    table = f"{cost.table}: " if cost.table else ""
    return f"{table}{price}{f', because {cost.reason}' if cost.reason else ''}."


def _summary(costs: list[Cost]) -> str:
    # A table's new snapshot replaces the one in progress, so each table counts once.
    rows = {each.table: each.rows for each in costs if each.kind == "snapshot"}
    unknown = sum(each.kind == "unknown" for each in costs)
    sentences = []
    if rows:
        amount = "at least" if None in rows.values() else "about"
        total = counted(sum(filter(None, rows.values())), "row")
        sentences.append(f"In all: a snapshot of {counted(len(rows), 'table')}, {amount} {total}.")
    if unknown:
        sentences.append(f"{counted(unknown, 'cost is', 'costs are')} unknown.")
    return " ".join(sentences) or "In all: no snapshot."
