"""The connection through which a sink writes."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from pymysql.constants import ER

from relay.core.errors import RelayError, Retry, Stop
from relay.mysql.database import READ_TIMEOUT, Database
from relay.mysql.errors import Refused, translated
from relay.mysql.server import current_account
from relay.mysql.session import Session
from relay.mysql.sql import SESSION_SETTINGS
from relay.sink.blocking import giving_way
from relay.sink.errors import blame

_STATEMENT_BYTES = 1_000_000
_LOCK_WAIT = 3
_DDL_TIMEOUT = 6 * 3600
_SETTINGS = (
    # Gap locks would make members deadlock although their keys differ.
    "SET transaction_isolation = 'READ-COMMITTED', innodb_lock_wait_timeout = 5, "
    f"lock_wait_timeout = {_LOCK_WAIT}, "
    # Past the default limit, a long list of keys becomes a full scan.
    "range_optimizer_max_mem_size = 0, explicit_defaults_for_timestamp = ON"
)
# A source may have made its table with one of these checks off: of ENUM('y', 'Y'), and of a row's size.
_LENIENCIES: dict[int, dict[str, object]] = {
    ER.DUPLICATED_VALUE_IN_TYPE: {"sql_mode": "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"},
    ER.TOO_BIG_ROWSIZE: {"innodb_strict_mode": 0},
}


def joined(parts: Sequence[bytes], most: int = 5000, separator: bytes = b",") -> Iterator[bytes]:
    """Joins the parts into as many lists as it takes for each to fit into one statement."""
    if len(parts) > 1 and (len(parts) > most or sum(map(len, parts)) > _STATEMENT_BYTES):
        middle = len(parts) // 2
        yield from joined(parts[:middle], most, separator)
        yield from joined(parts[middle:], most, separator)
    elif parts:
        yield separator.join(parts)


class TargetConnection:
    """Connects on first use. It then holds a lock named `token`, by which others find its connection."""

    def __init__(self, database: Database, *, is_impatient: bool = False) -> None:
        self.database = database
        self.token = f"relay-{secrets.token_hex(16)}"
        self._packet_bytes = 0
        # All of a mirror's tables wait while it waits for one.
        self._is_impatient = is_impatient

    @cached_property
    def session(self) -> Session:
        session = self.database.connect()
        try:
            session.execute(SESSION_SETTINGS)
            session.execute(_SETTINGS)
            if self._is_impatient:
                session.execute("SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1")
            self._packet_bytes = session.value("SELECT @@max_allowed_packet")
            # After a link went silent, the server may still hold our last transaction open.
            _end_connection(session, self.token)
            _lock(session, self.token, "this sink's previous connection")
        except BaseException:
            session.close()
            raise
        return session

    def ping(self) -> None:
        """Shows an outage, and keeps an idle connection open, without a query."""
        with translated(self.session.place):
            self.session.connection.ping(reconnect=False)

    def disconnect(self) -> None:
        if session := vars(self).pop("session", None):
            session.close()

    def evict(self, token: str) -> None:
        """Ends a member's connection. A paused member would keep its locks for as long as it sleeps."""
        _end_connection(self.session, token)

    def write(self, statement: bytes) -> None:
        """Raises BadRecord if MySQL refuses a value in it."""
        session = self.session
        # The command takes a byte, and a packet must be shorter than the limit.
        if (needed := len(statement) + 1) >= self._packet_bytes:
            # The server would only hang up, which looks like an outage.
            raise Stop(
                f"{self.database} has max_allowed_packet={self._packet_bytes}, and a record needs more. "
                f"Run this, and start again: SET PERSIST max_allowed_packet = {1 << needed.bit_length()};"
            )
        try:
            session.execute(statement)
        except Refused as error:
            raise blame(error) from None

    def alter(self, statement: str, settings: Mapping[str, object] | None = None) -> None:
        """Runs DDL, which may copy a large table. It raises `Busy` rather than keep readers waiting."""
        settings = dict(settings or {})
        while True:
            try:
                with self._set_for_ddl(settings), giving_way(self.database, self.token):
                    self.session.execute(statement)
                return
            except Refused as error:
                lenient = settings | _LENIENCIES.get(error.code, {})
                if lenient == settings:
                    raise
                settings = lenient

    @contextmanager
    def _set_for_ddl(self, settings: Mapping[str, object]) -> Iterator[None]:
        session = self.session
        before = {name: session.value(f"SELECT @@{name}") for name in settings}
        try:
            _set(session, settings)
        except Refused as error:
            grant = f"GRANT SESSION_VARIABLES_ADMIN ON *.* TO {current_account(session)};"
            cause = f"{session.place}: this table needs another {' and '.join(settings)}. Run: {grant}"
            raise Refused(cause, 0) if error.is_denial else error from None
        session.set_read_timeout(_DDL_TIMEOUT)
        try:
            yield
        finally:
            session.set_read_timeout(READ_TIMEOUT)
            try:
                _set(session, before)
            except RelayError:
                # No row may be written under these settings.
                self.disconnect()
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # Not BEGIN: if a handler swallowed a deadlock, its next statements would each commit.
        session = self.session
        try:
            with session.transaction("SET autocommit = 0"):
                yield
        except BaseException:
            # Should the rollback have failed, turning autocommit on again would commit.
            self.disconnect()
            raise
        session.execute("SET autocommit = 1")

    @contextmanager
    def locked(self, table: str) -> Iterator[None]:
        """Keeps other members from changing the table's definition. DDL would release any lock on rows."""
        session = self.session
        name = "relay-" + hashlib.sha256(f"{self.database.name}/{table}".lower().encode()).hexdigest()[:40]
        _lock(session, name, f"another member's change to {table}")
        try:
            yield
        finally:
            with suppress(Retry):
                session.execute("DO RELEASE_LOCK(%s)", [name])


def _set(session: Session, settings: Mapping[str, object]) -> None:
    if settings:
        session.execute(f"SET {', '.join(f'{name} = %s' for name in settings)}", list(settings.values()))


def _lock(session: Session, name: str, holder: str) -> None:
    if not session.value("SELECT GET_LOCK(%s, %s)", [name, _LOCK_WAIT]):
        raise Retry(f"{session.place}: {holder} has not ended yet.")


def _end_connection(session: Session, token: str) -> None:
    if (connection := session.value("SELECT IS_USED_LOCK(%s)", [token])) is None:
        return
    try:
        session.execute("KILL %s", [connection])
    except Refused as error:
        # Another user's connection can only be waited for.
        if error.code not in (ER.NO_SUCH_THREAD, ER.KILL_DENIED_ERROR):
            raise
