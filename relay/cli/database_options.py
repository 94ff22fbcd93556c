"""The options that say how to reach MySQL."""

from typing import Any

import click

from relay.cli.options import Decorator
from relay.cli.prefixed import prefixed_bundle
from relay.errors import BadInput
from relay.files import read_secret
from relay.mysql.database import Database
from relay.mysql.tls import MODES


def database_options(
    envvar: str | None = None, *, flag: str = "db", parameter: str = "database", required: bool = True
) -> Decorator:
    """Passes the command `parameter`: a Database, or None if it is not required and not given."""
    variable = envvar or f"RELAY_{flag.upper().replace('-', '_')}"

    def build(url: str | None, password_file: str | None, tls: str | None, **files: str) -> Database | None:
        if url is None:
            if password_file or tls or any(files.values()):
                raise BadInput(f"The --{flag}-* options need --{flag}.")
            return None
        password = read_secret(password_file, f"{variable}_PASSWORD")
        key_password = read_secret(None, f"{variable}_KEY_PASSWORD")
        return Database.from_url(url, password, mode=tls, key_password=key_password, **files)

    def detail(name: str, text: str, **settings: Any) -> tuple[str, dict[str, Any]]:
        own_variable = f"{variable}_{name.upper().replace('-', '_')}"
        return f"--{flag}-{name}", {"envvar": own_variable, "help": text, "metavar": "FILE", **settings}

    url = {"required": required, "envvar": variable, "show_envvar": True, "metavar": "URL"}
    return prefixed_bundle(
        parameter,
        build,
        url=(f"--{flag}", url | {"help": "mysql://user:password@host/database"}),
        password_file=detail("password-file", f"Holds the password. Or set {variable}_PASSWORD."),
        tls=detail(
            "tls",
            f"{', '.join(MODES)}.  [default: verify-identity with a CA, else required for a remote host]",
            type=click.Choice(MODES, case_sensitive=False),
            metavar="MODE",
        ),
        ca=detail("ca", "The CA that signed MySQL's certificate."),
        cert=detail("cert", "Our certificate, for mutual TLS."),
        key=detail("key", "That certificate's key."),
    )
