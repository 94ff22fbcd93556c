"""Every use of PyMySQL's undocumented attributes, for what its public interface cannot do.

pyproject.toml pins PyMySQL to the versions that these were checked on. Before you widen that range,
run `make test` with the newest version and `make test-lowest`.
"""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pymysql.constants import COMMAND


def socket_of(connection: Any) -> socket.socket:
    found: socket.socket = connection._sock
    return found


def prefer_tls(connection: Any, context: ssl.SSLContext) -> None:
    """Use TLS if the server offers it. Passing the context to `connect` would make TLS mandatory."""
    connection.ssl, connection.ctx = True, context


def set_read_timeout(connection: Any, seconds: float | None) -> None:
    connection._read_timeout = seconds


def send_command(connection: Any, command: int, argument: str | bytes) -> None:
    """Return without waiting for the server's answer."""
    connection._execute_command(command, argument)


def read_rows(connection: Any) -> tuple[tuple[Any, ...], ...]:
    """Wait for the answer to a query that `send_command` sent."""
    connection._read_query_result()
    return connection._result.rows or ()


def allow_several_statements(connection: Any) -> None:
    connection._execute_command(COMMAND.COM_SET_OPTION, b"\0\0")
    connection._read_packet()


def abandon_result(connection: Any) -> None:
    """The driver would otherwise read an unbuffered result to its end, even while it closes."""
    if connection._result is not None:
        connection._result.unbuffered_active = connection._result.has_next = False


def last_result(connection: Any) -> tuple[int, bytes]:
    """The last statement's affected rows, and the server's summary of it."""
    return connection._result.affected_rows, connection._result.message or b""


def warning_count(connection: Any) -> int:
    """Of the last statement."""
    count: int = connection._result.warning_count
    return count


@contextmanager
def undecoded(connection: Any) -> Iterator[None]:
    """Inside this block, queries return every value as bytes."""
    decoders, connection.decoders, connection.use_unicode = connection.decoders, {}, False
    try:
        yield
    finally:
        connection.decoders, connection.use_unicode = decoders, True
