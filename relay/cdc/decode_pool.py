"""Shares the decoding of a backlog with a second process, and keeps the batches in order.

Whenever that process has room for a job, it gets the next read's events. The relay decodes the other reads.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from relay.binlog import jobs
from relay.binlog.items import EventData
from relay.binlog.worker import MOST_JOBS, Worker
from relay.core.errors import Retry, Stop
from relay.kafka.records import Headers, Run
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
_ENVELOPE_BYTES = 500


class UndecodedRun(Run):
    """Holds the place of a table's records in a batch, until `DecodePool.in_order` puts them there."""

    def __init__(
        self,
        topic: str,
        headers: Iterable[Headers] | None,
        recipe: bytes,
        events: list[EventData],
        row_size: int,
    ) -> None:
        super().__init__(topic, (), (), headers)
        self.recipe = recipe
        self.events = events
        self.event_bytes = sum(len(event[1]) for event in events)
        self.likely_size = 2 * self.event_bytes + _ENVELOPE_BYTES * self.event_bytes // row_size


class DecodePool:
    """It outlives a capture task, so that the next task knows of a job that failed and decodes alone."""

    def __init__(self) -> None:
        self._has_cores = (os.cpu_count() or 1) > 1
        self._worker: Worker | None = None
        # The runs of each job that is not done, oldest first.
        self._submitted: deque[list[UndecodedRun]] = deque()
        # By the `id` of an undecoded run, its records, until its batch is released.
        self._decoded: dict[int, Run] = {}
        # By topic, the bytes of a row in the last job. The next job's rows are estimated from that.
        self.row_sizes: dict[str, int] = {}
        self._full_reads = 0
        self._used_at = self._paused_until = 0.0

    @property
    def is_busy(self) -> bool:
        return len(self._submitted) >= MOST_JOBS

    def wants_next_read(self, *, backlog: bool) -> bool:
        """Call it before each read. It starts the process during a backlog, and ends it once it is idle."""
        now = time.monotonic()
        self._full_reads = self._full_reads + 1 if backlog else 0
        while self._submitted and self._worker and self._worker.has_answered:
            self._collect()
        if backlog and self._has_cores and now > self._paused_until:
            self._used_at = now
            with self._surviving_its_failure():
                if self._worker is None and self._full_reads >= _READS_BEFORE_STARTING:
                    self._worker = Worker()
                return self._worker is not None and self._worker.has_started and not self.is_busy
        elif not self._submitted and now > self._used_at + _UNUSED_SECONDS:
            self._end_worker()
        return False

    def submit(self, runs: list[Run]) -> None:
        """Starts decoding the undecoded runs among these. It decodes a very large job here and now."""
        undecoded = [run for run in runs if isinstance(run, UndecodedRun)]
        if not undecoded:
            return
        if self._worker and sum(run.event_bytes for run in undecoded) <= _LARGEST_JOB:
            with self._surviving_its_failure():
                self._worker.submit(_job(undecoded))
                self._submitted.append(undecoded)
                return
        self._keep(undecoded, jobs.decode(_job(undecoded)))

    def in_order(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same batches in the same order, each once its undecoded runs can be replaced by records.

        It blocks for the second process when it holds too much, or when no further batch is ready.
        It raises `Retry` if a job fails.
        """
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
        """Call it when a capture task ends."""
        self._decoded.clear()
        self._submitted.clear()
        self._end_worker()

    def _release(self, held: deque[Batch], *, everything: bool) -> Iterator[Batch]:
        while held:
            if any(isinstance(run, UndecodedRun) and id(run) not in self._decoded for run in held[0].runs):
                has_room = len(held) <= _MOST_HELD_BATCHES and sum(b.size for b in held) <= _MOST_HELD_BYTES
                if has_room and not everything:
                    return
                self._collect()
            else:
                yield self._with_records(held.popleft())

    def _with_records(self, batch: Batch) -> Batch:
        if not self._decoded:
            return batch
        # The headers are taken only now, because the batch's number is added after the job has begun.
        runs = [replace(self._decoded.pop(id(run), run), headers=run.headers) for run in batch.runs]
        return replace(batch, runs=runs)

    def _collect(self) -> None:
        assert self._worker is not None
        with self._surviving_its_failure():
            result = self._worker.result()
            self._keep(self._submitted.popleft(), result)

    def _keep(self, runs: list[UndecodedRun], result: jobs.Result) -> None:
        if result is None:
            # The stream has moved past the bad row. To stop exactly there, it has to read it again.
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            # The job may have had too many rows, and the same guess would make the next one fail too.
            self.row_sizes.clear()
            raise Retry("Some changes have to be read again, and decoded in smaller steps.")
        for run, (keys, values) in zip(runs, result, strict=True):
            self._decoded[id(run)] = Run(run.topic, keys, values)
            self.row_sizes[run.topic] = run.event_bytes // (len(keys) or 1) or 1

    @contextmanager
    def _surviving_its_failure(self) -> Iterator[None]:
        try:
            yield
        except jobs.CHANNEL_ERRORS as error:
            log.warning("The second decoding process failed (%s), so the relay decodes alone.", error)
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._end_worker()
            while self._submitted:
                runs = self._submitted.popleft()
                self._keep(runs, jobs.decode(_job(runs)))

    def _end_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None


def _job(runs: list[UndecodedRun]) -> jobs.Job:
    return [(run.recipe, run.events) for run in runs]
