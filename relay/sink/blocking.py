"""Keeps the sink's DDL from queueing readers behind it, and names the connections that are in its way."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from relay.core.errors import Busy, RelayError
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.mysql.server import current_account
from relay.mysql.session import Session

_LOOK_INTERVAL = 0.05
_PATIENCE = 0.1
# Giving up at the end of a long build wastes it, so the patience grows by this share of the time spent.
_PATIENCE_SHARE = 0.05
_STATE = "SELECT id, state FROM information_schema.processlist WHERE id = IS_USED_LOCK(%s)"
_HOLDERS = (
    "SELECT DISTINCT processlist_id, processlist_user, processlist_host"
    " FROM performance_schema.metadata_locks JOIN performance_schema.threads ON thread_id = owner_thread_id"
    " WHERE object_type = 'TABLE' AND object_schema = DATABASE() AND object_name = %s"
    " AND lock_status = 'GRANTED' AND processlist_id <> CONNECTION_ID() ORDER BY processlist_id"
)
_MOST_NAMED = 5


@contextmanager
def giving_way(database: Database, token: str) -> Iterator[None]:
    """Ends the statement of the connection with this token once it waits for a table, and raises `Busy`.

    All later readers queue behind DDL that waits, and MySQL's own limit cannot be less than a second.
    """
    ended, gave_way = threading.Event(), threading.Event()
    watcher = threading.Thread(target=_watch, args=[database, token, ended, gave_way], daemon=True)
    watcher.start()
    try:
        yield
    except RelayError:
        if gave_way.is_set():
            raise Busy(f"{database}: a table is in use.") from None
        raise
    finally:
        ended.set()
        watcher.join()


def _watch(database: Database, token: str, ended: threading.Event, gave_way: threading.Event) -> None:
    began, waiting_since = time.monotonic(), None
    if ended.wait(_LOOK_INTERVAL):
        return
    # Without a second connection, lock_wait_timeout still ends the wait.
    with suppress(RelayError), database.connect() as session:
        while row := session.row(_STATE, [token]):
            now = time.monotonic()
            if "metadata lock" not in str(row[1]):
                waiting_since = None
            elif waiting_since is None:
                waiting_since = now
            elif now - waiting_since > _PATIENCE + (waiting_since - began) * _PATIENCE_SHARE:
                gave_way.set()
                session.execute("KILL QUERY %s", [row[0]])
                return
            if ended.wait(_LOOK_INTERVAL):
                return


def blockers(session: Session, table: str) -> str:
    """A sentence that says who holds a lock on this table of the session's database, and what to do."""
    try:
        holders = session.rows(_HOLDERS, [table])[:_MOST_NAMED]
    except Refused:
        account = current_account(session)
        return (
            f"Another connection holds a lock on {table}. End its transaction. To have it named here, run: "
            f"GRANT SELECT ON performance_schema.metadata_locks TO {account}; "
            f"GRANT SELECT ON performance_schema.threads TO {account};"
        )
    if not holders:
        return f"Another connection held a lock on {table}."
    named = " and ".join(f"connection {number} ({user}@{host})" for number, user, host in holders)
    kills = " ".join(f"KILL {number};" for number, *_ in holders)
    return f"{table} is in use by {named}. Let the transaction end, or run: {kills}"
