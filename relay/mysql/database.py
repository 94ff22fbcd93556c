"""Where a database is, and how to log in to it."""

import ssl
from dataclasses import dataclass, field
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT, CR

from relay.core.addresses import is_loopback
from relay.core.errors import RelayError, Retry
from relay.core.shutdown import cut_when_overdue
from relay.mysql import pymysql_internals
from relay.mysql.errors import Refused, translate
from relay.mysql.session import Session
from relay.mysql.tls import Tls
from relay.mysql.url import parameters, parse_url, tls_settings

_ER_SECURE_TRANSPORT_REQUIRED = 3159
_CONNECT_TIMEOUT = 5
# Without it, a link that goes silent would hang a command for ever.
READ_TIMEOUT = 30
# Shorter, so that a locked table is not taken for a server that does not answer.
_LOCK_WAIT = 20
# The server's own defaults must not change how statements are read or shown, hide rows, refuse a join,
# or do more at a COMMIT than end the transaction.
_SESSION_SETUP = (
    "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',"
    " sql_select_limit = 18446744073709551615, sql_big_selects = ON, sql_safe_updates = OFF,"
    " sql_quote_show_create = ON, sql_auto_is_null = OFF,"
    f" completion_type = 'NO_CHAIN', lock_wait_timeout = {_LOCK_WAIT}"
)


@dataclass(frozen=True)
class Database:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    name: str
    unix_socket: str | None = None
    tls: Tls = field(default_factory=Tls)

    @classmethod
    def from_url(cls, text: str, password: str | None = None, **tls: str | None) -> Self:
        """The password and the fields of `Tls`, where given, replace the URL's."""
        url = parse_url(text)
        found = parameters(url)
        return cls(
            host=url.host or "localhost",
            port=url.port or 3306,
            user=url.username or "",
            password=password or url.password or "",
            name=url.database or "",
            unix_socket=found.get("unix_socket"),
            tls=Tls(**tls_settings(found) | {name: value for name, value in tls.items() if value}),
        )

    @property
    def is_local(self) -> bool:
        return self.unix_socket is not None or is_loopback(self.host)

    def __str__(self) -> str:
        return f"MySQL at {self.unix_socket or f'{self.host}:{self.port}'}/{self.name}"

    def driver_arguments(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "port": self.port,
            "unix_socket": self.unix_socket,
            "user": self.user,
            # PyMySQL would encode a str as latin1.
            "password": self.password.encode(),
            "database": self.name,
            "charset": "utf8mb4",
            "autocommit": True,
            "init_command": _SESSION_SETUP,
            "connect_timeout": _CONNECT_TIMEOUT,
            # Something that is not MySQL accepts the connection and never greets.
            "read_timeout": _CONNECT_TIMEOUT,
            "write_timeout": READ_TIMEOUT,
            "program_name": "relay",
            **self.tls.driver_arguments(local=self.is_local),
        }

    def connect(
        self, *, read_timeout: float | None = READ_TIMEOUT, multi_statements: bool = False
    ) -> Session:
        arguments = self.driver_arguments()
        if multi_statements:
            arguments["client_flag"] = CLIENT.MULTI_STATEMENTS
        if self.tls.mode_for(local=self.is_local) == "preferred":
            # The driver's own context for this mode loads every system CA, to verify nothing: 30 ms.
            connection = pymysql.connect(**arguments, defer_connect=True, ssl_disabled=True)
            pymysql_internals.prefer_tls(connection, self.tls.context("required"))
        else:
            connection = pymysql.connect(**arguments, defer_connect=True)
        try:
            connection.connect()
        except pymysql.Error as error:
            raise self._login_failure(error) from None
        cut_when_overdue(pymysql_internals.socket_of(connection))
        session = Session(connection, str(self))
        session.set_read_timeout(read_timeout)
        return session

    def _login_failure(self, error: pymysql.Error) -> RelayError:
        """Our error for one that the driver raised while it connected."""
        code = error.args[0] if error.args else 0
        cause = error.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Refused(
                f"{self} has a certificate that is not trusted: {cause.verify_message.rstrip('.')}. "
                "Give the CA that signed it as ssl_ca in the URL, and use a host name that it lists.",
                CR.CR_SSL_CONNECTION_ERROR,
            )
        if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
            fix = "Check the client certificate, and that the server trusts its CA."
            return Refused(f"{self} refuses our TLS handshake: {cause.reason}. {fix}", code)
        if self.tls.cert and isinstance(cause, ssl.SSLEOFError | ConnectionResetError | BrokenPipeError):
            # In TLS 1.3 a refusal comes after the handshake, and our next write may fail before we read it.
            return Retry(f"{self} hung up during the login. If that lasts, check the client certificate.")
        if code == CR.CR_SSL_CONNECTION_ERROR:
            fix = "Turn TLS on there, or accept plain text with ssl_mode=disabled in the URL."
            return Refused(f"{self} does not offer TLS. {fix}", code)
        if code == _ER_SECURE_TRANSPORT_REQUIRED:
            return Refused(f"{self} accepts only TLS. Do not disable it.", code)
        return translate(error, str(self))
