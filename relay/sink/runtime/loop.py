"""The apply loop: read and prepare one batch while the last one commits.

The only recovery is to drop what was read ahead, and to go on from the offsets in the database.
"""

import logging
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from relay.core.activity import Activity
from relay.core.errors import RelayError, Retry
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.group_admin import group_members
from relay.sink.applier import Partition
from relay.sink.errors import Fenced, InstanceFenced, Outdated, Parked
from relay.sink.runtime import discovery
from relay.sink.runtime.compaction import CompactionInfo, read_compaction
from relay.sink.runtime.drain import DrainGoal, ParkedElsewhere
from relay.sink.runtime.fetcher import FetchedBatch, Fetcher
from relay.sink.runtime.membership import Membership
from relay.sink.runtime.merging_fetcher import MergingFetcher
from relay.sink.runtime.parking import ParkedTables
from relay.sink.runtime.pipeline import BatchPipeline
from relay.sink.runtime.reporting import show_member, show_progress, show_standby
from relay.sink.runtime.rivals import require_like_members, require_no_rival
from relay.sink.runtime.schedule import Schedule
from relay.sink.runtime.shares import OneWriter, PartitionShares, TableShares, partitions_of
from relay.sink.runtime.topic_watch import TopicWatch
from relay.sink.runtime.writer import BatchWriter
from relay.sink.runtime.writer_thread import WriterThread
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings

log = logging.getLogger(__name__)

_DISCOVERY_INTERVAL = 2.0
_REPORT_INTERVAL = 0.5
_HOUSEKEEPING_INTERVAL = 0.1
_SHORT_WAIT = 0.05
# An idle sink has no batch to show that an outage is over.
_RECOVERED_AFTER = 5.0


