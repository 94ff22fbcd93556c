from datetime import datetime

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import SettingOrFileOption, json_option, yes_option
from relay.cli.wiring.output import confirm, print_json, print_table
from relay.cli.wiring.record_options import offset, own_options, pair, partition
from relay.core.counts import counted
from relay.core.errors import BadInput, Stop
from relay.core.times import time
from relay.kafka.admin import BROKER_DEFAULT, TopicShape
from relay.kafka.cluster import Cluster
from relay.kafka.offsets import partitions_of, require_topic
from relay.kafka.topic_admin import connect
from relay.tools import topics

own = own_options("topics")
Pairs = tuple[tuple[str, str], ...]


def _setting(text: str) -> tuple[str, str]:
    if not text.isprintable():
        raise ValueError(f"{text!r} holds a character that cannot be printed. Remove it.")
    return pair(text)


partitions_option = own("--partitions", type=click.IntRange(1, 100_000), metavar="N", help="How many in all.")
config_option = own(
    "--config",
    cls=SettingOrFileOption,
    type=_setting,
    multiple=True,
    metavar="NAME=VALUE",
    help="A setting. Repeat it for more. A value without = is the TOML file to read options from.",
)


@click.group("topics")
def command() -> None:
    """Create, list, describe, alter and delete topics.

    \b
    relay topics create orders --partitions 6 --config retention.ms=86400000 --brokers localhost:9092
    """


@command.command("list")
@cluster_options()
@own("--internal", is_flag=True, help="Also Kafka's own topics.")
@json_option
def list_topics(cluster: Cluster, internal: bool, as_json: bool) -> None:
    """List the topics."""
    found = topics.list_topics(cluster, internal=internal)
    if as_json:
        print_json(found)
    else:
        print_table(["topic", "partitions", "replicas"], found)


@command.command()
@click.argument("name")
@cluster_options()
@own("--all", "defaults", is_flag=True, help="Also the settings that come from the broker.")
@json_option
def describe(name: str, cluster: Cluster, defaults: bool, as_json: bool) -> None:
    """Show a topic's partitions, offsets and settings."""
    details = topics.describe_topic(connect(cluster), name, defaults=defaults)
    if as_json:
        print_json(details)
        return
    click.echo(f"Topic {name}, id {details.id}\n")
    headings = ["partition", "leader", "replicas", "in-sync", "first-offset", "end-offset"]
    print_table(headings, details.partitions)
    if details.config:
        click.echo()
        print_table(["setting", "value"], details.config.items())


@command.command()
@click.argument("name")
@cluster_options()
@partitions_option
@own("--replication-factor", type=click.IntRange(1, 100), metavar="N", help="Copies of each partition.")
@config_option
@own("--if-not-exists", is_flag=True, help="Leave an existing topic as it is, and succeed.")
@json_option
def create(
    name: str,
    cluster: Cluster,
    partitions: int | None,
    replication_factor: int | None,
    config: Pairs,
    if_not_exists: bool,
    as_json: bool,
) -> None:
    """Create a topic. What is not given comes from the broker's defaults."""
    shape = TopicShape(partitions or BROKER_DEFAULT, replication_factor or BROKER_DEFAULT)
    created = topics.create_topic(connect(cluster), name, shape, dict(config))
    if not created and not if_not_exists:
        raise Stop(
            f"{cluster} already has a topic {name}, which {cluster.command('topics describe', name)} shows. "
            "Add --if-not-exists to accept it."
        )
    text = f"Created {name}." if created else f"{name} exists already."
    _report({"name": name, "created": created}, text, as_json)


@command.command()
@click.argument("name")
@cluster_options()
@partitions_option
@config_option
@own("--unset", multiple=True, metavar="NAME", help="Put a setting back to the broker's default.")
@yes_option
@json_option
def alter(
    name: str,
    cluster: Cluster,
    partitions: int | None,
    config: Pairs,
    unset: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Add partitions or change settings. Other settings stay as they are."""
    if partitions is None and not config and not unset:
        raise BadInput("There is nothing to change. Give --partitions, --config or --unset.")
    admin = connect(cluster)
    require_topic(admin, name)
    if risks := topics.settings_that_delete(admin, name, dict(config), unset):
        confirm(f"Change {' and '.join(risks)}, so that Kafka may delete records of {name}?", yes=yes)
    topics.alter_topic(admin, name, partitions, dict(config), unset)
    _report({"name": name, "altered": True}, f"Altered {name}.", as_json)


@command.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@cluster_options()
@yes_option
@json_option
def delete(names: tuple[str, ...], cluster: Cluster, yes: bool, as_json: bool) -> None:
    """Delete topics, with all their records."""
    admin = connect(cluster)
    chosen = [require_topic(admin, name).name for name in dict.fromkeys(names)]
    confirm(f"Delete {', '.join(chosen)} from {cluster}, with all records?", yes=yes)
    for name in chosen:
        topics.delete_topic(admin, name)
    _report({"deleted": chosen}, f"Deleted {', '.join(chosen)}.", as_json)


@command.command("delete-records")
@click.argument("name")
@cluster_options()
@own("--partition", "number", type=partition, metavar="N", help="Only in this partition.")
@own("--before-offset", type=offset, metavar="N", help="The first offset that stays.")
@own("--before-time", type=time, help="Keep what follows this ISO 8601 time.")
@own("--all-records", is_flag=True, help="Keep nothing.")
@yes_option
@json_option
def delete_records(
    name: str,
    cluster: Cluster,
    number: int | None,
    before_offset: int | None,
    before_time: datetime | None,
    all_records: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete a topic's oldest records."""
    if (before_offset is not None) + (before_time is not None) + all_records != 1:
        raise BadInput("Give one of --before-offset, --before-time and --all-records.")
    admin = connect(cluster)
    partitions = partitions_of(admin, name, number)
    if before_offset is not None:
        cuts = partitions.at_offset(before_offset)
    else:
        cuts = partitions.at_time(before_time) if before_time else partitions.end()
    most = sum(cuts[each] - first for each, first in partitions.first().items())
    confirm(f"Delete up to {counted(most, 'record')} of {name} from {cluster}?", yes=yes)
    firsts = topics.delete_records(admin, name, cuts).items()
    if as_json:
        print_json([{"partition": each, "first_offset": first} for each, first in firsts])
    else:
        print_table(["partition", "first-offset"], firsts)


def _report(data: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(data)
    else:
        click.echo(text)
