"""Keeps a few read views open, in which InnoDB still shows the rows that a cascade has since changed."""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pymysql.cursors import SSCursor

from relay.binlog.position import StreamPosition, binlog_status, order
from relay.cdc.snapshot.commits import await_commits
from relay.core.errors import RelayError, Stop
from relay.mysql.database import Database
from relay.mysql.errors import translated
from relay.mysql.session import Row, Session
from relay.mysql.sql import SESSION_SETTINGS

log = logging.getLogger(__name__)

# A view holds back InnoDB's purge, and takes a connection.
MAX_AGE_SECONDS = 300
MOST_VIEWS = 4
_INTERVAL = 1.0
# While the binlog stands still, a new view would show the same rows.
_QUIET_INTERVAL = 30.0
# A cascade that commits while a view opens makes that view useless, so a new leader needs one to spare.
_VIEWS_BEHIND = 2
_COMMIT_WAIT = 0.5
_OFFSET_BITS = 40
_SETUP = "SET transaction_isolation = 'REPEATABLE-READ', lock_wait_timeout = 2, net_write_timeout = 10"

# A file and an offset of one server's binlog, as one number that sorts as they do.
Place = int


def place_of(file: str, offset: int) -> Place:
    return order(file, 0)[0] << _OFFSET_BITS | offset


def place_at(position: dict[str, Any]) -> Place:
    return place_of(position["file"], position["offset"])


def end_place(session: Session) -> Place:
    return place_of(*binlog_status(session)[:2])


def logs_cascades(session: Session) -> bool:
    """From MySQL 9.6, so that views would serve nothing. A replica's primary may be older."""
    found = session.rows(
        "SHOW GLOBAL VARIABLES WHERE variable_name IN ('innodb_native_foreign_keys', 'read_only')"
    )
    return [value for _, value in found] == ["OFF", "OFF"]


class Doubt(Exception):
    """The rows that a cascade changed cannot be known exactly. Its text is a clause that says why."""


class ReadView:
    """It shows every transaction before `low`, none from `high` on, and some of those in between."""

    def __init__(self, session: Session, start: StreamPosition, high: Place) -> None:
        self.session = session
        self.start = start
        self.low, self.high = place_of(start.file, start.offset), high
        self.is_borrowed = False
        self._opened_at = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._opened_at

    @property
    def is_open(self) -> bool:
        return self.age < MAX_AGE_SECONDS - 1 and bool(self.session.connection.open)

    def select(self, query: str) -> Generator[Row, None, None]:
        """One row at a time. It raises `Doubt` for any failure, and for a warning, such as a cut value."""
        if not self.is_open:
            raise Doubt("its read view has ended")
        # Sent with the query, these take effect even if this process is paused: the first frees the table
        # for DDL, and the second has the server end the view at its age limit.
        after = f"ROLLBACK TO SAVEPOINT opened; SET wait_timeout = {int(MAX_AGE_SECONDS - self.age)}"
        try:
            with translated(self.session.place), self.session.connection.cursor(SSCursor) as cursor:
                cursor.execute(f"{query}; {after}")
                yield from iter(cursor.fetchone, None)
                if cursor.warning_count:
                    raise Doubt("MySQL warned while it read the rows")
        except RelayError as error:
            try:
                self.session.execute("ROLLBACK TO SAVEPOINT opened")
            except RelayError:
                self.session.close()
            # The reason is published, and MySQL's own words may quote a value.
            code = re.search(r" \(error \d+\)|$", str(error))
            raise Doubt(f"MySQL did not let the relay read the rows{code and code[0]}") from None


