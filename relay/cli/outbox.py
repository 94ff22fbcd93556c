import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import drain_option, option
from relay.cli.wiring.publishing_options import name_option, publishing_options
from relay.cli.wiring.service import Service, service_options
from relay.core.activity import Activity
from relay.core.kafka_names import relay_name
from relay.core.times import duration
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.routing import DEFAULT_TEMPLATE, Router
from relay.poller.source import KIND, OutboxSource
from relay.publish.loop import Publisher, Publishing


@click.command("outbox")
@database_options()
@cluster_options()
@name_option
# Kafka keeps a record for 7 to 14 days by default. The rows must outlast that, to be republished.
@option("--retention", type=duration, default="30d", help="How long published events stay in the table.")
@option("--topic-template", default=DEFAULT_TEMPLATE, help="The topic of an event that names none.")
@publishing_options
@drain_option
@service_options
def command(
    database: Database,
    cluster: Cluster,
    name: str | None,
    retention: float,
    topic_template: str,
    publishing: Publishing,
    drain: bool,
    service: Service,
) -> None:
    """Publish outbox events to Kafka, and prune old ones.

    Run it more than once for standbys: one leads, and another takes over when it dies.

    \b
    relay outbox --db mysql://relay:secret@localhost/shop --brokers localhost:9092
    """
    activity = Activity(KIND, relay_name(name, KIND, database.name))
    source = OutboxSource(database, Router(topic_template), retention, activity, drain=drain)
    with service.running(activity, cluster, drain=drain) as shutdown:
        Publisher(source, cluster, publishing, activity, shutdown, drain=drain).run()
