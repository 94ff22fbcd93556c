import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
import orjson

from relay.cdc.selection import Selection
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import json_option, option
from relay.cli.wiring.output import print_json, print_table
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput
from relay.core.redact import printable
from relay.core.times import duration
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.verify.repair import verify_and_repair
from relay.verify.report import Report, TableReport, repair_command
from relay.verify.run import Options, VerifyProgress, verify


@click.command("verify")
@database_options(flag="source", parameter="source")
@database_options(flag="target", parameter="target")
@option("--table", "tables", multiple=True, metavar="PATTERN", help="Compare only these.  [default: all]")
@option("--exclude-table", "excluded_tables", multiple=True, metavar="PATTERN", help="Leave these out.")
@option(
    "--exclude-column",
    "excluded_columns",
    multiple=True,
    metavar="TABLE.COLUMN",
    help="Leave these out, beside those that the mirror's relay excludes.",
)
@option("--wait", type=duration, default="15s", help="How long a change may take to reach the target.")
@option(
    "--max-keys",
    type=click.IntRange(0, 100_000),
    default=100,
    metavar="N",
    help="Keys to name for each table.",
)
@option("--repair", is_flag=True, help="Have the relay publish the rows that differ, and compare again.")
@cluster_options(required=False)
@json_option
def command(
    source: Database,
    target: Database,
    tables: tuple[str, ...],
    excluded_tables: tuple[str, ...],
    excluded_columns: tuple[str, ...],
    wait: float,
    max_keys: int,
    repair: bool,
    cluster: Cluster | None,
    as_json: bool,
) -> None:
    """Compare a mirror with its source, while both are in use.

    It locks nothing and writes nothing to MySQL. It exits with 0 if they are proved equal, and with 4 if not.
    Only --repair talks to Kafka.

    \b
    relay verify --source mysql://reader:secret@primary/shop --target mysql://reader:secret@replica/shop
    """
    options = Options(Selection(source.name, tables, excluded_tables, excluded_columns), wait, max_keys)
    if repair and cluster is None:
        raise BadInput("--repair reaches the relay through Kafka. Add --brokers, or set RELAY_BROKERS.")
    with _progress_bar() as show:
        if repair and cluster:
            report = verify_and_repair(source, target, cluster, options, show)
        else:
            report = verify(source, target, options, show)
    if as_json:
        print_json(report)
    else:
        _print_report(report, wait, has_repaired=repair)
        if not repair and (advised := repair_command(report)):
            click.echo(f"To repair it{'' if cluster else ', set RELAY_BROKERS and run'}:\n  {advised}")
    sys.exit(0 if report.equal else FINDINGS_EXIT_CODE)


@contextmanager
def _progress_bar() -> Iterator[Callable[[VerifyProgress], None]]:
    if not sys.stderr.isatty():
        yield lambda _status: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,} rows"),
    )
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading the tables", total=None)
        yield lambda status: bar.update(
            task, description=printable(status.doing), completed=status.rows, total=status.estimated_rows + 1
        )


def _print_report(report: Report, wait: float, *, has_repaired: bool) -> None:
    print_table(
        ["table", "rows", "missing", "extra", "different", "result"],
        [
            (
                each.source,
                each.rows,
                each.missing,
                each.extra,
                each.different,
                _result(each),
            )
            for each in report.tables
        ],
    )
    for table in report.tables:
        if lines := list(_details(table, has_repaired)):
            click.echo("\n" + "\n  ".join(map(printable, [table.source, *lines])))
    if report.equal and any(table.not_compared for table in report.tables):
        click.echo("\nNo difference was found in what could be compared.")
    elif report.equal:
        click.echo("\nThe target is equal to its source.")
    elif not any(table.is_damaged for table in report.tables):
        click.echo("\nNo difference was found, but some rows are unproved. Run it again, or raise --wait.")
    else:
        click.echo(
            f"\nThe target differs from its source. Changes had {wait:g} s to arrive: if the sink is further "
            "behind, raise --wait. Leave out tables that are not mirrored with --exclude-table."
        )


def _result(table: TableReport) -> str:
    if table.equal:
        return "equal where compared" if table.not_compared else "equal"
    return "NOT EQUAL" if table.is_damaged else "UNPROVED"


def _details(table: TableReport, has_repaired: bool) -> Iterator[str]:
    if table.repaired:
        published = counted(table.repaired_rows, "row") if table.repaired == "rows" else "a new snapshot"
        yield f"The relay has published {published} to repair it."
    yield from table.problems
    for each in table.differences:
        columns = f" in {', '.join(each.columns)}" if each.columns else ""
        yield f"{each.kind:9} {orjson.dumps(each.key).decode()}{columns}"
    if unnamed := table.differing_rows + table.unproved - len(table.differences):
        yield f"... and {unnamed:,} more; --max-keys names more of them."
    if table.not_rechecked:
        yield f"{table.not_rechecked:,} were counted without a second look, so some may only be on their way."
    if table.unproved:
        yield f"{table.unproved:,} kept changing, and never showed a version seen in the source."
    yield from (f"Not compared: {each}." for each in table.not_compared)
    yield from table.notes
    if has_repaired and table.repair:
        yield "To snapshot it again:"
        yield f"  {table.repair}"
