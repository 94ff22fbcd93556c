"""A topic as a source for the publishing loop."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from relay.core.activity import Activity
from relay.core.errors import RelayError, Stop
from relay.kafka.admin import Admin
from relay.kafka.group_admin import set_offsets
from relay.kafka.offsets import Offsets, Partitions, choose_partitions, require_topic
from relay.kafka.reader import LARGEST_BATCH, Reader, RecordsDeleted
from relay.kafka.records import Rejected
from relay.kafka.topic_ids import topic_id
from relay.publish.rewrite import stored_position
from relay.publish.source import Batch, Position, Source
from relay.tools.fetch_size import fitting_fetch
from relay.tools.pace import Pace
from relay.tools.replay.choice import Choice
from relay.tools.replay.job import Handling
from relay.tools.replay.plan import KIND, Plan
from relay.tools.replay.progress import Progress, distance
from relay.tools.replay.target import TargetTopic, note_start, require_first_start

log = logging.getLogger(__name__)

_WAIT = 0.25
# While a backlog lasts, the next fetch is about this far away, and worth a place in the same transaction.
_FETCH_WAIT = 0.02
_TRANSACTION_BYTES = 8 * 1024 * 1024
_INSPECTION_INTERVAL = 5.0
_SEARCH_TIMEOUT = 5.0


class ReplaySource(Source):
    kind = KIND

    def __init__(self, plan: Plan, handling: Handling, activity: Activity, *, restart: bool) -> None:
        self._plan = plan
        self._job = job = plan.job
        self._handling = handling
        self._choice = Choice(job.selection, handling)
        self._restart = restart
        self._activity = activity
        self.settings = {
            "from": job.from_topic,
            "to": job.to_topic,
            "keep-partitions": handling.keep_partitions,
        }
        self._pace = Pace(job.interval)
        self._group_refused = False
        self._logged_open_transaction = False
        # The ends that the backlog is measured against. They move while the topic is followed.
        self._known_ends: Offsets = {}
        self._read_to: Offsets = {}
        self.committed: Progress | None = None
        self.last_copy_at = time.monotonic()

    def preflight(self) -> None:
        # A range that cannot be copied is refused before the position's topic is created for it.
        first_run = stored_position(self._job.target, self._plan.name, KIND) is None
        if first_run:
            self._plan.check_range()
        self._plan.check_group(first_run=first_run)

    def check(self, position: Position) -> None:
        self._plan.check(Progress.decode(position))

    def is_done(self, position: Position) -> bool:
        self.committed = Progress.decode(position)
        return self._plan.is_finished(self.committed)

    def open(self, position: Position | None, admin: Admin) -> Generator[Batch, None, None]:
        partitions = self._plan.look_at_source()
        if position is None and (self.committed or not self._restart):
            require_first_start(self._plan, admin)
        progress = Progress.decode(position) if position else self._plan.begin()
        self._plan.check(progress)
        self._plan.check_target(progress, admin)
        self._known_ends, self._read_to = partitions.end() if self._job.follow else progress.ends, {}
        if position and self._plan.is_finished(progress):
            self.committed = progress
            return
        target = TargetTopic(self._plan, partitions.admin, admin, self._handling.keep_partitions)
        progress = replace(progress, target_id=target.id)
        # The ends are saved before any copy exists that could be taken for an original.
        yield self._batch(progress, partitions)
        note_start(self._plan, admin)
        reset = "earliest" if self._handling.skip_deleted else "error"
        with self._reader(progress.offsets, None if self._job.follow else progress.ends, reset) as reader:
            try:
                yield from self._copy(reader, progress, partitions, target)
            except RecordsDeleted as deleted:
                self._inspect_source(reader, partitions, progress)
                raise Stop(
                    f"{deleted} Kafka deleted records before they were copied. "
                    "Add --skip-deleted to go on without them."
                ) from None

    def explain(self, rejected: Rejected) -> str:
        fix = "Change what the topic allows, and run this again"
        with suppress(RelayError):
            if origin := self._find(rejected):
                partition, offset = origin
                place = f"It is at offset {offset} of partition {partition}."
                return f"{place} {fix}; or add --skip {partition}:{offset}."
        return f"{fix}."

    def _copy(
        self, reader: Reader, progress: Progress, partitions: Partitions, target: TargetTopic
    ) -> Iterator[Batch]:
        count = self._job.selection.count
        next_inspection = time.monotonic() + (0 if self._job.follow else _INSPECTION_INTERVAL)
        uncommitted_bytes = 0
        more = False
        while not self._plan.is_finished(progress):
            if not more and (time.monotonic() > next_inspection or self._has_idled(reader)):
                caught_up = self._inspect_source(reader, partitions, progress)
                # Silence alone proves nothing: the source may be down, or a delay may hold records back.
                if caught_up and self._has_idled(reader):
                    return
                next_inspection = time.monotonic() + _INSPECTION_INTERVAL
            allowed = self._pace.allowance(LARGEST_BATCH if count is None else count - progress.copied, _WAIT)
            messages = self._choice.read(reader, allowed, _FETCH_WAIT if more else _WAIT) if allowed else []
            if not messages and reader.offsets[partitions.topic] == progress.offsets:
                more = False
                yield Batch()
                continue
            self._pace.spend(len(messages))
            progress = progress.advanced(reader.offsets[partitions.topic], len(messages))
            self._read_to = progress.offsets
            uncommitted_bytes = sum(map(len, messages)) + (uncommitted_bytes if more else 0)
            more = (
                not self._job.interval
                and uncommitted_bytes < _TRANSACTION_BYTES
                and self._plan.at_most(progress, self._known_ends) > 0
            )
            batch = self._batch(progress, partitions)
            yield replace(batch, runs=[target.run(messages)] if messages else (), more=more)

    def _batch(self, progress: Progress, partitions: Partitions) -> Batch:
        return Batch(position=progress.encode(), on_commit=partial(self._note_commit, progress, partitions))

    def _has_idled(self, reader: Reader) -> bool:
        timeout = self._job.idle_timeout
        return self._job.follow and timeout is not None and reader.idle_seconds > timeout

    def _inspect_source(self, reader: Reader, partitions: Partitions, progress: Progress) -> bool:
        """Notices an outage, a recreated topic and new partitions. True if nothing is left to read now."""
        description = require_topic(partitions.admin, partitions.topic)
        self._plan.topic_id = topic_id(description)
        self._plan.check(progress)
        if self._job.follow:
            partitions = replace(
                partitions, numbers=choose_partitions(description, self._job.selection.partition)
            )
            if added := set(partitions.numbers) - reader.offsets[partitions.topic].keys():
                reader.add(partitions.topic, dict.fromkeys(added, 0))
            self._known_ends = partitions.end()
            self._activity.backlog = self._plan.at_most(progress, self._known_ends)
        if (
            reader.idle_seconds > _INSPECTION_INTERVAL
            and not self._job.interval
            and not self._logged_open_transaction
        ):
            settled = partitions.end(settled=True)
            if any(settled[each] < self._known_ends.get(each, 0) for each in settled):
                self._logged_open_transaction = True
                log.info(
                    "%s: waiting for an open transaction in %s to end.", self._plan.name, partitions.topic
                )
        return not distance(reader.offsets[partitions.topic], self._known_ends)

    def _note_commit(self, progress: Progress, partitions: Partitions) -> None:
        if self.committed and progress.copied > self.committed.copied:
            self.last_copy_at = time.monotonic()
        self.committed = progress
        self._activity.backlog = self._plan.at_most(progress, self._known_ends)
        group = self._job.selection.group
        # Of the batches that shared a transaction, only the last needs to move the group.
        if group is None or self._group_refused or self._read_to not in ({}, progress.offsets):
            return
        try:
            set_offsets(partitions.admin, group, {partitions.topic: progress.offsets}, self._plan.signature)
        except Stop as refusal:
            # The position is what counts. The offsets now belong to whoever has joined, also once they leave.
            log.warning("%s The replay goes on without moving them.", refusal)
            self._group_refused = True

    def _find(self, rejected: Rejected) -> tuple[int | None, int | None] | None:
        """Reading the failed transaction again is cheaper than remembering where every record came from."""
        if self.committed is None:
            return None
        starts = dict.fromkeys(self._read_to, 0) | self.committed.offsets
        with self._reader(starts, self._read_to, "earliest") as reader:
            while not reader.done and reader.idle_seconds < _SEARCH_TIMEOUT:
                for message in self._choice.read(reader, LARGEST_BATCH, _WAIT):
                    if (message.key(), message.value()) == (rejected.key, rejected.value):
                        return message.partition(), message.offset()
        return None

    def _reader(self, starts: Offsets, ends: Offsets | None, reset: str) -> Reader:
        cluster, topic = self._job.source, self._job.from_topic
        settings = {
            "auto.offset.reset": reset,
            **fitting_fetch(cluster, topic, starts, ends or self._known_ends),
        }
        reader = Reader(cluster, settings)
        reader.add(topic, starts, ends)
        return reader