class ReadViews:
    """Opens a view each second on a thread of its own, and closes those that the relay has passed.

    It outlives a capture task, and also runs in a standby. `committed` gives the stream's position as Kafka
    has it, from which any next task starts. No method raises: without a view, a cascade costs a snapshot.
    """

    def __init__(self, database: Database, committed: Callable[[], dict[str, Any] | None]) -> None:
        self._database = database
        self._committed = committed
        # Oldest first. The lock guards this list and `is_borrowed`, and is never held while MySQL works.
        self._views: list[ReadView] = []
        self._lock = threading.Lock()
        # Held for a whole renewal. It guards the connection whose view has ended, and that serves the next.
        self._renewing = threading.Lock()
        self._spare: Session | None = None
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._has_warned = False
        self._place: Place = 0

    @property
    def are_kept(self) -> bool:
        return self._thread is not None

    def keep(self, is_needed: bool) -> None:
        """Starts or stops keeping views. The start blocks until the first one is open."""
        if is_needed and self._thread is None:
            self._stopping.clear()
            self.renew()
            self._thread = threading.Thread(target=self._run, name="read views", daemon=True)
            self._thread.start()
        elif self._thread and not is_needed:
            self.close()

    def close(self) -> None:
        self._stopping.set()
        if thread := self._thread:
            self._thread = None
            thread.join()
        self._end(lambda views: views)
        self._drop_spare()

    def behind(self, server: str, place: Place) -> list[ReadView]:
        """The newest views that show nothing from this place on, oldest first."""
        with self._lock:
            return _behind(self._views, server, place)[-_VIEWS_BEHIND:]

    def oldest_needed(self, server: str, place: Place) -> Place:
        """The place from which the stream's changes may yet be laid over a view."""
        with self._lock:
            views = _behind(self._views, server, place)[-1:] or self._views
            return min([place, *(view.low for view in views if view.start.server == server)])

    @contextmanager
    def borrowed(self, server: str, place: Place, *, oldest: bool = False) -> Iterator[ReadView | None]:
        """The newest view of `behind`, or its oldest. It stays open meanwhile."""
        with self._lock:
            views = _behind(self._views, server, place)[-_VIEWS_BEHIND:]
            if view := views[0 if oldest else -1] if views else None:
                view.is_borrowed = True
        try:
            yield view
        finally:
            if view:
                view.is_borrowed = False

    def renew(self, *, since: Place | None = None, stream_at: Place = 0) -> None:
        """Opens a view if there is room. With `since`, it makes room unless a view shows all up to there."""
        with self._renewing:
            self._end(self._passed)
            if since is not None:
                if self._views and self._views[-1].low >= since:
                    return
                if len(self._views) >= MOST_VIEWS:
                    # Once the stream has passed the newest view, its history no longer reaches an older one.
                    self._end(lambda views: views[:1] if views[-1].high <= stream_at else views[-1:])
            if len(self._views) >= MOST_VIEWS:
                return
            try:
                self._open()
            except RelayError as error:
                self._drop_spare()
                level = logging.WARNING if isinstance(error, Stop) and not self._has_warned else logging.DEBUG
                log.log(level, "The relay cannot open a read view, so a cascade costs a snapshot. %s", error)
                self._has_warned |= isinstance(error, Stop)

    def _run(self) -> None:
        while not self._stopping.wait(_INTERVAL):
            self.renew()

    def _passed(self, views: list[ReadView]) -> list[ReadView]:
        passed = [view for view in views if not view.is_open]
        if position := self._committed():
            earlier, self._place = self._place, place_at(position)
            if self._place < earlier:
                return views  # The binlog was reset, so their marks mean nothing.
            passed += _behind(views, position["server"], self._place)[:-_VIEWS_BEHIND]
        return passed

    def _open(self) -> None:
        if self._spare is None:
            self._spare = self._database.connect(multi_statements=True)
            self._spare.execute(SESSION_SETTINGS)
            self._spare.execute(_SETUP)
        session = self._spare
        server, file, offset = session.value("SELECT @@server_uuid"), *binlog_status(session)[:2]
        start = StreamPosition(server, file, offset)
        self._end(lambda views: [view for view in views if view.start.server != server])
        if self._views and self._views[-1].start == start and self._views[-1].age < _QUIET_INTERVAL:
            return
        if not await_commits(session, start.to_json(), _COMMIT_WAIT):
            return
        session.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        view = ReadView(session, start, end_place(session))
        session.execute(f"SAVEPOINT opened; SET wait_timeout = {MAX_AGE_SECONDS}")
        self._spare = None
        with self._lock:
            self._views.append(view)

    def _end(self, choose: Callable[[list[ReadView]], list[ReadView]]) -> None:
        with self._lock:
            ended = [view for view in choose(self._views) if not view.is_borrowed]
            self._views = [view for view in self._views if view not in ended]
        for view in ended:
            if self._spare is None:
                with suppress(RelayError):
                    view.session.execute(f"ROLLBACK; SET wait_timeout = {MAX_AGE_SECONDS}")
                    self._spare = view.session
                    continue
            view.session.close()

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None


def _behind(views: list[ReadView], server: str, place: Place) -> list[ReadView]:
    return [view for view in views if view.high <= place and view.start.server == server and view.is_open]
