"""The options that say how to reach MySQL."""

from relay.cli.options import Decorator, bundle, option
from relay.mysql.database import Database


def database_options(envvar: str = "RELAY_DB") -> Decorator:
    """Passes the command `database`."""

    def build(db: str) -> Database:
        return Database.from_url(db)

    return bundle(
        "database",
        build,
        option(
            "--db", required=True, envvar=envvar, metavar="URL", help="mysql://user:password@host/database"
        ),
    )
