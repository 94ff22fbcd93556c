import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.cli.wiring.publishing_options import name_option
from relay.core.kafka_names import relay_name
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.repairs.set_aside import set_aside
from relay.poller.source import KIND


@click.command("set-aside")
@database_options()
@cluster_options()
@name_option
@option("--id", "row_id", type=click.IntRange(1), required=True, help="The row that the relay's error names.")
@option("--reason", default="rejected by Kafka", help="Recorded with the row.")
def command(database: Database, cluster: Cluster, name: str | None, row_id: int, reason: str) -> None:
    """Move an event that Kafka rejects into the table outbox_set_aside, so that the relay can go on.

    \b
    relay set-aside --id 4711 --reason "larger than the topic allows"
    """
    set_aside(database, cluster, relay_name(name, KIND, database.name), row_id, reason)
    click.echo(f"Row {row_id} is now in outbox_set_aside. Start the relay again.")
