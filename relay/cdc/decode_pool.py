"""Shares the decoding of a backlog with a second process, and keeps the batches in order.

Whenever that process has room for a job, it gets the next read's events. The relay decodes the other reads.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from relay.binlog import jobs
from relay.binlog.worker import MOST_JOBS, Worker
from relay.cdc.dispatcher import LateRun
from relay.core.errors import Retry, Stop
from relay.kafka.records import Run
from relay.publish.source import Batch

log = logging.getLogger(__name__)

# The process takes about as long to start as this many full reads take.
_READS_BEFORE_STARTING = 4
_UNUSED_SECONDS = 30
_PAUSE_SECONDS = 60
# Larger rows would be held by both processes.
_LARGEST_JOB = 4_000_000
_MOST_HELD_BATCHES = 8
_MOST_HELD_BYTES = 12_000_000


class DecodePool:
    """It outlives a term, so that the next one knows of a job that failed."""

    def __init__(self) -> None:
        self._has_cores = (os.cpu_count() or 1) > 1
        self._worker: Worker | None = None
        # The runs of each job that is not done, oldest first.
        self._submitted: deque[list[LateRun]] = deque()
        self._full_reads = 0
        self._used_at = self._paused_until = 0.0

    @property
    def is_busy(self) -> bool:
        return len(self._submitted) >= MOST_JOBS

    def wants_next_read(self, *, backlog: bool) -> bool:
        now = time.monotonic()
        self._full_reads = self._full_reads + 1 if backlog else 0
        while self._submitted and self._worker and self._worker.has_answered:
            self._collect()
        if backlog and self._has_cores and now > self._paused_until:
            self._used_at = now
            with self._surviving():
                if self._worker is None and self._full_reads >= _READS_BEFORE_STARTING:
                    self._worker = Worker()
                return self._worker is not None and self._worker.has_started and not self.is_busy
        elif not self._submitted and now > self._used_at + _UNUSED_SECONDS:
            self._end_worker()
        return False

    def submit(self, runs: list[Run]) -> None:
        late = [run for run in runs if isinstance(run, LateRun)]
        if not late:
            return
        if self._worker and sum(run.event_bytes for run in late) <= _LARGEST_JOB:
            with self._surviving():
                self._worker.submit(_job(late))
                self._submitted.append(late)
                return
        self._fill(late, jobs.decode(_job(late)))

    def in_order(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same batches, each once all its records are there."""
        held: deque[Batch] = deque()
        try:
            for batch in batches:
                held.append(batch)
                yield from self._release(held, everything=not batch.more)
                del batch
            yield from self._release(held, everything=True)
        except Stop:
            yield from self._release(held, everything=True)
            raise

    def close(self) -> None:
        """Ends a term."""
        self._submitted.clear()
        self._end_worker()

    def _release(self, held: deque[Batch], *, everything: bool) -> Iterator[Batch]:
        while held:
            if any(isinstance(run, LateRun) and run.events for run in held[0].runs):
                has_room = len(held) <= _MOST_HELD_BATCHES and sum(b.size for b in held) <= _MOST_HELD_BYTES
                if has_room and not everything:
                    return
                self._collect()
            else:
                yield held.popleft()

    def _collect(self) -> None:
        assert self._worker is not None
        with self._surviving():
            result = self._worker.result()
            self._fill(self._submitted.popleft(), result)

    def _fill(self, runs: list[LateRun], result: jobs.Result) -> None:
        if result is None:
            # Only the stream can publish all that precedes a bad row, and name its place.
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise Retry("Some changes have to be read again, and decoded in smaller steps.")
        for run, records in zip(runs, result, strict=True):
            run.fill(*records)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except jobs.CHANNEL_ERRORS as error:
            log.warning("The second decoding process failed (%s), so the relay decodes alone.", error)
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._end_worker()
            while self._submitted:
                runs = self._submitted.popleft()
                self._fill(runs, jobs.decode(_job(runs)))

    def _end_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None


def _job(runs: list[LateRun]) -> jobs.Job:
    return [(run.lane.recipe, run.events) for run in runs]
