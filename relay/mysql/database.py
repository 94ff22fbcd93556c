"""Where a database is, and how to log in to it."""

from dataclasses import dataclass, field
from typing import Any, Self

import pymysql
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError

from relay.errors import BadInput
from relay.mysql.errors import translated
from relay.mysql.session import Session

_URL_FORM = "Write it as mysql://user:password@host:3306/database, and an @ in the password as %40."
_CONNECT_TIMEOUT = 5
# Without it, a link that goes silent would hang a command for ever.
_READ_TIMEOUT = 30
# The server's own defaults must not change how our statements are read.
_SESSION_SETUP = "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"


@dataclass(frozen=True)
class Database:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    name: str
    unix_socket: str | None = None

    @classmethod
    def from_url(cls, text: str) -> Self:
        try:
            url = make_url(text.strip())
        except (ArgumentError, ValueError):
            raise BadInput(f"The database URL cannot be read. {_URL_FORM}") from None
        if url.get_backend_name() != "mysql":
            raise BadInput(f"The database URL is for {url.get_backend_name()}, not MySQL. {_URL_FORM}")
        # After an unescaped @, the rest of the password would be shown as the host or the database.
        if "@" in text.partition(f"@{url.host}")[2] or "@" in (url.host or ""):
            raise BadInput(f"The database URL has more than one @. {_URL_FORM}")
        if not url.database:
            raise BadInput(f"The database URL names no database. {_URL_FORM}")
        if url.port is not None and not 0 < url.port < 65536:
            raise BadInput(f"The database URL has an impossible port. {_URL_FORM}")
        return cls(
            host=url.host or "localhost",
            port=url.port or 3306,
            user=url.username or "",
            password=url.password or "",
            name=url.database,
            unix_socket=url.normalized_query.get("unix_socket", (None,))[0],
        )

    def __str__(self) -> str:
        return f"MySQL at {self.unix_socket or f'{self.host}:{self.port}'}/{self.name}"

    def driver_arguments(self) -> dict[str, Any]:
        """The arguments of `pymysql.connect`, for libraries that make their own connection."""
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
            "read_timeout": _READ_TIMEOUT,
            "write_timeout": _READ_TIMEOUT,
            "program_name": "relay",
        }

    def connect(self, **overrides: Any) -> Session:
        arguments = self.driver_arguments() | overrides
        # Something that is not MySQL accepts the connection and never greets, so the greeting gets less time.
        read_timeout = arguments["read_timeout"]
        arguments["read_timeout"] = _CONNECT_TIMEOUT
        connection = pymysql.connect(**arguments, defer_connect=True)
        with translated(str(self)):
            connection.connect()
        connection._read_timeout = read_timeout  # type: ignore[attr-defined]
        return Session(connection, str(self))
