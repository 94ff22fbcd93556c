import click

from relay.cdc.selection import Selection
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.core.times import duration
from relay.kafka.cluster import Cluster
from relay.model.patterns import split_patterns
from relay.mysql.database import Database
from relay.wait.run import DEFAULT_TIMEOUT, wait


@click.command("wait")
@database_options(flag="source", parameter="source")
@database_options(flag="target", parameter="target")
@cluster_options()
@option("--table", "tables", multiple=True, metavar="PATTERN", help="Wait only for these.  [default: all]")
@option("--exclude-table", "excluded_tables", multiple=True, metavar="PATTERN", help="Leave these out.")
@option("--name", help="The `relay cdc` to wait for.  [default: those that feed the mirror]")
@option("--timeout", type=duration, default=f"{DEFAULT_TIMEOUT:g}s", help="When to give up.")
def command(
    source: Database,
    target: Database,
    cluster: Cluster,
    tables: tuple[str, ...],
    excluded_tables: tuple[str, ...],
    name: str | None,
    timeout: float,
) -> None:
    """Wait until a mirror has all that its source has committed by now.

    It writes nothing. It exits with 0 once the mirror has caught up. If the time runs out first, it names
    the cause and exits with 4.

    \b
    relay wait --source mysql://relay:secret@primary/shop --target URL --brokers localhost:9092
    """
    selection = Selection(source.name, split_patterns(tables), split_patterns(excluded_tables))
    wait(source, target, cluster, selection, name, timeout)
