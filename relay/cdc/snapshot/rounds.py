"""Merges chunks of existing rows with the stream, a round of chunks at a time.

A round is read from the live tables, and held until the stream has reached its high watermark. The rows
that the stream changed meanwhile are dropped from it, and so is the chunk of any table that met DDL.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from relay.binlog.position import End
from relay.binlog.stream import BinlogStream
from relay.cdc.generations.state import GenerationState
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CapturePosition, Cursor
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.chunk_task import ChunkResult, ChunkTask, KeyList, ReadDenied
from relay.cdc.snapshot.deletes import deletes_of
from relay.cdc.snapshot.keyless import KeylessSnapshots
from relay.cdc.snapshot.pace import SnapshotPace
from relay.cdc.snapshot.reader import ChunkReader
from relay.cdc.snapshot.scheduler import ChunkScheduler
from relay.formats.envelope import SourceInfo
from relay.kafka.records import Run
from relay.model.schema import TableName

log = logging.getLogger(__name__)

# A round that has this much takes no further table.
_ROUND_ROWS = 2_000
_ROUND_BYTES = 500_000
_ROUND_SECONDS = 0.1


class Snapshots:
    """The capture loop calls, in each turn:

    1. `note` with the records of each read of the stream, and `discard` for each table that met DDL.
    2. `advance`, whose records go after the stream's, in a batch whose position has `cursors()` and the
       scheduler's repairs.
    3. `finish_round`, before the stream or the reader's session is used again.
    """

    def __init__(
        self,
        reader: ChunkReader,
        settings: CaptureSettings,
        store: GenerationStore,
        stream: BinlogStream,
        position: CapturePosition,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.scheduler = ChunkScheduler(store, position, clock, settings.privacy.salt)
        self._pace = SnapshotPace(settings.snapshot_rate, clock)
        self._chunk_rows = self._pace.limited(settings.chunk_rows)
        self.keyless = KeylessSnapshots(reader, settings, store, stream, self.scheduler, self._pace, clock)
        self._reader = reader
        self._settings = settings
        self._store = store
        self._stream = stream
        self._clock = clock
        # The round's results, by topic.
        self._held: dict[str, ChunkResult] = {}
        # Where the stream must be for the round to be published. None unless a round is held.
        self.high_watermark: End | None = None
        # While a round is being read: the chunk that MySQL is working on, and the tables that may follow.
        self._in_flight: ChunkResult | None = None
        self._queued: Iterator[TableName] = iter(())
        self._read_at_us = 0
        self._started_at = 0.0
        # Only a relay that takes no snapshots runs on such a server.
        if position.repairs and (hidden := reader.why_commits_are_hidden()):
            for name in self.scheduler.repairs.tables():
                self.scheduler.repairs.abandon(name, f"The relay cannot see commits in flight. {hidden}")

    def rows_published(self, generation: GenerationState) -> int:
        cursor = self.scheduler.cursor(generation)
        return cursor["rows"] if cursor else self.keyless.rows_published(generation.topic)

    def cursors(self) -> dict[str, Cursor]:
        return self.scheduler.cursors()

    @property
    def outstanding(self) -> int:
        """The store's count, and the tables that wait only for a repair."""
        repaired = self.scheduler.repairs.tables()
        return self._store.outstanding + sum(name not in self._store.due for name in repaired)

    @property
    def is_reading(self) -> bool:
        return self._in_flight is not None or self.keyless.is_reading

    @property
    def needs_keys(self) -> bool:
        """Whether `note` has to see the keys of what the stream reads next."""
        return any(result.chunk for result in self._held.values()) or self.keyless.needs_changes

    def note(self, runs: Sequence[Run]) -> None:
        self.keyless.note(runs)
        for run in runs if self._held else ():
            if run.topic in self._held:
                self._held[run.topic].note_changes(run.keys)

    def discard(self, name: TableName, *, is_only_ensured: bool = False) -> None:
        self._held.pop(topic := self._store.topic_of(name), None)
        # That table exists, and a program that repeats CREATE TABLE IF NOT EXISTS must not starve it.
        if not is_only_ensured:
            self.keyless.discard(topic)

    def advance(self) -> list[Run]:
        """The held round's records, once the stream has reached its high watermark.

        It then starts the next round, which MySQL reads while these records are encoded and sent. It
        blocks briefly on MySQL, and raises `Stop` for a table that cannot be snapshotted.
        """
        return self.keyless.advance() + self._advance_round()

    def _advance_round(self) -> list[Run]:
        mark = self.high_watermark
        if mark and not self._stream.reached(mark):
            return []
        held, self._held, self.high_watermark = self._held, {}, None
        accepted = [(generation, each) for each in held.values() if (generation := self._accept(each))]
        source = SourceInfo(self._read_at_us, file=mark.file, position=mark.offset) if mark else SourceInfo()
        # Deletes come first, since the row that replaces one may have a key that compares equal.
        runs = [
            run
            for generation, result in accepted
            for run in self._complete_repair(generation, result, source)
        ]
        self._start_round()
        for generation, result in accepted:
            keys, values = result.records(source)
            if keys:
                runs.append(Run(generation.topic, keys, values, self._store.headers(generation)))
        return runs

    def finish_round(self) -> None:
        """Waits for the chunk that MySQL is reading and, if it is small, reads those of further tables."""
        deadline = self._clock() + _ROUND_SECONDS
        most_rows = self._pace.limited(_ROUND_ROWS)
        rows = size = 0
        while result := self._in_flight:
            result.finish()
            self.scheduler.note_attempt(result.task.table, result.obstacle)
            if chunk := result.chunk:
                rows, size = rows + chunk.count, size + chunk.size
                self._pace.note_read(chunk.count, self._started_at)
            is_full = rows >= most_rows or size >= _ROUND_BYTES or bool(chunk and not chunk.done)
            self._in_flight = None if is_full or self._clock() > deadline else self._start_next_task()
            if self._in_flight is None:
                self.high_watermark = self._reader.high_watermark()

    def _complete_repair(
        self, generation: GenerationState, result: ChunkResult, source: SourceInfo
    ) -> list[Run]:
        """Gives its deletes. Its rows are published as those of any chunk."""
        if not (isinstance(result.task.rows, KeyList) and result.chunk and result.schema):
            return []
        options = self._settings.record_options(result.schema, frozenset())
        keys, values, again = deletes_of(result, generation, self._reader, options, source)
        self.scheduler.repairs.complete(result.task.table, result.task.rows, result.chunk, again)
        return [Run(generation.topic, keys, values, self._store.headers(generation))] if keys else []

    def _start_round(self) -> None:
        names = [name for name in self.scheduler.ready_tables() if name not in self.keyless]
        if self._pace.is_paused:
            names = [name for name in names if not self._task_for(name).rows]
        if not names:
            return
        reads_rows = any(self._task_for(name).rows for name in names)
        if reads_rows and not self._reader.await_commits(self._stream.position()):
            return
        self._read_at_us, self._started_at = time.time_ns() // 1000, self._clock()
        self._queued = iter(names)
        self._in_flight = self._start_next_task()

    def _start_next_task(self) -> ChunkResult | None:
        name = next(self._queued, None)
        if name is None or name not in self._store.live:
            return None
        result = self._held[self._store.live[name].topic] = self._reader.start(self._task_for(name))
        return result

    def _task_for(self, name: TableName) -> ChunkTask:
        return self.scheduler.task_for(name, self._chunk_rows)

    def _accept(self, result: ChunkResult) -> GenerationState | None:
        """Tells the store what the result shows. Returns the generation that its rows belong to, if any."""
        store, name, number = self._store, result.task.table, result.task.generation
        generation = store.live.get(name)
        if generation is None or generation.number != number or result.obstacle or result.is_outrun:
            return None
        if result.failure and isinstance(result.task.rows, KeyList):
            self.scheduler.repairs.abandon(name, str(result.failure))
            return None
        if isinstance(result.failure, ReadDenied) and not (self._settings.snapshots or generation.needs_rows):
            store.trust_columns(name)
            return None
        if result.failure:
            raise result.failure
        if result.schema is None:
            store.end(generation.topic, "dropped")
            return None
        generation = store.observe(name, result.schema)
        if generation is None or generation.number != number:
            return None
        if result.chunk and result.excluded != set(generation.excluded):
            return None  # The stream has shown a column's rename since, so the chunk is read again.
        if isinstance(result.task.rows, KeyList):
            return generation
        if not generation.needs_rows:
            return None
        if not result.schema.key:
            self.keyless.request(generation, result.schema)
        if result.chunk:
            if not self.scheduler.admits(generation, result.chunk, self._reader.estimated_rows):
                return None
            self.scheduler.complete(generation, result.chunk)
        return generation
