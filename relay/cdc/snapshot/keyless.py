"""Runs the snapshots of tables without a key, and gives each a generation that starts exactly with it."""

import logging
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from relay.binlog.stream import BinlogStream
from relay.cdc.generations.state import GenerationState
from relay.cdc.generations.store import GenerationStore
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.exact_snapshot import ExactSnapshot, Turn
from relay.cdc.snapshot.pace import SnapshotPace
from relay.cdc.snapshot.reader import ChunkReader
from relay.cdc.snapshot.scheduler import ChunkScheduler
from relay.core.counts import counted
from relay.core.errors import Retry
from relay.kafka.records import Headers, Run
from relay.model.generation import HEADER, Stamp
from relay.model.schema import TableName, TableSchema
from relay.mysql.errors import Refused

log = logging.getLogger(__name__)

# Each has a connection of its own.
_MOST_AT_ONCE = 4


@dataclass
class _KeylessJob:
    generation: GenerationState
    snapshot: ExactSnapshot
    turns: Generator[Turn, None, None]
    rows: int = 0


class KeylessSnapshots:
    """`Snapshots` passes its calls on to this. The reader's session must be free during `advance`.

    A snapshot that is discarded unfinished leaves its table due, so it is requested again and starts over.
    """

    def __init__(
        self,
        reader: ChunkReader,
        settings: CaptureSettings,
        store: GenerationStore,
        stream: BinlogStream,
        scheduler: ChunkScheduler,
        pace: SnapshotPace,
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._store = store
        self._scheduler = scheduler
        self._new_snapshot = partial(ExactSnapshot, reader=reader, stream=stream, pace=pace, clock=clock)
        # By topic, in the order of their requests.
        self._jobs: dict[str, _KeylessJob] = {}
        # By topic, the headers of the last record that may have been published.
        self._last_headers: dict[str, Iterable[Headers | None]] = {
            each.topic: store.headers(each) for each in store.live.values() if each.schema_ids
        }
        # Whether the next `advance` has something to do without waiting.
        self.is_reading = False

    def __contains__(self, name: TableName) -> bool:
        return bool(self._jobs) and self._store.topic_of(name) in self._jobs

    @property
    def needs_changes(self) -> bool:
        return any(job.snapshot.needs_changes for job in self._jobs.values())

    def rows_published(self, topic: str) -> int:
        return self._jobs[topic].rows if topic in self._jobs else 0

    def request(self, generation: GenerationState, schema: TableSchema) -> None:
        """`schema` must be the table's at the stream's position."""
        options = self._settings.record_options(schema, frozenset(generation.excluded))
        snapshot = self._new_snapshot(generation.table_name, schema, options)
        turns = snapshot.turns(on_start=partial(self._start_generation, generation.topic))
        self._jobs[generation.topic] = _KeylessJob(generation, snapshot, turns)

    def note(self, runs: Iterable[Run]) -> None:
        for run in runs:
            self._last_headers[run.topic] = run.headers or ()
            if job := self._jobs.get(run.topic):
                job.snapshot.note(run.values)

    def discard(self, topic: str) -> None:
        if job := self._jobs.pop(topic, None):
            job.turns.close()

    def close(self) -> None:
        for topic in list(self._jobs):
            self.discard(topic)

    def advance(self) -> list[Run]:
        runs, self.is_reading = [], False
        for topic, job in list(islice(self._jobs.items(), _MOST_AT_ONCE)):
            values = self._take_turn(job)
            self.is_reading |= values is not None
            if values:
                job.rows += len(values)
                headers = self._last_headers[topic] = self._store.headers(job.generation)
                runs.append(Run(topic, [None] * len(values), values, headers))
        return runs

    def _take_turn(self, job: _KeylessJob) -> Turn:
        name = job.generation.table_name
        try:
            if self._is_current(job):
                return next(job.turns)
        except StopIteration:
            self._store.finish_scan(name)
            log.debug("%s: snapshot of %s done.", job.generation, counted(job.rows, "row"))
        except (Retry, Refused) as obstacle:
            self._scheduler.note_attempt(name, str(obstacle))
        self.discard(job.generation.topic)
        return ()

    def _is_current(self, job: _KeylessJob) -> bool:
        ours, name = job.generation, job.generation.table_name

        def is_ours(found: GenerationState | None) -> bool:
            return found is not None and (found.number, found.schema_ids) == (ours.number, ours.schema_ids)

        # DDL on another table can exclude a column of this one, which only `observe` shows.
        return (
            name not in self._scheduler.withheld
            and is_ours(self._store.live.get(name))
            and is_ours(self._store.observe(name, job.snapshot.schema))
        )

    def _start_generation(self, topic: str) -> None:
        """The snapshot has the effect of all earlier records, so those must be of another generation."""
        job = self._jobs[topic]
        headers = next(iter(self._last_headers.get(topic, ())), None)
        if headers and Stamp.decode(dict(headers)[HEADER]).generation == job.generation.number:
            begun = self._store.begin(job.generation.table_name, job.generation.cause)
            job.generation = self._store.observe(begun.table_name, job.snapshot.schema) or begun
