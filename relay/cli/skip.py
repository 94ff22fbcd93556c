import click

from relay.binlog.position import FileOffset, parse_file_offset
from relay.cdc.position_commands import accept_loss, skip, skip_event
from relay.cli.wiring.capture_name_options import capture_name_options
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import option
from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster


@click.command("skip")
@cluster_options()
@capture_name_options
@option("--at", type=parse_file_offset, metavar="FILE:OFFSET", help="As the error gives it.")
# Not from RELAY_TABLE, which holds the patterns of `relay cdc`.
@option(
    "--table", envvar="RELAY_SKIP_TABLE", metavar="DATABASE.TABLE", help="Leave out only this table's rows."
)
@option("--event", metavar="EVENT_ID", help="Leave out this outbox event.")
@option(
    "--accept-loss",
    "lossy_table",
    metavar="DATABASE.TABLE",
    help="Go on although events of this outbox table may be gone.",
)
def command(
    cluster: Cluster,
    name: str,
    at: FileOffset | None,
    table: str | None,
    event: str | None,
    lossy_table: str | None,
) -> None:
    """Leave out a transaction or an event that stopped `relay cdc`.

    The tables that the transaction changed get a new snapshot, so that mirrors come out right,
    and its outbox events are sent from their table.

    \b
    relay skip --name cdc-shop --at binlog.000042:1337 --table shop.orders
    relay skip --name cdc-shop --accept-loss shop.outbox
    """
    if [at, event, lossy_table].count(None) != 2 or (table and not at):
        raise BadInput("Give one of --at, --event and --accept-loss, as the relay's error does.")
    if table is not None and "." not in table:
        raise click.BadParameter(f"Write it with its database, as in shop.{table}.", param_hint="--table")
    if at:
        skip(cluster, name, at, table)
        part = f"the rows of {table} in " if table else ""
        click.echo(f"{name} will leave out {part}the transaction at {at}.")
    elif event is not None:
        skip_event(cluster, name, event)
        click.echo(f"{name} will leave out the event {event}.")
    elif lossy_table is not None:
        accept_loss(cluster, name, lossy_table)
        click.echo(f"{name} will go on with the events that {lossy_table} still holds.")
