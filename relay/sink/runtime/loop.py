"""The apply loop: read and prepare one batch while the last one commits.

The only recovery is to drop what was read ahead, and to go on from the offsets in the database.
"""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from relay.core.activity import Activity
from relay.core.counts import counted
from relay.core.errors import BadRecord, RelayError, Retry
from relay.core.shutdown import Shutdown
from relay.kafka.topics import Admin
from relay.sink.applier import Partition, PartitionOffsets, Write
from relay.sink.errors import Fenced, InstanceFenced, Outdated
from relay.sink.runtime import discovery
from relay.sink.runtime.compaction import Survey, take_survey
from relay.sink.runtime.fetcher import FetchedBatch, Fetcher
from relay.sink.runtime.membership import Membership
from relay.sink.runtime.preflight import require_like_members, require_no_rival
from relay.sink.runtime.writer import BatchWriter
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_DISCOVERY_INTERVAL = 2.0
_REPORT_INTERVAL = 0.5
_TEND_INTERVAL = 0.1
_NAP = 0.05
# An idle sink has no batch to show that an outage is over.
_RECOVERED_AFTER = 5.0
# Time for the writer's short first statements, each of which would otherwise wait for the interpreter.
_HEAD_START = 0.002


class Loop:
    def __init__(
        self,
        topics: Admin,
        settings: SinkSettings,
        writer: BatchWriter,
        catalog: SchemaFollower | None,
        client_id: str,
        activity: Activity,
        shutdown: Shutdown,
    ) -> None:
        self._topics = topics
        self._settings = settings
        self._writer = writer
        self._catalog = catalog
        self._client_id = client_id
        self._activity = activity
        self._shutdown = shutdown
        self._thread = ThreadPoolExecutor(1, "relay-writer")
        self._feed = Fetcher(topics.cluster, settings)
        self._membership = self._join()
        self._known: dict[str, discovery.Topic] = {}
        self._applied: dict[Partition, int] = {}
        self._in_flight: tuple[FetchedBatch, Future[None]] | None = None
        self._drain_to: dict[Partition, PartitionOffsets] | None = None
        self._must_resume = False
        self._may_have_rival = False
        self._failures = 0
        self._resumed_at = 0.0
        self._due: dict[str, float] = {}

    def run(self) -> None:
        """Returns when a shutdown is requested, or when all is drained."""
        try:
            while not self._shutdown.requested:
                try:
                    if self._turn():
                        return
                except Retry as error:
                    self._recover(error)
        finally:
            self._close()

    def _turn(self) -> bool:
        self._keep_alive()
        if self._may_have_rival:
            require_no_rival(self._topics, self._settings, self._pause)
            self._may_have_rival = False
            return False
        has_news = self._catalog is not None and self._catalog.poll()
        if self._is_due("discovery", _DISCOVERY_INTERVAL) or has_news:
            self._discover()
        if self._must_resume or self._membership.changed:
            self._resume()
        if self._applied and self._is_due("survey", _DISCOVERY_INTERVAL):
            survey = self._survey(
                {name: self._known[name] for name, _ in self._applied if name in self._known}
            )
            self._finish()
            self._call(lambda: self._writer.note(survey))
        if not self._applied:
            self._membership.poll(_NAP)
        elif batch := self._feed.read():
            self._submit(batch)
        else:
            self._finish()
        if self._is_due("tend", _TEND_INTERVAL) and self._in_flight is None:
            self._call(self._writer.tend)
            if time.monotonic() > self._resumed_at + self._settings.batch_timeout + _RECOVERED_AFTER:
                self._failures = 0
        return self._is_drained()

    def _discover(self) -> None:
        names = self._topics.names()
        if self._catalog:
            self._catalog.follow(names)
        wanted = [name for name in names if discovery.wanted(name, self._settings)]
        known = discovery.describe(self._topics, wanted)
        for name, topic in self._known.items():
            if name not in known:
                log.warning("The topic %s has been deleted.", name)
            self._must_resume |= name not in known or known[name].id != topic.id
        self._known = known
        if known and not self._membership.has_joined:
            require_like_members(self._topics, self._settings, self._client_id, self._shutdown)
        self._membership.follow(known)
        if self._settings.drain and self._drain_to is None:
            self._drain_to = discovery.read_logs(self._topics, known)

    def _resume(self) -> None:
        self._finish()
        membership = self._membership
        self._must_resume, membership.changed = True, False
        held = set(membership.held)
        require_like_members(self._topics, self._settings, self._client_id, self._shutdown)
        if membership.may_have_stale_share and membership.has_joined:
            partitions = {(name, n) for name, topic in self._known.items() for n in range(topic.partitions)}
            membership.rebalance_unless_shared(self._topics, partitions)
        described = discovery.describe(self._topics, {name for name, _ in held})
        logs = discovery.read_logs(self._topics, described)
        survey = self._survey(described)
        # The logs may lack a deleted topic's partitions.
        ours = {partition: found for partition, found in logs.items() if partition in held}
        applied = self._call(lambda: self._writer.resume(ours, survey))
        self._feed.start_at(applied)
        if applied.keys() != self._applied.keys() or self._activity.role == "starting":
            log.info("%s: applying %s.", self._activity.name, counted(len(applied), "partition"))
        self._applied, self._must_resume = applied, False
        self._resumed_at = time.monotonic()
        self._activity.role = "member"

    def _survey(self, known: Mapping[str, discovery.Topic]) -> Survey:
        survey = take_survey(self._topics, known, self._writer.applier)
        self._due["survey"] = time.monotonic() + survey.interval
        return survey

    def _submit(self, batch: FetchedBatch) -> None:
        if self._in_flight is None and batch.runs:
            self._activity.oldest_pending_at = batch.written_at
        write: Write | None = None
        # The writer looks for the bad record, since only it can make a letter.
        with suppress(BadRecord):
            write = self._writer.applier.prepare(batch.runs)
        self._finish()
        if not self._membership.changed:
            self._activity.oldest_pending_at = batch.written_at
            # Tending is folded in, since a busy sink never pauses for it.
            tend = self._is_due("tend", _TEND_INTERVAL)
            self._in_flight = batch, self._thread.submit(self._apply, batch, write, tend)
            time.sleep(_HEAD_START if batch.records > 1000 else 0)

    def _apply(self, batch: FetchedBatch, write: Write | None, tend: bool) -> None:
        self._writer.apply(batch, write)
        if tend:
            self._writer.tend()

    def _finish(self) -> None:
        if self._in_flight is None:
            return
        batch, future = self._in_flight
        self._await(future)
        self._in_flight = None
        future.result()
        self._applied |= batch.ends
        self._activity.oldest_pending_at = None
        if batch.records:
            self._failures = 0

    def _call(self, work: Callable[[], _Result]) -> _Result:
        future = self._thread.submit(work)
        self._await(future)
        return future.result()

    def _await(self, future: Future[_Result]) -> None:
        while wait([future], _NAP).not_done:
            self._keep_alive()

    def _keep_alive(self) -> None:
        self._activity.beat()
        self._membership.poll()
        if self._is_due("report", _REPORT_INTERVAL) and self._membership.has_joined:
            self._report()

    def _report(self) -> None:
        activity = self._activity
        self._membership.commit(self._applied)
        activity.position = {f"{name}:{n}": at for (name, n), at in self._applied.items()}
        activity.backlog = self._feed.backlog(self._applied)
        if self._in_flight is None:
            # During an outage nothing is read, so a record's age is known only from when it was noticed.
            activity.oldest_pending_at = (
                (activity.oldest_pending_at or time.time()) if activity.backlog else None
            )

    def _is_drained(self) -> bool:
        if self._drain_to is None or self._must_resume:
            return False
        ends = {
            partition: found
            for partition, found in self._drain_to.items()
            if found.topic in self._known and self._known[found.topic].id == found.topic_id
        }
        in_flight = self._in_flight[0].ends if self._in_flight else {}
        if any(each in ends and at < ends[each].end for each, at in (self._applied | in_flight).items()):
            return False
        self._finish()
        # Joining first has the tables checked and the letters copied, even if no record is left.
        if ends and (not self._membership.has_joined or self._membership.changed):
            return False
        return self._call(lambda: self._writer.has_drained(ends))

    def _recover(self, error: Retry) -> None:
        self._must_resume = True
        self._thread.submit(self._writer.applier.forget)
        if self._in_flight:
            wait([self._in_flight[1]])
            self._in_flight = None
        if isinstance(error, Outdated):
            log.debug("%s", error)
            self._shutdown.sleep(_NAP)
        elif isinstance(error, Fenced):
            log.warning("%s Joining the group again.", error)
            self._membership.close()
            self._thread.submit(self._writer.offsets.forget)
            self._membership, self._applied = self._join(), {}
            self._may_have_rival = isinstance(error, InstanceFenced)
            self._due.clear()
        else:
            self._back_off(error)

    def _back_off(self, error: Retry) -> None:
        self._failures += 1
        delay = self._settings.backoff.report(error, self._failures, self._activity)
        self._thread.submit(self._writer.target.disconnect)
        self._topics.renew()
        deadline = time.monotonic() + delay
        while not self._shutdown.requested and (left := deadline - time.monotonic()) > 0:
            with suppress(Retry):
                self._keep_alive()
            time.sleep(min(left, _NAP))

    def _pause(self, seconds: float) -> bool:
        """False if a shutdown is requested."""
        self._activity.beat()
        self._shutdown.sleep(seconds)
        return not self._shutdown.requested

    def _join(self) -> Membership:
        return Membership(self._topics.cluster, self._settings, self._client_id, self._release)

    def _release(self, partitions: set[Partition]) -> None:
        # It queues behind the batch in flight, so the next owner finds that batch committed.
        wait([self._thread.submit(self._writer.release, partitions)], self._settings.session_timeout)

    def _is_due(self, chore: str, interval: float) -> bool:
        if (now := time.monotonic()) < self._due.get(chore, 0):
            return False
        self._due[chore] = now + interval
        return True

    def _close(self) -> None:
        with suppress(RelayError):
            self._finish()
        with suppress(RelayError):
            self._report()
        self._membership.close()
        self._feed.close()
        self._thread.shutdown()
