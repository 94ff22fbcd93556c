from dataclasses import fields

import click
from click.core import ParameterSource

from relay.cli.wiring.cluster_options import Client, client_options
from relay.cli.wiring.options import bundle, json_option, option
from relay.cli.wiring.output import print_json, print_table
from relay.cli.wiring.publishing_options import publishing_options
from relay.cli.wiring.record_options import count, offset, own_options, partition, rate
from relay.cli.wiring.service import Service, service_options
from relay.core.activity import Activity
from relay.core.counts import counted
from relay.core.errors import BadInput, Stop
from relay.core.memory import collect_garbage_rarely
from relay.core.times import duration, time
from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import group_name
from relay.publish.loop import Publishing
from relay.tools.replay.file import read_replay_file
from relay.tools.replay.job import Handling, Job, RecordRange
from relay.tools.replay.plan import KIND, Plan
from relay.tools.replay.run import Preview, ReplayResult, preview, run

own = own_options("replay")

_SET_BY_FILE = {
    "brokers",
    "target_brokers",
    "from_topic",
    "to_topic",
    "follow",
    "idle_timeout",
    "delay",
    "rate",
}


def _origin(text: str) -> tuple[int, int]:
    number, colon, at = text.partition(":")
    if not colon:
        raise ValueError(f"{text!r} names no record. Write it as PARTITION:OFFSET.")
    return partition(number), offset(at)


def _clusters(
    brokers: str, client: Client, target_brokers: str | None, target_client: Client
) -> tuple[Cluster, Cluster]:
    source = client.cluster(brokers)
    # The source's credentials are never shown to another cluster.
    if target_brokers in (None, brokers) and not target_client:
        return source, source
    target = target_client.cluster(target_brokers or brokers)
    if (
        source.is_encrypted
        and not target.is_encrypted
        and "security.protocol" not in target_client.properties
    ):
        raise BadInput(
            "The source is read over TLS, but the target would be written in plain text. "
            "Add --target-kafka-tls, --target-kafka-ca or --target-kafka-no-tls."
        )
    return source, target


def _job_from_file(path: str, client: Client, target_client: Client) -> Job:
    context = click.get_current_context()
    for parameter in context.command.params:
        in_file = parameter.name in _SET_BY_FILE | {field.name for field in fields(RecordRange)}
        if in_file and context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE:
            raise BadInput(
                f"{path} says what to copy, so {parameter.opts[0]} cannot. Use the file or the option."
            )
    file = read_replay_file(path)
    source, target = _clusters(file.source_brokers, client, file.target_brokers, target_client)
    return Job(
        source, file.from_topic, target, file.to_topic, file.selection, True, file.idle_timeout, file.interval
    )


def _job(
    file: str | None,
    brokers: str | None,
    from_topic: str | None,
    to_topic: str | None,
    target_brokers: str | None,
    selection: RecordRange,
    follow: bool,
    idle_timeout: float | None,
    delay: float | None,
    rate: float | None,
    client: Client,
    target_client: Client,
) -> Job:
    if file is not None:
        return _job_from_file(file, client, target_client)
    brokers = brokers or client.properties.get("bootstrap.servers")
    if brokers is None or from_topic is None or to_topic is None:
        raise click.UsageError("Give --brokers, --from and --to, or a file.", click.get_current_context())
    if delay is not None and rate is not None:
        raise BadInput("--delay and --rate both set the pace. Give one of them.")
    target_brokers = target_brokers or target_client.properties.get("bootstrap.servers")
    source, target = _clusters(brokers, client, target_brokers, target_client)
    follow = follow or idle_timeout is not None
    return Job(source, from_topic, target, to_topic, selection, follow, idle_timeout, delay or rate or 0)


