"""Gives each mirror its source's indexes, and a shadow table those that users added to the mirror too.

A second connection builds them, one at a time, while the sink goes on writing.
"""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pymysql.constants import ER

from relay.core.errors import Busy, RelayError
from relay.core.redact import for_status
from relay.model.definitions import IndexDefinition
from relay.model.names import fold_name
from relay.model.patterns import fold_pattern, matches
from relay.model.sink_tables import PREFIX
from relay.mysql import catalog
from relay.mysql.definitions import read_table
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote
from relay.sink.blocking import blockers
from relay.sink.errors import Parked
from relay.sink.mirror import ddl
from relay.sink.mirror.alterations import LONGEST_WAIT, PAUSE_AFTER_GIVING_WAY, alter
from relay.sink.state import Mirror
from relay.sink.target import TargetConnection

log = logging.getLogger(__name__)

_NOT_ONLINE = (1845, 1846)
# Somebody else has been quicker.
_OVERTAKEN = (ER.NO_SUCH_TABLE, ER.DUP_KEYNAME, ER.CANT_DROP_FIELD_OR_KEY)


class _IndexJob(NamedTuple):
    mirror: Mirror
    table: str
    not_before: float = 0.0
    # What ended its last try.
    obstacle: str | None = None


class IndexBuilder:
    """The writer's thread calls its methods. Its own thread lives only while there is work."""

    def __init__(self, target: TargetConnection, excluded: tuple[str, ...], *, waits: bool) -> None:
        """With `waits`, `follow` builds the indexes itself."""
        self._target = target
        self._excluded = tuple(map(fold_pattern, excluded))
        self._waits = waits
        self._own = TargetConnection(target.database)
        self._changed = threading.Condition()
        self._is_running = False
        # By topic. A job stays until it is done.
        self._jobs: dict[str, _IndexJob] = {}
        self._building: str | None = None
        # The topic and the start of a build that MySQL cannot do online.
        self._locking: tuple[str, float] | None = None
        self._refused: set[tuple[str, str, str]] = set()

    def wanted(self, mirror: Mirror) -> list[IndexDefinition]:
        """The source's, as the mirror is to have them."""
        return [
            ddl.mirrored_index(index)
            for index in (mirror.definition.indexes if mirror.definition else ())
            if index.kind != "PRIMARY"
            if not any(
                matches(pattern, fold_name(mirror.table), fold_name(index.name)) for pattern in self._excluded
            )
        ]

    def changes(self, mirror: Mirror, present: Mapping[str, str]) -> Iterator[str]:
        """Clauses of ALTER TABLE. `present` has the comment of each index, by its name in lower case."""
        if mirror.definition is None or mirror.phase == "ended":
            return
        wanted = {fold_name(index.name): index for index in self.wanted(mirror)}
        for name, index in wanted.items():
            if name not in present:
                yield f"ADD {ddl.index_sql(index)}"
            elif present[name] != index.comment and ddl.is_mirrored_index(present[name]):
                yield f"DROP INDEX {quote(name)}, ADD {ddl.index_sql(index)}"
        for name, comment in present.items():
            if name not in wanted and ddl.is_mirrored_index(comment):
                yield f"DROP INDEX {quote(name)}"

    def dropping_obstacles(self, mirror: Mirror, table: str) -> str | None:
        """Outdated indexes that could refuse a row must go before the next write."""
        if mirror.definition is None:
            return None
        current = {index.comment for index in self.wanted(mirror)}
        drops = [
            f"DROP INDEX {quote(index.name)}"
            for index in catalog.indexes(self._target.session, None, [table])
            if ddl.is_mirrored_index(index.comment) and index.comment not in current
            if index.kind == "SPATIAL" or any(part.column is None for part in index.parts)
        ]
        return f"ALTER TABLE {quote(table)} {', '.join(drops)}" if drops else None

    def follow(self, mirror: Mirror, table: str) -> None:
        """Starts whatever the table lacks. `is_pending` says when that is done."""
        job = _IndexJob(mirror, table)
        clauses = self._clauses(self._target.session, job)
        if self._waits:
            for clause in clauses:
                self._apply(self._target, job, clause)
            return
        with self._changed:
            self._jobs.pop(mirror.topic, None)
            if clauses:
                self._jobs[mirror.topic] = job
                self._changed.notify_all()
                if not self._is_running:
                    self._is_running = True
                    threading.Thread(target=self._work, name="relay-indexes", daemon=True).start()

    def is_pending(self, topic: str) -> bool:
        return topic in self._jobs

    def blocked(self) -> dict[str, str]:
        """By table, why its indexes wait."""
        with self._changed:
            return {job.mirror.table: job.obstacle for job in self._jobs.values() if job.obstacle}

    def require_writable(self, topic: str) -> None:
        """Waits a moment for a build that locks the topic's table, and then raises `Parked`."""
        if (locking := self._locking) and locking[0] == topic:
            with self._changed:
                left = locking[1] + LONGEST_WAIT - time.monotonic()
                if not self._changed.wait_for(lambda: self._locking is not locking, left):
                    cause = f"the mirror of {topic} gets an index that MySQL cannot build online."
                    raise Parked(topic, f"{self._target.database}: {cause} Its changes wait for that.")

    def interrupt(self, topic: str) -> None:
        """Makes way for DDL that changes wait for. The next `follow` starts the build again."""
        with self._changed:
            self._jobs.pop(topic, None)
            if self._building == topic:
                self._target.evict(self._own.token)
                self._changed.wait_for(lambda: self._building != topic, LONGEST_WAIT)

    def forget(self) -> None:
        """The tables may be another member's by now."""
        with self._changed:
            self._jobs.clear()

    def _clauses(self, session: Session, job: _IndexJob) -> list[str]:
        mirror, table = job.mirror, job.table
        found = catalog.indexes(session, None, [table, mirror.table])
        present = {fold_name(each.name): each.comment for each in found if each.table == table}
        clauses = list(self.changes(mirror, present))
        users = {
            each.name
            for each in found
            if not (each.unique or ddl.is_mirrored_index(each.comment) or fold_name(each.name) in present)
            if not each.name.startswith(PREFIX)
        }
        if users and (live := read_table(session, mirror.table)):
            clauses += [f"ADD {ddl.index_sql(index)}" for index in live.indexes if index.name in users]
        return [each for each in clauses if (table, mirror.schema.id, each) not in self._refused]

    def _work(self) -> None:
        while job := self._next_job():
            topic, obstacle = job.mirror.topic, None
            try:
                for clause in self._clauses(self._own.session, job):
                    if self._jobs.get(topic) is job:
                        self._apply(self._own, job, clause)
            except RelayError as error:
                cause = for_status(str(error)).removeprefix(f"{self._own.database}: ")
                obstacle = cause if isinstance(error, Parked) else f"an index of {job.table} waits. {cause}"
                if not job.not_before and self._jobs.get(topic) is job:
                    log.warning("%s", error)
                self._own.disconnect()
            with self._changed:
                if self._jobs.get(topic) is job:
                    del self._jobs[topic]
                    if obstacle:
                        not_before = time.monotonic() + PAUSE_AFTER_GIVING_WAY
                        self._jobs[topic] = job._replace(not_before=not_before, obstacle=obstacle)
                self._building = None
                self._changed.notify_all()

    def _next_job(self) -> _IndexJob | None:
        with self._changed:
            while self._jobs:
                job = min(self._jobs.values(), key=lambda each: each.not_before)
                if (left := job.not_before - time.monotonic()) <= 0:
                    self._building = job.mirror.topic
                    return job
                self._changed.wait(left)
            self._own.disconnect()
            self._is_running = False
            return None

    def _apply(self, connection: TargetConnection, job: _IndexJob, clause: str) -> None:
        statement = f"ALTER TABLE {quote(job.table)} {clause}"
        try:
            try:
                alter(connection, f"{statement}, LOCK=NONE", waits=self._waits)
            except Refused as error:
                if error.code not in _NOT_ONLINE:
                    raise
                self._apply_locking(connection, job.mirror.topic, statement)
        except Busy:
            cause = f"an index of {job.table} waits. {blockers(connection.session, job.table)}"
            raise Parked(job.mirror.topic, f"{connection.database}: {cause}") from None
        except Refused as error:
            if error.code not in _OVERTAKEN:
                self._refused.add((job.table, job.mirror.schema.id, clause))
                log.warning("The mirror of %s goes without %s. %s", job.mirror.generation, clause, error)

    def _apply_locking(self, connection: TargetConnection, topic: str, statement: str) -> None:
        self._locking = topic, time.monotonic()
        try:
            alter(connection, statement, waits=self._waits)
        finally:
            with self._changed:
                self._locking = None
                self._changed.notify_all()
