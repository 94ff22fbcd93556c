"""Hands batches to the writer's thread one at a time, so that the next is prepared while one is written."""

import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

from relay.core.activity import Activity
from relay.core.errors import BadRecord
from relay.sink.applier import Partition, Write
from relay.sink.runtime.fetcher import FetchedBatch
from relay.sink.runtime.writer import BatchWriter
from relay.sink.runtime.writer_thread import WriterThread

# The loop sleeps this long after a large batch, so that the writer's first statements get the GIL.
_HEAD_START = 0.002

_Committed = dict[Partition, int]


class BatchPipeline:
    def __init__(self, writer: BatchWriter, thread: WriterThread, activity: Activity) -> None:
        self._writer = writer
        self._thread = thread
        self._activity = activity
        self._in_flight: tuple[FetchedBatch, Future[_Committed]] | None = None

    @property
    def is_idle(self) -> bool:
        return self._in_flight is None

    @property
    def ends(self) -> dict[Partition, int]:
        """The offsets after the batch in flight."""
        return self._in_flight[0].ends if self._in_flight else {}

    def prepare(self, batch: FetchedBatch) -> Write | None:
        """None if a record is bad. The writer looks for it, since only it can store a dead letter."""
        if self.is_idle and batch.runs:
            self._activity.oldest_pending_at = batch.written_at
        with suppress(BadRecord):
            return self._writer.applier.prepare(batch.runs)
        return None

    def start(self, batch: FetchedBatch, write: Write | None, with_housekeeping: bool) -> None:
        """The last batch must be finished."""
        self._activity.oldest_pending_at = batch.written_at
        self._in_flight = batch, self._thread.post(partial(self._apply, batch, write, with_housekeeping))
        time.sleep(_HEAD_START if batch.records > 1000 else 0)

    def finish(self) -> tuple[FetchedBatch, _Committed] | None:
        """Waits for the batch in flight, and returns it with the committed offsets, or raises its error."""
        if self._in_flight is None:
            return None
        batch, future = self._in_flight
        self._thread.wait_for(future)
        self._in_flight = None
        committed = future.result()
        if not batch.continues:
            self._activity.oldest_pending_at = None
        return batch, committed

    def abandon(self) -> None:
        """Rolls back an open transaction, and waits for the batch in flight, whatever becomes of it."""
        self._thread.post(self._writer.roll_back)
        self._thread.post(self._writer.applier.clear_cache)
        if self._in_flight:
            wait([self._in_flight[1]])
            self._in_flight = None

    def _apply(self, batch: FetchedBatch, write: Write | None, with_housekeeping: bool) -> _Committed:
        committed = self._writer.apply(batch, write)
        if with_housekeeping:
            self._writer.housekeeping()
        return committed