@click.command("replay")
@service_options
@bundle(
    "job",
    _job,
    click.argument("file", required=False, metavar="[FILE.properties]"),
    option("--brokers", metavar="HOSTS", help="The source's cluster."),
    own("--from", "from_topic", metavar="TOPIC", help="The source."),
    own("--to", "to_topic", metavar="TOPIC", help="The target. It is created if it is missing."),
    option("--target-brokers", metavar="HOSTS", help="The target's cluster.  [default: the source's]"),
    bundle(
        "selection",
        RecordRange,
        own("--partition", type=partition, metavar="N", help="Copy only this partition."),
        own("--start-offset", type=offset, metavar="N", help="The first offset to copy."),
        own("--start-time", type=time, help="Start at this ISO 8601 time; UTC unless it has an offset."),
        own("--end-offset", type=offset, metavar="N", help="End before this offset."),
        own("--end-time", type=time, help="End before this time."),
        own("--count", type=count, metavar="N", help="End after this many records."),
        own("--group", type=group_name, metavar="NAME", help="Start at this group's offsets, and move them."),
    ),
    own("--follow", is_flag=True, help="Go on with new records."),
    own("--idle-timeout", type=duration, help="Follow, and end when none has come for this long."),
    own("--delay", type=duration, help="The time between two records, as in 100ms."),
    own("--rate", type=rate, metavar="N", help="At most this many records a second."),
    client_options("client"),
    client_options("target_client", "target-"),
)
@bundle(
    "handling",
    Handling,
    own("--keep-partitions", is_flag=True, help="Keep each record's partition number, whatever its key."),
    own("--skip", type=_origin, multiple=True, metavar="PARTITION:OFFSET", help="Leave out this record."),
    own("--skip-deleted", is_flag=True, help="Go on where Kafka has deleted records that were due."),
)
@own("--name", help="The name under which it resumes.  [default: from source, target and range]")
@own("--restart", is_flag=True, help="Copy everything again, also what an earlier run has copied.")
@own("--dry-run", is_flag=True, help="Show what would be copied, and write nothing.")
@publishing_options
@json_option
def command(
    job: Job,
    handling: Handling,
    name: str | None,
    restart: bool,
    dry_run: bool,
    publishing: Publishing,
    as_json: bool,
    service: Service,
) -> None:
    """Copy records from one topic to another, with their keys, headers and timestamps.

    It copies what exists at its start, and ends. If it is stopped or killed, the same command
    goes on where it was, and repeats nothing.

    \b
    relay replay --brokers localhost:9092 --from orders --to orders-copy
    relay replay --brokers a:9092 --target-brokers b:9092 --from orders --to orders --follow
    relay replay orders.properties
    """
    collect_garbage_rarely()
    plan = Plan(job, name)
    if dry_run:
        shown = preview(plan, restart=restart)
        return print_json(shown) if as_json else _print_preview(plan.job, shown)
    activity = Activity(KIND, plan.name)
    with service.running(activity, job.target) as shutdown:
        outcome = run(plan, handling, publishing, activity, shutdown, restart=restart)
    if as_json:
        print_json(outcome)
    else:
        click.echo(_summary(plan.job, outcome))
    if not outcome.finished and not plan.job.follow:
        raise Stop("The replay was stopped before its end. Run it again, without --restart, to go on.")
    return None


def _summary(job: Job, outcome: ReplayResult) -> str:
    if outcome.finished and outcome.total and not outcome.records:
        return _finished_earlier(outcome.total)
    text = (
        f"Copied {counted(outcome.records, 'record')} from {job.from_topic} to {job.to_topic} "
        f"in {outcome.seconds:.1f} s ({outcome.records_per_second:,} records/s)."
    )
    if earlier := outcome.total - outcome.records:
        text += f" Earlier runs copied {earlier:,}; --restart copies those again."
    return text


def _print_preview(job: Job, shown: Preview) -> None:
    print_table(["partition", "start", "end"], shown.partitions)
    if shown.finished:
        click.echo(_finished_earlier(shown.copied_earlier))
        return
    target = f"a new topic {job.to_topic}" if shown.creates_target else job.to_topic
    then = ", and then follow the topic" if job.follow else ""
    click.echo(
        f"Would copy at most {counted(shown.at_most, 'record')} to {target}{then}. Nothing was written."
    )


def _finished_earlier(records: int) -> str:
    copied = counted(records, "record")
    return f"This replay has already finished, with {copied}. Add --restart to copy them again."
