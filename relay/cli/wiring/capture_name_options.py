"""Names a `relay cdc` for commands that do not connect to its database."""

from relay.cdc.settings import KIND
from relay.cli.wiring.options import bundle, option
from relay.cli.wiring.publishing_options import name_option
from relay.core.errors import BadInput
from relay.core.kafka_names import relay_name
from relay.mysql.database import Database


def _build(name: str | None, db: str | None) -> str:
    if name is None and db is None:
        raise BadInput("Say which relay is meant: give its --name, or its --db if it has the default name.")
    return relay_name(name, KIND, Database.from_url(db).name if db and not name else "")


# Passes the command `name`.
capture_name_options = bundle(
    "name", _build, name_option, option("--db", metavar="URL", help="Used only to find the default name.")
)
