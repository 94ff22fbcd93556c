from datetime import datetime

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.cli.wiring.publishing_options import name_option
from relay.core.activity import Activity
from relay.core.advice import again
from relay.core.counts import counted
from relay.core.errors import BadInput
from relay.core.kafka_names import relay_name
from relay.core.shutdown import Shutdown
from relay.core.times import time
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.repairs.republish import EventRange, republish
from relay.poller.source import KIND
from relay.telemetry.progress import show_progress


@click.command("republish")
@database_options()
@cluster_options()
@name_option
@option("--from-id", type=click.IntRange(1), metavar="ID", help="The first row.")
@option("--to-id", type=click.IntRange(1), metavar="ID", help="The last row.")
@option("--since", type=time, help="Rows created at or after this ISO 8601 time.")
@option("--until", type=time, help="Rows created before this ISO 8601 time.")
@option("--topic-template", help="Send the copies elsewhere.  [default: the relay's]")
@option("--skip-pruned", is_flag=True, help="Where a part of the range has been pruned, send the rest.")
def command(
    database: Database,
    cluster: Cluster,
    name: str | None,
    from_id: int | None,
    to_id: int | None,
    since: datetime | None,
    until: datetime | None,
    topic_template: str | None,
    skip_pruned: bool,
) -> None:
    """Publish retained events again. They keep their `id` headers, and arrive after newer events.

    \b
    relay republish --since 2024-05-01T10:00:00Z
    relay republish --from-id 100 --to-id 200
    """
    if not (from_id or to_id or since or until):
        raise BadInput(
            "Choose the events with --from-id, --to-id, --since or --until. "
            f"For all that are retained, run {again(from_id=1, skip_pruned=True)}."
        )
    if (from_id and to_id and from_id > to_id) or (since and until and since >= until):
        raise BadInput("The range ends before it starts, so it holds no event. Swap its two ends.")
    activity = Activity(KIND, relay_name(name, KIND, database.name), role="member")
    shutdown = Shutdown()
    shutdown.listen()
    with show_progress(activity):
        selection = EventRange(from_id, to_id, since, until, skip_pruned)
        shortfall = republish(database, cluster, selection, topic_template, activity, shutdown)
    if shortfall:
        click.echo(shortfall, err=True)
    click.echo(f"Published {counted(activity.records, 'event')} again.")
