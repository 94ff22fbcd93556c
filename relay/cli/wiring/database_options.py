"""The options that say how to reach MySQL."""

import os
from dataclasses import replace
from typing import Any

import click
from pymysql.constants import ER

from relay.cli.wiring.options import Decorator, bundle, file_name, option
from relay.cli.wiring.output import ask_secret, has_terminal
from relay.core.errors import BadInput, RelayError
from relay.core.files import read_secret, read_text
from relay.core.redact import url_without_secrets
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.mysql.tls import MODES


def database_options(
    envvar: str | None = None, *, flag: str = "db", parameter: str = "database", required: bool = True
) -> Decorator:
    """Passes the command `parameter`: a Database, or None if it is not required and not given."""
    variable = envvar or f"RELAY_{flag.upper().replace('-', '_')}"

    def build(
        url: str | None,
        password_file: str | None,
        tls: str | None,
        ca: str | None,
        cert: str | None,
        key: str | None,
    ) -> Database | None:
        if url is None:
            if password_file or tls or ca or cert or key:
                raise BadInput(f"The --{flag}-* options need --{flag}.")
            return None
        password = read_secret(password_file, f"{variable}_PASSWORD")
        key_password = read_secret(None, f"{variable}_KEY_PASSWORD")
        # A message prints the variable's URL without its secrets.
        if url == url_without_secrets(whole := os.environ.get(variable, "")):
            url = whole
        database = Database.from_url(
            url, password, mode=tls, ca=ca, cert=cert, key=key, key_password=key_password
        )
        return _with_typed_secrets(database) if has_terminal() else database

    def detail(name: str, text: str, metavar: str = "FILE", kind: Any = file_name) -> Decorator:
        names = f"--{flag}-{name.replace('_', '-')}", f"{parameter}_{name}"
        return option(*names, envvar=f"{variable}_{name.upper()}", help=text, metavar=metavar, type=kind)

    return bundle(
        parameter,
        build,
        option(
            f"--{flag}",
            f"{parameter}_url",
            required=required,
            envvar=variable,
            show_envvar=True,
            metavar="URL",
            help="mysql://user:password@host/database",
        ),
        detail("password_file", f"Holds the password. Or set {variable}_PASSWORD."),
        detail(
            "tls",
            f"{', '.join(MODES)}.  [default: verify-identity with a CA, else required for a remote host]",
            "MODE",
            click.Choice(MODES, case_sensitive=False),
        ),
        detail("ca", "The CA that signed MySQL's certificate."),
        detail("cert", "Our certificate, for mutual TLS."),
        detail("key", "That certificate's key."),
        prefix=f"{parameter}_",
    )


def _with_typed_secrets(database: Database) -> Database:
    tls = database.tls
    if (key := tls.key or tls.cert) and not tls.key_password and "ENCRYPTED" in read_text(key):
        tls = replace(tls, key_password=ask_secret(f"Password of the key {key} for MySQL"))
        database = replace(database, tls=tls)
    if not database.password and _wants_password(database):
        return replace(database, password=ask_secret(f"Password of {database.user} for {database}"))
    return database


def _wants_password(database: Database) -> bool:
    try:
        database.connect().close()
    except RelayError as error:  # The command meets any other failure itself.
        return isinstance(error, Refused) and error.code == ER.ACCESS_DENIED_ERROR
    return False
