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
from relay.kafka.admin import Admin, TopicShape
from relay.kafka.cluster import LARGEST_RECORD, Cluster
from relay.kafka.preflight import check_cluster
from relay.kafka.records import Rejected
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
# The next batch waits until the client holds no more than this.
_UNSENT_BYTES = 12_000_000
# For a batch that does not state its size.
_USUAL_BATCH_BYTES = 4_000_000
# What the client needs for a record, beside its bytes.
_RECORD_OVERHEAD = 200
_BACKOFF = Backoff(first=0.25, longest=4.0)
_STANDBY_CHECK_INTERVAL = 0.5


@dataclass(frozen=True)
class Publishing:
    exactly_once: bool = True
    shape: TopicShape = field(default_factory=TopicShape)


class Publisher:
    """Publishes a source while this relay leads, and stands by while another does.

    Each Kafka transaction holds whole batches and the position after the last. With at-least-once delivery
    there are no transactions, and the position is written once the records before it are acknowledged.
    """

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
        """Blocks until the source is done or a shutdown is requested.

        Once the start-up checks have passed, it outlasts every Retry. A rejected record becomes a Stop.
        """
        self._preflight()
        check_cluster(self._cluster, transactions=self._publishing.exactly_once)
        while not self._shutdown.requested:
            try:
                with Admin(self._cluster, self._publishing.shape) as admin:
                    self._join_election(admin)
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

    def _join_election(self, admin: Admin) -> None:
        # A relay leaves the group after any failure. A standby can then take over, and a relay that was
        # fenced does not fence its successor in turn.
        self._checked_position(admin)
        ensure_position_topic(admin, self._name)
        settings = shared_settings(self._source.settings, exactly_once=self._publishing.exactly_once)
        with closing(LeaderElection(admin, self._name, settings)) as election:
            if not self._stand_by(admin, election):
                return None
            while True:
                # After days of standing by, the client may have broken unnoticed.
                admin.renew()
                try:
                    return self._lead(admin, election)
                except RequestTooLarge as error:
                    log.info("%s Sending less at a time.", error)
                except Rejected as rejected:
                    if not self._source.can_approach(rejected):
                        raise

    def _checked_position(self, admin: Admin) -> Position | None:
        stored = read_position(admin, self._name, self._source.kind)
        if stored is None:
            return None
        self._source.check(stored.position)
        return stored.position

    def _stand_by(self, admin: Admin, election: LeaderElection) -> bool:
        """Waits until this relay leads. False at shutdown, or if the leader has drained the source."""
        is_standing_by = False
        next_check = 0.0

        def read_leaders_position() -> Position | None:
            stored = read_position(admin, self._name, self._source.kind)
            return stored.position if stored else None

        while not self._shutdown.requested:
            self._activity.beat()
            election.poll(0.25 if election.has_joined else 0.01)
            if election.is_leader:
                return True
            if is_standing_by:
                self._source.stand_by(read_leaders_position)
            if (
                not election.has_joined
                or (is_standing_by and not self._drain)
                or time.monotonic() < next_check
            ):
                continue
            next_check = time.monotonic() + _STANDBY_CHECK_INTERVAL
            if not election.check_leader_agrees() or (position := self._checked_position(admin)) is None:
                continue
            if not is_standing_by:
                is_standing_by = True
                self._source.stand_by(read_leaders_position)
                self._activity.stand_by()
                log.info("%s: standing by, because another relay leads.", self._name)
            if self._drain and self._source.is_done(position):
                break
        return False

    def _lead(self, admin: Admin, election: LeaderElection) -> None:
        # Fence first, then read. The other way round, a predecessor could still commit.
        transactional_id = client_name(self._name) if self._publishing.exactly_once else None
        with Writer(admin, transactional_id, self._shutdown, self._request_size) as writer:
            stored = read_position(admin, self._name, self._source.kind, fenced=True)
            self._activity.position = stored.position if stored else None
            try:
                with closing(self._source.open(self._activity.position, admin)) as batches:
                    self._publish(batches, writer, election)
            except RequestTooLarge:
                self._request_size = max(writer.request_size // 4, 1)
                raise
            except Stop as stop:
                raise self._unless_overtaken(stop, admin) from None

    def _unless_overtaken(self, stop: Stop, admin: Admin) -> RelayError:
        """A relay that was paused may take its successor's work, such as pruning, for a fault."""
        stored = read_position(admin, self._name, self._source.kind)
        ours = self._activity.position
        if stored and orjson.dumps(stored.position) != orjson.dumps(ours):
            return Retry(f"{self._name}: another relay has moved the position.")
        return stop

    def _publish(self, batches: Iterator[Batch], writer: Writer, election: LeaderElection) -> None:
        transaction, pause = _Transaction(), Pause()
        for batch in batches:
            pause.finish()
            if self._activity.role != "leader":
                self._activity.role = "leader"
                log.info("%s: leading.", self._name)
            self._activity.beat()
            election.confirm(unfenced=not self._publishing.exactly_once)
            # A full transaction is committed only now, so that it was sent while the source read this batch.
            if transaction.is_full():
                self._commit(transaction, writer, election)
                transaction = _Transaction()
            batch.runs, end_spans = tracing.publishing(batch.runs)
            if end_spans:
                transaction.callbacks.append(end_spans)
            if batch.runs and transaction.batches:
                writer.flush(leaving=int(_UNSENT_BYTES / transaction.record_size))
            for run in batch.runs:
                writer.write(run)
            transaction.add(batch)
            if self._shutdown.requested:
                break
            if not batch.more:
                self._commit(transaction, writer, election)
                if transaction.position and self._publishing.exactly_once:
                    pause.start()
                transaction = _Transaction()
            del batch  # Its memory is free for the next one.
        self._commit(transaction, writer, election)

    def _commit(self, transaction: "_Transaction", writer: Writer, election: LeaderElection) -> None:
        source, activity = self._source, self._activity
        position = transaction.position or activity.position
        if position is not None and (transaction.position or transaction.records):
            stored = Stored(source.kind, self._publishing.exactly_once, dict(source.settings), position)
            if not self._publishing.exactly_once:
                # A relay that was paused while it sent would otherwise turn its successor's position back.
                writer.flush()
                election.confirm(unfenced=True)
            writer.commit(stored.run(self._name))
            activity.position = position
            activity.records += transaction.records
            activity.transactions += 1
            self._failures = 0
        for callback in transaction.callbacks:
            callback()


@dataclass
class _Transaction:
    """What has been written since the last commit."""

    started_at: float | None = None
    batches: int = 0
    records: int = 0
    topics: set[str] = field(default_factory=set)
    # The largest of the batches' mean record sizes. The client counts unsent records, not bytes.
    record_size: float = 1
    position: Position | None = None
    callbacks: list[Callable[[], None]] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        self.started_at = self.started_at or time.monotonic()
        if written := sum(len(run.values) for run in batch.runs):
            self.batches += 1
            self.topics.update(run.topic for run in batch.runs)
            self.record_size = max(
                self.record_size, (batch.size or _USUAL_BATCH_BYTES) / written + _RECORD_OVERHEAD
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
