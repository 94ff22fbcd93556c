import click

from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.core.errors import BadInput
from relay.mysql.database import Database
from relay.outbox import migrate, names

_SUMMARIES = {
    "created": "Created the outbox tables in {database}",
    "adopted": "Adopted the outbox tables in {database}",
    "upgraded": "Upgraded the outbox tables in {database}",
    "unchanged": "The outbox tables in {database} are up to date",
}


@click.command()
@database_options(required=False)
@option("--sql", is_flag=True, help="Print the SQL instead of running it. Connects to nothing.")
@option(
    "--max-event-bytes",
    type=int,
    metavar="N",
    help="Refuse larger events at insert. Your brokers must take records of this size.  "
    f"[default: as it is, and {names.DEFAULT_MAX_EVENT_BYTES} at first]",
)
def command(database: Database | None, sql: bool, max_event_bytes: int | None) -> None:
    """Create or upgrade the outbox tables. Safe to repeat.

    \b
    relay migrate --db mysql://admin@localhost/shop
    relay migrate --db mysql://admin@localhost/shop --max-event-bytes 8000000
    relay migrate --sql > outbox.sql
    """
    if sql:
        click.echo("\n\n".join(f"{statement};" for statement in migrate.statements(max_event_bytes)))
        return
    if database is None:
        raise BadInput("There is no database to migrate. Give --db URL, set RELAY_DB, or use --sql.")
    outcome = migrate.migrate_database(database, max_event_bytes=max_event_bytes)
    click.echo(
        f"{_SUMMARIES[outcome.action].format(database=database)} (version {outcome.version}). "
        f"Events may {'now ' if outcome.limit_changed else ''}have up to {outcome.max_event_bytes:,} bytes."
    )
