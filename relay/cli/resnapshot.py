import click

from relay.cdc.resnapshot import request_snapshots
from relay.cli.wiring.capture_name_options import capture_name_options
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import option
from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster
from relay.model.patterns import split_patterns


@click.command("resnapshot")
@cluster_options()
@capture_name_options
# Not from RELAY_TABLE, which holds the patterns of `relay cdc`.
@option(
    "--table",
    "patterns",
    multiple=True,
    envvar="RELAY_RESNAPSHOT_TABLE",
    metavar="PATTERN",
    help="Snapshot these tables. Repeat it for more.",
)
@option(
    "--all",
    "everything",
    is_flag=True,
    envvar="RELAY_RESNAPSHOT_ALL",
    help="Snapshot every table. If the binlog or the position is lost, go on from the binlog's end.",
)
def command(cluster: Cluster, name: str, patterns: tuple[str, ...], everything: bool) -> None:
    """Snapshot tables again, each as a new generation of its topic.

    A running relay starts at once, and a stopped one when it next runs.

    \b
    relay resnapshot --name cdc-shop --table shop.orders
    relay resnapshot --name cdc-shop --all
    """
    if bool(patterns) == everything:
        raise BadInput("Say what to snapshot: give either --table PATTERN or --all.")
    tables = request_snapshots(cluster, name, split_patterns(patterns))
    click.echo(f"{name} will snapshot {'every table' if everything else ', '.join(map(str, tables))} again.")