class Loop:
    def __init__(
        self,
        admin: Admin,
        settings: SinkSettings,
        writer: BatchWriter,
        schemas: SchemaFollower | None,
        client_id: str,
        activity: Activity,
        shutdown: Shutdown,
    ) -> None:
        self._admin = admin
        self._settings = settings
        self._writer = writer
        self._is_mirror = schemas is not None
        self._client_id = client_id
        self._activity = activity
        self._shutdown = shutdown
        self._thread = WriterThread(self._keep_alive)
        self._pipeline = BatchPipeline(writer, self._thread, activity)
        self._topics = TopicWatch(admin, settings, schemas)
        self._parked = ParkedTables(activity)
        self._parked_elsewhere = ParkedElsewhere(admin, activity.name)
        self._fetcher: Fetcher
        self._shares: PartitionShares
        if schemas is None:
            self._fetcher, self._shares = Fetcher(admin.cluster, settings), PartitionShares(settings)
        else:
            self._fetcher = MergingFetcher(admin, settings, schemas, self._topics)
            self._shares = (
                TableShares(settings) if settings.share_tables else OneWriter(settings, admin, self._topics)
            )
        # The partitions that it has claimed. It reads those of `_applied`.
        self._share: set[Partition] = set()
        # Whether the last batch has left its transaction open.
        self._is_in_transaction = False
        self._membership = self._join()
        self._applied: dict[Partition, int] = {}
        self._drain_to: DrainGoal | None = None
        self._must_resume = False
        self._may_have_rival = False
        self._failures = 0
        self._resumed_at = 0.0
        self._schedule = Schedule()

    def run(self) -> None:
        """Returns when a shutdown is requested, or when all is drained."""
        try:
            while not self._shutdown.requested:
                try:
                    if self._step():
                        break
                except (Retry, Parked) as error:
                    self._recover(error)
            if self._settings.drain and not self._shutdown.requested:
                self._parked.require_none(self._parked_elsewhere.errors)
        finally:
            self._close()

    def _step(self) -> bool:
        """Returns whether all is drained."""
        self._keep_alive()
        if self._may_have_rival:
            require_no_rival(self._admin, self._settings, self._pause)
            self._may_have_rival = False
            return False
        has_news = self._topics.has_news()
        # A resume would undo the open transaction, so new topics wait for its end.
        if not self._is_in_transaction:
            if self._schedule.is_due("discovery", _DISCOVERY_INTERVAL) or has_news:
                self._discover()
            if not (self._must_resume or self._settings.drain):
                self._check_parked()
        if self._must_resume or self._membership.changed:
            self._resume()
        if (
            self._applied
            and not self._is_in_transaction
            and self._schedule.is_due("compaction", _DISCOVERY_INTERVAL)
        ):
            compaction = self._read_compaction(self._described(self._applied))
            self._await_batch()
            self._thread.call(lambda: self._writer.update_compaction(compaction))
        if not self._applied:
            self._membership.poll(_SHORT_WAIT)
        elif batch := self._fetcher.read():
            self._submit(batch)
        else:
            self._await_batch()
        if self._schedule.is_due("housekeeping", _HOUSEKEEPING_INTERVAL) and self._pipeline.is_idle:
            self._thread.call(self._writer.housekeeping)
            if time.monotonic() > self._resumed_at + self._settings.batch_timeout + _RECOVERED_AFTER:
                self._failures = 0
        return self._is_drained()

    def _discover(self) -> None:
        self._must_resume |= self._topics.refresh()
        # Such a standby waits for the members of an older release to leave.
        self._must_resume |= self._shares.has_standbys and bool(self._membership.held) and not self._share
        known = self._topics.known
        patterns = self._shares.patterns(known)
        if known and self._membership.patterns not in ((), patterns):
            self._rejoin()
        if known and not self._membership.has_joined:
            require_like_members(self._admin, self._settings, self._client_id, self._shutdown)
        self._membership.follow(known, patterns)
        if self._settings.drain and self._drain_to is None:
            self._drain_to = DrainGoal(discovery.read_offsets(self._admin, known))

    def _described(self, partitions: Iterable[Partition]) -> dict[str, discovery.Topic]:
        return {name: self._topics.known[name] for name, _ in partitions if name in self._topics.known}

    def _check_parked(self) -> None:
        if not (due := self._parked.due()):
            return
        offsets = discovery.read_offsets(self._admin, self._described((error.topic, 0) for error, _ in due))
        self._await_batch()
        for error, age in due:
            held = {each: found for each, found in offsets.items() if found.topic == error.topic}
            try:
                self._thread.call(partial(self._writer.check_parked, error, age, held.values()))
            except Parked as again:
                self._parked.park(again)
            else:
                self._parked.try_again(error.topic, {each: found.end for each, found in held.items()})
                self._must_resume = True

    def _resume(self) -> None:
        self._await_batch()
        self._is_in_transaction = False
        membership = self._membership
        self._must_resume, membership.changed = True, False
        held = self._shares.share(self._topics.known, membership.held)
        require_like_members(self._admin, self._settings, self._client_id, self._shutdown)
        if membership.may_have_stale_share and membership.has_joined:
            membership.rebalance_unless_shared(self._admin, self._shares.tokens(self._topics.known))
        described = discovery.describe(self._admin, {name for name, _ in held})
        offsets = discovery.read_offsets(self._admin, described)
        compaction = self._read_compaction(described)
        # A topic may have been deleted since its partitions were assigned.
        ours = {partition: found for partition, found in offsets.items() if partition in held}
        self._parked.keep_only(described)
        applied, batches, parked = self._thread.call(
            partial(self._writer.resume, ours, self._parked.waiting, compaction)
        )
        for error in parked:
            self._parked.park(error)
        self._fetcher.start_at(applied, batches)
        # The last offsets of a topic that it no longer reads.
        membership.commit(self._applied)
        self._share = held
        self._parked_elsewhere.refresh(())
        self._show_role(applied)
        self._applied, self._must_resume = applied, False
        self._resumed_at = time.monotonic()

    def _show_role(self, applied: Mapping[Partition, int]) -> None:
        if self._share or not (self._shares.has_standbys and self._topics.known):
            show_member(self._activity, applied, self._applied)
        elif (
            self._activity.role != "standby"
            and self._membership.has_joined
            and len(group_members(self._admin, self._settings.group)) > 1
        ):
            show_standby(self._activity)

    def _read_compaction(self, known: Mapping[str, discovery.Topic]) -> CompactionInfo:
        compaction = read_compaction(self._admin, known)
        self._schedule.postpone("compaction", compaction.interval)
        return compaction

    def _submit(self, batch: FetchedBatch) -> None:
        write = self._pipeline.prepare(batch)
        self._await_batch()
        if not self._membership.changed:
            self._is_in_transaction = batch.continues
            # A busy sink always has a batch in flight, so housekeeping runs right after the batch.
            self._pipeline.start(batch, write, self._schedule.is_due("housekeeping", _HOUSEKEEPING_INTERVAL))

    def _await_batch(self) -> None:
        if (finished := self._pipeline.finish()) is None:
            return
        batch, committed = finished
        self._applied |= committed
        self._parked.note_written({topic for topic, _ in batch.runs.keys() & committed.keys()})
        if batch.records:
            self._failures = 0

    def _keep_alive(self) -> None:
        self._activity.beat()
        self._membership.poll()
        if (
            self._schedule.is_due("report", _REPORT_INTERVAL)
            and self._activity.role != "standby"
            and self._membership.has_joined
        ):
            self._report()

    def _report(self) -> None:
        self._membership.commit(self._applied)
        if not self._must_resume:
            self._parked.note_progress(self._applied, self._fetcher.late_topics)
        show_progress(
            self._activity, self._applied, self._fetcher.backlog(self._applied), self._pipeline.is_idle
        )

    def _is_drained(self) -> bool:
        if self._drain_to is None or self._must_resume or self._is_in_transaction:
            return False
        unfinished = self._fetcher.unfinished
        parked = self._parked.waiting.union(each.topic for each in self._parked_elsewhere.errors)
        goal = self._drain_to.attainable(self._topics.known, parked, unfinished)
        if goal.is_ahead_of(self._applied | self._pipeline.ends):
            return False
        self._await_batch()
        # Joining first has the tables checked and the dead letters copied, even if no record is left.
        if self._drain_to.ends and (not self._membership.has_joined or self._membership.changed):
            return False
        if not self._thread.call(lambda: self._writer.has_drained(goal.ends)):
            if self._is_mirror and self._schedule.is_due("others", _DISCOVERY_INTERVAL):
                self._parked_elsewhere.refresh(self._topics.known.keys() - {name for name, _ in self._share})
            return False
        if unfinished:
            log.warning("A relay has published only a part of a source transaction. It waits for the rest.")
        return True

    def _recover(self, error: Retry | Parked) -> None:
        self._must_resume, self._is_in_transaction = True, False
        self._pipeline.abandon()
        if isinstance(error, Parked):
            self._parked.park(error)
        elif isinstance(error, Outdated):
            log.debug("%s", error)
            self._shutdown.sleep(_SHORT_WAIT)
        elif isinstance(error, Fenced):
            log.warning("%s Joining the group again.", error)
            self._rejoin()
            self._may_have_rival = isinstance(error, InstanceFenced)
            self._schedule.make_all_due()
        else:
            self._back_off(error)

    def _back_off(self, error: Retry) -> None:
        self._failures += 1
        delay = self._settings.backoff.report(error, self._failures, self._activity)
        self._thread.post(self._writer.target.disconnect)
        self._admin.renew()
        deadline = time.monotonic() + delay
        while not self._shutdown.requested and (left := deadline - time.monotonic()) > 0:
            with suppress(Retry):
                self._keep_alive()
            time.sleep(min(left, _SHORT_WAIT))

    def _pause(self, seconds: float) -> bool:
        """False if a shutdown is requested."""
        self._activity.beat()
        self._shutdown.sleep(seconds)
        return not self._shutdown.requested

    def _join(self) -> Membership:
        return Membership(self._admin.cluster, self._settings, self._client_id, self._release)

    def _rejoin(self) -> None:
        self._membership.close()
        self._thread.post(self._writer.offsets.forget_claims)
        self._membership, self._applied, self._must_resume = self._join(), {}, True

    def _release(self, partitions: set[Partition]) -> None:
        if self._is_mirror:
            # A mirror's share is not what the group hands out. The resume claims again what is left of it.
            partitions = partitions_of(self._topics.known)
        # It queues behind the batch in flight, so the next owner finds that batch committed.
        wait([self._thread.post(partial(self._writer.release, partitions))], self._settings.session_timeout)

    def _close(self) -> None:
        with suppress(RelayError):
            self._await_batch()
        with suppress(RelayError):
            self._report()
        self._membership.close()
        self._fetcher.close()
        self._thread.close()
