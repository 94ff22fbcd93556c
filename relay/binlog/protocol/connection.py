"""A replica's connection to MySQL, read in large pieces."""

import secrets
import select
import ssl
import struct
import time
from typing import NoReturn

import pymysql
from pymysql.constants import COMMAND, ER

from relay.binlog.items import PositionLost
from relay.core.errors import RelayError, Retry
from relay.mysql import pymysql_internals
from relay.mysql.database import Database
from relay.mysql.errors import translate, translated

HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 15
_PIECE = 1 << 20
# MySQL drops a replica when another connects with its id. Real servers rarely have ids this high.
_SERVER_IDS = range(2**30, 2**32)
# The first lets us read files that were written with checksums after they were turned off.
# The second keeps MySQL from hanging up while a large transaction is published.
_SETUP = "SET @master_binlog_checksum = @@global.binlog_checksum, net_write_timeout = 3600"
_ERROR_PACKET = 0xFF


class BinlogConnection:
    """Streams the binlog from an offset below 4 GB."""

    def __init__(self, database: Database, file: str, offset: int, server: str) -> None:
        self.place = str(database)
        self._session = database.connect()
        try:
            if self._session.value("SELECT @@server_uuid") != server:
                raise Retry(f"{self.place} now answers as another server.")
            self._session.execute(_SETUP)
            with translated(self.place):
                self._request(file, offset)
        except BaseException:
            self._session.close()
            raise
        self._socket = pymysql_internals.socket_of(self._session.connection)
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._heard_at = time.monotonic()

    def _request(self, file: str, offset: int) -> None:
        self._session.execute("SET @master_heartbeat_period = %s", (int(HEARTBEAT_SECONDS * 1e9),))
        flags = 0  # Wait for more events at the end of the binlog.
        request = struct.pack("<IHI", offset, flags, secrets.choice(_SERVER_IDS)) + file.encode()
        pymysql_internals.send_command(self._session.connection, COMMAND.COM_BINLOG_DUMP, request)

    def receive(self, wait: float) -> list[bytes]:
        """What has arrived, up to about a megabyte. It waits only if that is nothing."""
        pieces = self._arrived()
        if not pieces and wait > 0 and self._poll.poll(wait * 1000):
            pieces = self._arrived()
        if pieces:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > SILENCE_SECONDS:
            raise Retry(f"{self.place} has sent no heartbeat for {SILENCE_SECONDS} s. Check the network.")
        return pieces

    def _arrived(self) -> list[bytes]:
        pieces: list[bytes] = []
        size = 0
        cause = "it closed the connection"
        try:
            # With TLS, one call gives 16 kB at most.
            while size < _PIECE and (piece := self._socket.recv(1 << 16)):
                pieces.append(piece)
                size += len(piece)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return pieces
        except OSError as error:
            cause = str(error)
        if not pieces:
            raise Retry(f"{self.place} stopped sending its binlog: {cause}.")
        return pieces

    def fail(self, packet: bytes) -> NoReturn:
        """Raises what a packet that holds no event means."""
        try:
            if packet[:1] == bytes([_ERROR_PACKET]):
                pymysql.err.raise_mysql_exception(packet)
        except pymysql.Error as error:
            raise self._explain(error) from None
        raise Retry(f"{self.place} ended its binlog stream, as it does when it shuts down.")

    def _explain(self, error: pymysql.Error) -> RelayError:
        code, cause = error.args[0], str(error.args[-1]).rstrip(".")
        # One code stands for a failed write to us, and for a file that cannot be read.
        is_passing = any(
            words in cause for words in ("same server_uuid/server_id", "Failed on", "Unknown error")
        )
        if code != ER.MASTER_FATAL_ERROR_READING_BINLOG and code != ER.UNKNOWN_ERROR:
            return translate(error, self.place)
        if is_passing or code == ER.UNKNOWN_ERROR:
            return Retry(f"{self.place} stopped sending its binlog: {cause}.")
        return PositionLost(f"{self.place} cannot send its binlog: {cause}.")

    def close(self) -> None:
        self._session.close()
