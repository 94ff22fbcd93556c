import click

from relay.binlog.position import FileOffset, parse_file_offset
from relay.cdc.steering import skip
from relay.cli.capture_name_options import capture_name_options
from relay.cli.cluster_options import cluster_options
from relay.cli.options import option
from relay.kafka.cluster import Cluster


@click.command("skip")
@cluster_options()
@capture_name_options
@option("--at", type=parse_file_offset, required=True, metavar="FILE:OFFSET", help="As the error gives it.")
# Not from RELAY_TABLE, which holds the patterns of `relay cdc`.
@option(
    "--table", envvar="RELAY_SKIP_TABLE", metavar="DATABASE.TABLE", help="Leave out only this table's rows."
)
def command(cluster: Cluster, name: str, at: FileOffset, table: str | None) -> None:
    """Leave out a transaction that stopped `relay cdc`.

    The tables that it changed get a new snapshot, so that mirrors come out right.

    \b
    relay skip --name cdc-shop --at binlog.000042:1337 --table shop.orders
    """
    if table is not None and "." not in table:
        raise click.BadParameter(f"Write it with its database, as in shop.{table}.", param_hint="--table")
    skip(cluster, name, at, table)
    click.echo(f"{name} will leave out {f'the rows of {table} in ' if table else ''}the transaction at {at}.")
