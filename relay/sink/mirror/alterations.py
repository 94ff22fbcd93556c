"""Runs the DDL that a table's changes must wait for, so that no other table waits with them."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

from relay.core.errors import Busy
from relay.mysql.errors import Refused
from relay.sink import inspection
from relay.sink.blocking import blockers
from relay.sink.errors import Parked
from relay.sink.target import TargetConnection

# How long the other tables wait for one table's DDL before it is parked.
LONGEST_WAIT = 2.0
# Each try holds up the table's readers for a moment.
PAUSE_AFTER_GIVING_WAY = 2.0
_TRIES_OF_A_COMMAND = 5


def alter(connection: TargetConnection, statement: str, *, waits: bool) -> None:
    """A service comes back to DDL that gave way. A command that `waits` must try again here."""
    for _ in range(_TRIES_OF_A_COMMAND - 1 if waits else 0):
        with suppress(Busy):
            return connection.alter(statement)
        time.sleep(PAUSE_AFTER_GIVING_WAY)
    return connection.alter(statement)


class Alterations:
    def __init__(self, target: TargetConnection, *, waits: bool) -> None:
        """With `waits`, DDL may take as long as it needs."""
        self._target = target
        self._waits = waits
        # By topic: the DDL that is still running, and when DDL that gave way may be tried again.
        self._running: dict[str, tuple[str, Future[None]]] = {}
        self._blocked: dict[str, tuple[float, str]] = {}

    def require_idle(self, topic: str) -> None:
        """Raises `Parked` while DDL runs, and for a while after it gave way."""
        until, cause = self._blocked.get(topic, (0.0, ""))
        if time.monotonic() < until:
            raise Parked(topic, cause)
        if topic in self._running:
            table, future = self._running[topic]
            if not future.done():
                raise Parked(topic, f"{self._target.database}: {table} is being altered, as its source was.")
            del self._running[topic]
            # If it failed, `sync` runs it again, and is then there to handle the error.
            with suppress(Refused), self._parking(topic, table):
                future.result()

    def run(self, topic: str, table: str, statement: str, if_comment: str | None = None) -> None:
        """For an ALTER. If it takes long, it goes on by itself, and this raises `Parked`.

        With `if_comment`, it does nothing if the table has got another comment meanwhile.
        """
        future: Future[None] = Future()
        threading.Thread(
            target=self._run_apart, args=[table, statement, if_comment, future], daemon=True
        ).start()
        self._running[topic] = table, future
        wait([future], None if self._waits else LONGEST_WAIT)
        self.require_idle(topic)
        future.result()

    def run_here(self, topic: str, table: str, statement: str) -> None:
        """For DDL that copies no rows."""
        with self._parking(topic, table):
            alter(self._target, statement, waits=self._waits)

    def _run_apart(self, table: str, statement: str, if_comment: str | None, future: Future[None]) -> None:
        connection = TargetConnection(self._target.database)
        try:
            # MySQL finishes the ALTER of a sink that has died, and keeps this lock until then.
            with connection.locked(f"{table}'s columns"):
                if if_comment is None or inspection.comment(connection.session, table) == if_comment:
                    alter(connection, statement, waits=self._waits)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)
        finally:
            connection.disconnect()

    @contextmanager
    def _parking(self, topic: str, table: str) -> Iterator[None]:
        try:
            yield
        except Busy:
            session = self._target.session
            cause = (
                f"{session.place}: a change to the definition of {table} waits. {blockers(session, table)}"
            )
            self._blocked[topic] = time.monotonic() + PAUSE_AFTER_GIVING_WAY, cause
            raise Parked(topic, cause) from None
