import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import bundle, json_option, yes_option
from relay.cli.wiring.output import confirm, print_json, print_table
from relay.cli.wiring.record_options import offset, own_options, partition
from relay.core.errors import BadInput
from relay.core.times import time
from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import group_name
from relay.kafka.topic_admin import connect
from relay.tools import groups
from relay.tools.groups import OffsetReset

own = own_options("groups")
group_argument = click.argument("group", type=group_name)


@click.group("groups")
def command() -> None:
    """List consumer groups, show their lag, and reset their offsets.

    \b
    relay groups describe billing --brokers localhost:9092
    relay groups reset billing --to-time 2024-05-01T10:00:00Z --brokers localhost:9092
    """


@command.command("list")
@cluster_options()
@json_option
def list_groups(cluster: Cluster, as_json: bool) -> None:
    """List the consumer groups."""
    found = groups.list_groups(connect(cluster))
    if as_json:
        print_json(found)
    else:
        print_table(["group", "state", "protocol"], found)


@command.command()
@group_argument
@cluster_options()
@json_option
def describe(group: str, cluster: Cluster, as_json: bool) -> None:
    """Show a group's members, and its lag in each partition."""
    if (details := groups.group_details(connect(cluster), group)) is None:
        listing = cluster.command("groups list")
        raise BadInput(f"{cluster} has no group {group}. {listing} shows those that it has.")
    if as_json:
        print_json(details)
        return
    click.echo(f"Group {group} is {details.state}, with a lag of {details.lag:,}.\n")
    headings = ["topic", "partition", "offset", "end-offset", "lag", "member"]
    print_table(headings, details.partitions)
    if details.members:
        click.echo()
        print_table(["member", "client", "instance", "host"], details.members)


@command.command()
@group_argument
@cluster_options()
@own("--topic", "names", multiple=True, help="Repeat it for more.  [default: all that the group reads]")
@own("--partition", "number", type=partition, metavar="N", help="Only in this partition.")
@bundle(
    "destination",
    OffsetReset,
    own("--to-earliest", is_flag=True, help="To the first record."),
    own("--to-latest", is_flag=True, help="Past the last record."),
    own("--to-offset", type=offset, metavar="N", help="To this offset."),
    own("--to-time", type=time, help="To the first record at or after this ISO 8601 time."),
    own("--shift-by", type=int, metavar="N", help="Forwards, or backwards if negative."),
)
@own("--dry-run", is_flag=True, help="Only show the new offsets.")
@yes_option
@json_option
def reset(
    group: str,
    cluster: Cluster,
    names: tuple[str, ...],
    number: int | None,
    destination: OffsetReset,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move the offsets of a group that has no members."""
    admin = connect(cluster)
    moves = groups.plan_reset(admin, group, names, number, destination)
    if not as_json:
        print_table(["topic", "partition", "offset", "new-offset"], moves)
    if not dry_run:
        confirm(f"Move the offsets of {group}, so that it skips or repeats records?", yes=yes)
        groups.apply_moves(admin, group, moves)
    if as_json:
        print_json(moves)
    else:
        click.echo("Nothing was changed." if dry_run else f"Moved the offsets of {group}.")
