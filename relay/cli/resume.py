from datetime import datetime

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.cli.wiring.publishing_options import name_option
from relay.core.errors import BadInput
from relay.core.kafka_names import relay_name
from relay.core.times import time
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.repairs.resume import resume
from relay.poller.source import KIND


@click.command("resume")
@database_options()
@cluster_options()
@name_option
@option("--from-id", type=click.IntRange(1), metavar="ID", help="Publish this row and all later ones.")
@option("--since", type=time, help="Publish from the first row created at or after this ISO 8601 time.")
def command(
    database: Database, cluster: Cluster, name: str | None, from_id: int | None, since: datetime | None
) -> None:
    """Let `relay outbox` go on after a restore, a TRUNCATE or the loss of its position.

    After a restore, a TRUNCATE or a failover it needs no option: it finds the rows that are not
    published yet. With a new --name, it moves the outbox and its position to that name.
    Without a position, say where to go on. Earlier rows then count as published.

    \b
    relay resume
    relay resume --since 2024-05-01T10:00:00Z
    """
    if from_id and since:
        raise BadInput("--from-id and --since both say where to go on. Give only one.")
    position = resume(database, cluster, relay_name(name, KIND, database.name), from_id, since)
    click.echo(f"The relay will go on with the rows after id {position.cursor}. Start it again.")
