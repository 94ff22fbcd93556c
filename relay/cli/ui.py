import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.database_options import database_options
from relay.cli.wiring.options import option
from relay.core.addresses import Address, address
from relay.core.files import read_secret
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.telemetry.logs import configure_logs
from relay.ui.access import Access
from relay.ui.server import serve_page
from relay.ui.views import Views


@click.command("ui")
@option("--listen", type=address, default="127.0.0.1:8080", metavar="HOST:PORT", help="Where to serve.")
@option("--token-file", metavar="FILE", help="Holds the token that visitors need. Or set RELAY_UI_TOKEN.")
@option("--allow-host", multiple=True, metavar="NAME", help="A host name under which the page is reached.")
@cluster_options()
@database_options("RELAY_SINK_DB", required=False)
def command(
    listen: Address,
    token_file: str | None,
    allow_host: tuple[str, ...],
    cluster: Cluster,
    database: Database | None,
) -> None:
    """Serve a live, read-only page: relays, sinks, topics, records and groups.

    With --db, a sink's database, it also lists that sink's dead letters.

    \b
    relay ui --brokers localhost:9092
    """
    configure_logs("plain", "info")
    access = Access(listen.host, allow_host, read_secret(token_file, "RELAY_UI_TOKEN"))
    shutdown = Shutdown()
    shutdown.listen()
    serve_page(listen, access, Views(cluster, database), shutdown)
