from typing import Any

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import bundle, drain_option, option
from relay.cli.wiring.service import Service, service_options
from relay.core.activity import Activity
from relay.core.backoff import Backoff
from relay.core.errors import BadInput
from relay.core.times import duration
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.sink.handlers.applier import Handler
from relay.sink.runtime.run import run_sink
from relay.sink.settings import KIND, SinkSettings, default_group


def _backoff(backoff: str, retry_delay: float, max_retry_delay: float, max_retries: int | None) -> Backoff:
    return Backoff(backoff == "exponential", retry_delay, max_retry_delay, max_retries)


def plan_from(
    database: Database,
    group: str | None,
    table: str | None,
    handler: str | None,
    on_handler_error: str,
    **consuming: Any,
) -> tuple[SinkSettings, Handler | str | None]:
    """The settings, and the handler, the table or None for a mirror."""
    if table is not None and handler is not None:
        raise BadInput("--table and --handler exclude each other. Run one sink for each.")
    if consuming["start_over"] and table is None and handler is None:
        raise BadInput(
            "--start-over would leave a mirror with holes. Leave it out: "
            "where records are missing, the sink prints the `relay resnapshot` that repairs the table."
        )
    if consuming["share_tables"] and (table is not None or handler is not None):
        raise BadInput("--share-tables is for mirrors. Leave it out: these members share the partitions.")
    named = default_group(database.name, table) if group is None else group
    settings = SinkSettings(group=named, group_is_default=group is None, **consuming)
    destination = table if handler is None else Handler.load(handler, on_handler_error == "dead-letter")
    return settings, destination


@click.command("sink")
@database_options("RELAY_SINK_DB")
@cluster_options()
@option(
    "--topic", "patterns", multiple=True, required=True, metavar="PATTERN", help="A name or a shell glob."
)
@option("--exclude-topic", "excluded", multiple=True, metavar="PATTERN", help="Leave these topics out.")
@option("--group", help="Sinks of one group share the work.  [default: relay.sink-DATABASE]")
@option(
    "--share-tables",
    is_flag=True,
    help="Members share a mirror's tables. A reader may then see half of a transaction.",
)
@option(
    "--exclude-index",
    "excluded_indexes",
    multiple=True,
    metavar="TABLE.INDEX",
    help="Leave these indexes of the source out of the mirror. A name or a shell glob.",
)
@option(
    "--exclude-view",
    "excluded_views",
    multiple=True,
    metavar="PATTERN",
    help="Leave these views of the source out of the mirror.",
)
@option(
    "--table",
    envvar="RELAY_SINK_TABLE",
    show_envvar=True,
    help="Keep each aggregate's latest event in this table.",
)
@option("--handler", metavar="MODULE:FUNCTION", help="Call it with each batch and the open transaction.")
@option(
    "--on-handler-error",
    type=click.Choice(["stop", "dead-letter"]),
    default="stop",
    help="For an exception that is neither BadRecord nor Retry.",
)
@option("--batch-size", type=click.IntRange(1, 100_000), default=10_000, help="Records that close a batch.")
@option("--batch-timeout", type=duration, default="50ms", help="How long a batch waits for more records.")
@option("--instance-id", help="A member that restarts within its session keeps its partitions.")
@option("--session-timeout", type=duration, default="10s", help="When a silent member loses its partitions.")
@bundle(
    "backoff",
    _backoff,
    option(
        "--backoff",
        type=click.Choice(["exponential", "fixed"]),
        default="exponential",
        help="Between retries.",
    ),
    option("--retry-delay", type=duration, default="100ms", help="The first delay, or the fixed one."),
    option("--max-retry-delay", type=duration, default="5s", help="Where exponential delays stop growing."),
    option("--max-retries", type=click.IntRange(0), help="Stop after so many in a row.  [default: never]"),
)
@option("--dead-letter-topic", metavar="TOPIC", help="[default: relay.GROUP.dead-letters]")
@option("--max-dead-letters", type=click.IntRange(0), default=1000, help="Stop rather than hold more.")
@option(
    "--start-over",
    multiple=True,
    metavar="PATTERN",
    help="Where such a topic has lost records or was created again, go on with what it holds.",
)
@option(
    "--topic-template",
    "topic_templates",
    multiple=True,
    help="Shows the aggregate type of events that lack its header.  [default: the relays']",
)
@drain_option
@service_options
def command(database: Database, cluster: Cluster, service: Service, **options: Any) -> None:
    """Apply topics to a MySQL database, each record once.

    By default it mirrors the tables that `relay cdc` publishes. For outbox events, give --table or --handler.
    Run it more than once: for a mirror the others stand by, and for events they share the partitions.

    \b
    relay sink --db mysql://relay:secret@localhost/mirror --brokers localhost:9092 --topic 'cdc.shop.*'
    relay sink --db URL --brokers HOSTS --topic outbox.event.order --table latest_orders
    relay sink --db URL --brokers HOSTS --topic 'outbox.event.*' --handler shop.views:handle
    """
    settings, destination = plan_from(database, **options)
    activity = Activity(KIND, settings.name)
    with service.running(activity, cluster, drain=settings.drain) as shutdown:
        run_sink(database, cluster, settings, destination, activity, shutdown)
