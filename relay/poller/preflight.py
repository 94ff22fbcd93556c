"""The checks of `relay outbox`, which both its start and `relay doctor` run."""

import re
from collections.abc import Iterator

from pymysql.constants import ER

from relay.core.advice import command
from relay.core.checks import Check, ok
from relay.core.errors import Retry, Stop
from relay.mysql.database import READ_TIMEOUT, Database
from relay.mysql.errors import Refused
from relay.mysql.server import current_account, require_mysql_8
from relay.mysql.session import Session, quote
from relay.outbox.names import OUTBOX, OWNER, SCHEMA_VERSION, SET_ASIDE, VERSION
from relay.poller.owner import require_owner

GRANTS = {
    OUTBOX: "SELECT, DELETE",
    OWNER: "SELECT, INSERT, UPDATE",
    SET_ASIDE: "SELECT, INSERT",
    VERSION: "SELECT",
}

_PROBES = (
    "SELECT id, size FROM outbox LIMIT 0",
    "DELETE FROM outbox WHERE FALSE",
    "SELECT token FROM outbox_owner LIMIT 0",
)
IS_READ_ONLY = "@@global.read_only OR @@global.innodb_read_only"
_SETTINGS = (
    "SET SESSION transaction_isolation = 'REPEATABLE-READ',"
    # Otherwise a locked table would look like a dead server, and hold up a shutdown.
    " lock_wait_timeout = 5, innodb_lock_wait_timeout = 5"
)
# An operator's command may search all retained rows for a time, which has no index.
COMMAND_READ_TIMEOUT = 3600
_ER_REPLICA_MULTIPLE_CHANNELS = 3079
_WAITING_FOR_APPLIER = re.compile("Waiting for the (replica|slave)")
_PRIMARY_FIX = "Point --db at the one server that the application writes to."


class NotPrimary(Retry):
    """The server takes no writes. At the start that is a mistake; later it is a failover, to wait out."""


class SeveralWriters(Stop):
    """Other servers assign outbox ids too, so ids do not show which events have committed."""


def check_outbox(database: Database, name: str) -> Iterator[Check]:
    """The list for the database. `OutboxSource.check` then holds the stored position against it."""
    with open_outbox(database) as session:
        yield ok("outbox", "Its tables are current, on the one server that takes writes.")
        # Asking for an owner that is not there would write one.
        if session.rows("SELECT 1 FROM outbox_owner"):
            require_owner(session, name)


def connect_to_primary(database: Database, *, read_timeout: float = READ_TIMEOUT) -> Session:
    session = database.connect(read_timeout=read_timeout)
    try:
        session.execute(_SETTINGS)
        require_primary(session)
        _require_sole_writer(session)
    except BaseException:
        session.close()
        raise
    return session


def open_outbox(database: Database, *, read_timeout: float = READ_TIMEOUT) -> Session:
    """Connects as a command does at its start, with every check."""
    try:
        session = connect_to_primary(database, read_timeout=read_timeout)
    except NotPrimary as error:
        raise Stop(str(error)) from None
    try:
        require_mysql_8(session)
        _require_tables(session, database.name)
    except BaseException:
        session.close()
        raise
    return session


def require_primary(session: Session) -> None:
    require_writable(session)
    if _is_replica(session):
        raise NotPrimary(f"{session.place} is a replica. {_PRIMARY_FIX}")


def require_writable(session: Session) -> None:
    if session.value(f"SELECT {IS_READ_ONLY}"):
        raise read_only_error(session)


def read_only_error(session: Session) -> NotPrimary:
    return NotPrimary(f"{session.place} is read-only, as a replica is. {_PRIMARY_FIX}")


def _require_sole_writer(session: Session) -> None:
    if session.rows(
        "SHOW GLOBAL VARIABLES WHERE (variable_name, value)"
        " IN (('wsrep_on', 'ON'), ('group_replication_single_primary_mode', 'OFF'))"
    ):
        raise SeveralWriters(
            f"{session.place} is one of several servers that take writes, so polling could miss events. "
            "Publish the outbox from the binlog instead."
        )


def _is_replica(session: Session) -> bool:
    try:
        return any("Yes" in channel[10:12] for channel in session.rows("SHOW REPLICA STATUS"))
    except Refused:
        return _follows_a_binlog(session)


def _follows_a_binlog(session: Session) -> bool:
    """Needs no grant. A wait for a position that has long passed is NULL, unless such a binlog is applied.

    The source's binlog may have any name, so a server that has a channel at all needs the grant.
    """
    own = re.split(r"[/\\]", session.value("SELECT @@log_bin_basename") or "binlog")[-1]
    names = [f"{name}.000000" for name in {own, "binlog", "mysql-bin"}]
    wait = "SOURCE_POS_WAIT" if session.value("SELECT 0 /*!80026 + 1 */") else "MASTER_POS_WAIT"
    waits = ", ".join([f"{wait}(%s, 4, 1)"] * len(names))
    session.execute("SET profiling = ON")
    try:
        if session.value(f"SELECT COALESCE({waits})", names) is not None:
            return True
        # Only a server with a channel begins to wait, and the statement's profile shows that stage.
        if not any(_WAITING_FOR_APPLIER.match(stage) for stage, _ in session.rows("SHOW PROFILE")):
            return False
    except Refused as error:
        if error.code != _ER_REPLICA_MULTIPLE_CHANNELS:
            raise
    finally:
        session.execute("SET profiling = OFF")
    raise Stop(
        f"{session.place} has replication channels, and may be a replica. To let the relay see that "
        f"they are stopped, run: GRANT REPLICATION CLIENT ON *.* TO {current_account(session)};"
    )


def _require_tables(session: Session, database: str) -> None:
    migration = command("migrate")
    migrate = f"Run {migration}, as an account that may create tables."
    try:
        for probe in _PROBES:
            session.execute(probe)
        version = session.value("SELECT version_num FROM outbox_version") or SCHEMA_VERSION
    except Refused as error:
        if error.code == ER.NO_SUCH_TABLE:
            raise Stop(f"{session.place} has no outbox tables. {migrate}") from None
        if error.code == ER.BAD_FIELD_ERROR:
            raise Stop(
                f"{session.place} has an outbox table of another layout. Move it aside: "
                f"RENAME TABLE {quote(database, OUTBOX)} TO {quote(database, 'outbox_old')}; {migrate}"
            ) from None
        if error.code != ER.TABLEACCESS_DENIED_ERROR:
            raise
        user = current_account(session)
        grants = " ".join(
            f"GRANT {what} ON {quote(database, table)} TO {user};" for table, what in GRANTS.items()
        )
        raise Stop(
            f"{session.place} denies access to the outbox. "
            f"If it has no tables yet, first run {migration} as their owner. Then run: {grants}"
        ) from None
    if version != SCHEMA_VERSION:
        fix = migrate if version < SCHEMA_VERSION else "Upgrade this relay."
        raise Stop(f"{session.place} has outbox tables of version {version}, not {SCHEMA_VERSION}. {fix}")
