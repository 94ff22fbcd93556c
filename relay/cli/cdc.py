from contextlib import closing
from typing import Any, get_args

import click

from relay.binlog.position import parse_start_at
from relay.cdc.selection import Selection
from relay.cdc.settings import DEFAULT_CHUNK_ROWS, KIND, CaptureSettings
from relay.cdc.source import ChangeSource
from relay.cli.wiring.avro_options import avro_options, avro_settings
from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.mode_options import mode_options, modes_from
from relay.cli.wiring.options import drain_option, option
from relay.cli.wiring.privacy_options import privacy_from, privacy_options
from relay.cli.wiring.publishing_options import name_option, publishing_options
from relay.cli.wiring.service import Service, service_options
from relay.cli.wiring.shape_options import routing_from, shape_options, shapes_from
from relay.core.activity import Activity
from relay.core.kafka_names import relay_name
from relay.formats.values import Format
from relay.kafka.cluster import Cluster
from relay.model.patterns import all_columns_but, split_patterns
from relay.mysql.database import Database
from relay.poller.routing import DEFAULT_TEMPLATE
from relay.publish.loop import Publisher, Publishing


def settings_from(database: Database, options: dict[str, Any]) -> CaptureSettings:
    patterns = (options[each] for each in ("table", "exclude_table", "exclude_column", "outbox_table"))
    tables, excluded_tables, excluded_columns, outbox_tables = map(split_patterns, patterns)
    if only := split_patterns(options["only_column"]):
        excluded_columns += (all_columns_but(only),)
    return CaptureSettings(
        Selection(
            database.name,
            tables,
            excluded_tables,
            excluded_columns,
            outbox_tables,
            options["topic_prefix"],
            included_columns=split_patterns(options["include_column"]) + only,
            routing=routing_from(options),
        ),
        format=options["record_format"],
        avro=avro_settings(options),
        modes=modes_from(options),
        shapes=shapes_from(options),
        snapshots=options["snapshot"] == "initial",
        cascades=options["cascades"],
        truncate_records=options["truncate_records"],
        allows_filters=options["allow_binlog_filters"],
        chunk_rows=options["chunk_rows"],
        snapshot_rate=options["snapshot_rate"],
        start_at=options["start_at"],
        outbox_topic_template=options["outbox_topic_template"],
        privacy=privacy_from(database.name, options),
    )


@click.command("cdc")
@database_options()
@cluster_options()
@name_option
@option(
    "--table",
    multiple=True,
    metavar="PATTERN",
    help="Capture these tables, as in 'shop.*'. Repeat it for more.  [default: the URL's database]",
)
@option("--exclude-table", multiple=True, metavar="PATTERN", help="Leave these tables out.")
@option(
    "--exclude-column",
    multiple=True,
    metavar="PATTERN",
    help="Leave these columns out of every record, as in users.password or '*.secret_*'.",
)
@option(
    "--only-column",
    multiple=True,
    metavar="PATTERN",
    help="Leave out every column of every table, except these. Name the keys too.",
)
@option(
    "--include-column",
    multiple=True,
    metavar="PATTERN",
    help="Publish these columns although an excluded one has, or had, the same name.",
)
@privacy_options
@option(
    "--outbox-table",
    multiple=True,
    metavar="PATTERN",
    help="Publish the rows inserted into these tables as outbox events, not as changes.",
)
@option("--outbox-topic-template", default=DEFAULT_TEMPLATE, help="The topic of an event that names none.")
@option("--topic-prefix", default="cdc", help="Topics are PREFIX.DATABASE.TABLE.")
@option(
    "--format",
    "record_format",
    type=click.Choice(get_args(Format)),
    default="json",
    help="How values are encoded. `relay sink` reads json.",
)
@option(
    "--snapshot",
    type=click.Choice(["initial", "never"]),
    default="initial",
    help="Whether to publish the rows that exist already.",
)
@option(
    "--start-at",
    type=parse_start_at,
    metavar="POSITION",
    help="Where a relay without a position starts: a GTID set, or FILE:OFFSET. Needs --snapshot never.",
)
@option(
    "--cascades",
    type=click.Choice(["records", "snapshot", "ignore"]),
    default="records",
    help="What to publish for the rows that a foreign key changes: records, their whole table, or nothing.",
)
@option("--truncate-records", is_flag=True, help='Publish a record with op "t" and no key for a TRUNCATE.')
@option(
    "--allow-binlog-filters",
    is_flag=True,
    help="Accept binlog-do-db or binlog-ignore-db. DDL that they keep out of the binlog leaves topics wrong.",
)
@option(
    "--chunk-rows",
    type=click.IntRange(1, 50_000),
    default=DEFAULT_CHUNK_ROWS,
    metavar="N",
    help="The most rows that a snapshot reads at once.",
)
@option(
    "--snapshot-rate",
    type=click.IntRange(1),
    metavar="N",
    help="The most rows a second that snapshots read, all tables together.  [default: no limit]",
)
@mode_options
@avro_options
@shape_options
@publishing_options
@drain_option
@service_options
def command(
    database: Database,
    cluster: Cluster,
    name: str | None,
    publishing: Publishing,
    drain: bool,
    service: Service,
    **options: Any,
) -> None:
    """Stream tables from the binlog to Kafka, after a snapshot of their rows.

    Run it more than once for standbys: one leads, and another takes over when it dies.

    \b
    relay cdc --db mysql://relay:secret@localhost/shop --brokers localhost:9092
    relay cdc --table 'shop.order*' --exclude-column orders.card_number
    """
    settings = settings_from(database, options)
    activity = Activity(KIND, relay_name(name, KIND, database.name))
    source = ChangeSource(database, settings, activity, drain=drain, transactional=publishing.exactly_once)
    with service.running(activity, cluster, drain=drain) as shutdown, closing(source):
        Publisher(source, cluster, publishing, activity, shutdown, drain=drain).run()
