import click

from relay.binlog.position import StartAt, StreamPosition, parse_start_at
from relay.cdc.position_commands import set_position, stream_position
from relay.cdc.settings import KIND
from relay.cli.wiring.capture_name_options import capture_name_options
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import json_option, option, yes_option
from relay.cli.wiring.output import confirm, print_json
from relay.cli.wiring.publishing_options import name_option
from relay.core.kafka_names import relay_name
from relay.core.redact import printable
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database


@click.group("position")
def command() -> None:
    """Show or set the binlog position of a `relay cdc`."""


@command.command("show")
@cluster_options()
@capture_name_options
@json_option
def show(cluster: Cluster, name: str, as_json: bool) -> None:
    """Print the committed position.

    \b
    relay position show --name cdc-shop --brokers localhost:9092
    """
    position = stream_position(cluster, name)
    if as_json:
        print_json(position)
    else:
        _print(position)


def _target(text: str) -> StartAt | None:
    return None if text.strip().lower() == "now" else parse_start_at(text)


@command.command("set")
@click.argument("target", type=_target, required=True, metavar="GTID_SET|FILE:OFFSET|now")
@database_options()
@cluster_options()
@name_option
@option(
    "--same-place",
    is_flag=True,
    help="The new position is the old one on another server, so no table needs a new snapshot.",
)
@yes_option
def set_(
    target: StartAt | None,
    database: Database,
    cluster: Cluster,
    name: str | None,
    same_place: bool,
    yes: bool,
) -> None:
    """Move the position. A running relay goes on from there.

    Moving forward loses changes and moving back repeats them, so every table gets a new snapshot.

    \b
    relay position set binlog.000042:1337 --same-place
    relay position set 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5
    """
    name = relay_name(name, KIND, database.name)
    confirm(f"Move the position of {name} to {target or 'the end of the binlog'}?", yes=yes)
    _print(set_position(database, cluster, name, target, snapshot=not same_place))


def _print(position: StreamPosition) -> None:
    lines = [
        ("Server", position.server),
        ("Binlog", f"{position.file}:{position.offset}"),
        ("GTIDs", position.gtids or "-"),
        *(("Published in part", key) for key in position.partial),
        *(("Prepared XA", f"{xid} at {file}:{offset}") for xid, (file, offset) in position.prepared.items()),
        *(("To skip", f"{file}:{offset} {table or ''}") for file, offset, table in position.skips),
    ]
    for label, value in lines:
        click.echo(f"{label + ':':<19}{printable(value)}".rstrip())
