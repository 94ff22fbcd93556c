"""The publishing loop: lead, read the position, and commit a source's batches with the next one."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import orjson

from relay.core.activity import Activity
from relay.core.backoff import Backoff
from relay.core.errors import Busy, RelayError, Retry, Stop
from relay.core.kafka_names import client_name
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import LARGEST_RECORD, Cluster
from relay.kafka.preflight import check_cluster
from relay.kafka.records import Rejected
from relay.kafka.topics import Admin, TopicShape
from relay.kafka.writer import RequestTooLarge, Writer
from relay.publish.election import LeaderElection, shared_settings
from relay.publish.pause import Pause
from relay.publish.position import Stored, ensure_position_topic, read_position
from relay.publish.source import Batch, Position, Source
from relay.telemetry import tracing

log = logging.getLogger(__name__)

# A backlog shares transactions, up to these limits.
_TRANSACTION_SECONDS = 0.25
_TRANSACTION_BATCHES = 24
# The broker registers, verifies and marks each topic in each transaction, so many topics stretch the limits.
_TOPICS_PER_STRETCH = 40
_LONGEST_STRETCH = 16
# What the client may still hold when it is given the next batch.
_UNSENT_BYTES = 12_000_000
# For a batch that does not state its size.
_USUAL_BATCH_BYTES = 4_000_000
# What the client needs for a record, beside its bytes.
_RECORD_OVERHEAD = 200
_BACKOFF = Backoff(first=0.25, longest=4.0)
_STANDBY_LOOK_INTERVAL = 0.5


@dataclass(frozen=True)
class Publishing:
    exactly_once: bool = True
    shape: TopicShape = field(default_factory=TopicShape)


class Publisher:
    def __init__(
        self,
        source: Source,
        cluster: Cluster,
        publishing: Publishing,
        activity: Activity,
        shutdown: Shutdown,
        *,
        drain: bool,
    ) -> None:
        self._source = source
        self._cluster = cluster
        self._publishing = publishing
        self._activity = activity
        self._shutdown = shutdown
        self._drain = drain
        self._name = activity.name
        self._request_size: int | None = None
        self._failures = 0

    def run(self) -> None:
        """Returns when the source is done or a shutdown is requested."""
        self._preflight()
        check_cluster(self._cluster, transactions=self._publishing.exactly_once)
        while not self._shutdown.requested:
            try:
                with Admin(self._cluster, self._publishing.shape) as admin:
                    self._take_part(admin)
                return
            except Rejected as rejected:
                raise self._stop_at(rejected) from None
            except Retry as error:
                self._failures += 1
                delay = _BACKOFF.report(error, self._failures, self._activity)
            self._shutdown.sleep(delay)

    def _stop_at(self, rejected: Rejected) -> Stop:
        message = f"{rejected} {self._source.explain(rejected)}"
        if not rejected.over_topic_limit:
            return Stop(message)
        widen = self._cluster.command(
            "topics alter", rejected.topic, config=f"max.message.bytes={LARGEST_RECORD}"
        )
        return Stop(f"{message} To raise the topic's limit, run {widen}.")

    def _preflight(self) -> None:
        while not self._shutdown.requested:
            try:
                self._source.preflight()
                return
            except Busy as error:
                self._failures += 1
                self._shutdown.sleep(_BACKOFF.report(error, self._failures, self._activity))

    def _take_part(self, admin: Admin) -> None:
        # Joining anew after a failure gives a standby its chance, and keeps a fenced relay from fencing back.
        self._look_at_position(admin)
        ensure_position_topic(admin, self._name)
        settings = shared_settings(self._source.settings, exactly_once=self._publishing.exactly_once)
        with LeaderElection(admin, self._name, settings) as leadership:
            if not self._stand_by(admin, leadership):
                return None
            while True:
                # A standby's client may be days old.
                admin.renew()
                try:
                    return self._lead(admin, leadership)
                except RequestTooLarge as error:
                    log.info("%s Sending less at a time.", error)
                except Rejected as rejected:
                    if not self._source.can_approach(rejected):
                        raise

    def _look_at_position(self, admin: Admin) -> Position | None:
        stored = read_position(admin, self._name, self._source.kind)
        if stored is None:
            return None
        self._source.check(stored.position)
        return stored.position

    def _stand_by(self, admin: Admin, leadership: LeaderElection) -> bool:
        """Waits to lead. False if nothing is left to lead for."""
        vetted = False
        next_look = 0.0
        while not self._shutdown.requested:
            self._activity.beat()
            leadership.poll(0.25 if leadership.has_joined else 0.01)
            if leadership.is_leader:
                return True
            if not leadership.has_joined or (vetted and not self._drain) or time.monotonic() < next_look:
                continue
            next_look = time.monotonic() + _STANDBY_LOOK_INTERVAL
            if not leadership.check_leader_agrees() or (position := self._look_at_position(admin)) is None:
                continue
            if not vetted:
                vetted = True
                self._activity.stand_by()
                log.info("%s: standing by, because another relay leads.", self._name)
            if self._drain and self._source.is_done(position):
                break
        return False

    def _lead(self, admin: Admin, leadership: LeaderElection) -> None:
        # Fence first, then read. The other way round, a predecessor could still commit.
        transactional_id = client_name(self._name) if self._publishing.exactly_once else None
        with Writer(admin, transactional_id, self._shutdown, self._request_size) as writer:
            stored = read_position(admin, self._name, self._source.kind, fenced=True)
            self._activity.position = stored.position if stored else None
            try:
                with closing(self._source.open(self._activity.position, admin)) as batches:
                    self._publish(batches, writer, leadership)
            except RequestTooLarge:
                self._request_size = max(writer.request_size // 4, 1)
                raise
            except Stop as complaint:
                raise self._reconsider(complaint, admin) from None

    def _reconsider(self, complaint: Stop, admin: Admin) -> RelayError:
        """A relay that was paused may complain of what its successor did, such as pruning."""
        stored = read_position(admin, self._name, self._source.kind)
        ours = self._activity.position
        if stored and orjson.dumps(stored.position) != orjson.dumps(ours):
            return Retry(f"{self._name}: another relay has moved the position.")
        return complaint

    def _publish(self, batches: Iterator[Batch], writer: Writer, leadership: LeaderElection) -> None:
        pending, pause = _Pending(), Pause()
        for batch in batches:
            pause.finish()
            if self._activity.role != "leader":
                self._activity.role = "leader"
                log.info("%s: leading.", self._name)
            self._activity.beat()
            leadership.confirm(unfenced=not self._publishing.exactly_once)
            # A full transaction has waited for this batch, so that it was sent while the source read.
            if pending.is_full():
                self._commit(pending, writer, leadership)
                pending = _Pending()
            batch.runs, end_spans = tracing.publishing(batch.runs)
            if end_spans:
                pending.callbacks.append(end_spans)
            if batch.runs and pending.batches:
                writer.flush(leaving=int(_UNSENT_BYTES / pending.heaviest))
            for run in batch.runs:
                writer.write(run)
            pending.add(batch)
            if self._shutdown.requested:
                break
            if not batch.more:
                self._commit(pending, writer, leadership)
                if pending.position and self._publishing.exactly_once:
                    pause.start()
                pending = _Pending()
            del batch  # Its memory is free for the next one.
        self._commit(pending, writer, leadership)

    def _commit(self, pending: "_Pending", writer: Writer, leadership: LeaderElection) -> None:
        source, activity = self._source, self._activity
        position = pending.position or activity.position
        if position is not None and (pending.position or pending.records):
            stored = Stored(source.kind, self._publishing.exactly_once, dict(source.settings), position)
            if not self._publishing.exactly_once:
                # A relay that was paused while it sent would otherwise turn its successor's position back.
                writer.flush()
                leadership.confirm(unfenced=True)
            writer.commit(stored.run(self._name))
            activity.position = position
            activity.records += pending.records
            activity.transactions += 1
            self._failures = 0
        for callback in pending.callbacks:
            callback()


@dataclass
class _Pending:
    """What has been written since the last commit."""

    started_at: float | None = None
    batches: int = 0
    records: int = 0
    topics: set[str] = field(default_factory=set)
    # The greatest mean size of a batch's records. The client tells how many it holds, but not which.
    heaviest: float = 1
    position: Position | None = None
    callbacks: list[Callable[[], None]] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        self.started_at = self.started_at or time.monotonic()
        if written := sum(len(run.values) for run in batch.runs):
            self.batches += 1
            self.topics.update(run.topic for run in batch.runs)
            self.heaviest = max(
                self.heaviest, (batch.size or _USUAL_BATCH_BYTES) / written + _RECORD_OVERHEAD
            )
        self.records += sum(len(run.values) for run in batch.runs if not run.is_internal)
        self.position = batch.position or self.position
        if batch.on_commit:
            self.callbacks.append(batch.on_commit)

    def is_full(self) -> bool:
        if self.started_at is None:
            return False
        stretch = min(1 + len(self.topics) // _TOPICS_PER_STRETCH, _LONGEST_STRETCH)
        is_old = time.monotonic() - self.started_at > _TRANSACTION_SECONDS * stretch
        return is_old or self.batches >= _TRANSACTION_BATCHES * stretch
