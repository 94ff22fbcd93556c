"""Decides which chunks are read next, and remembers how far each snapshot has come. No I/O."""

import logging
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from relay.cdc.generations.state import GenerationState
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CapturePosition, Cursor
from relay.cdc.snapshot.chunk_task import ChunkTask, KeyRange
from relay.cdc.snapshot.repairs import RepairQueue
from relay.cdc.snapshot.sealed_keys import has_hashed_key, seal, unseal
from relay.core.counts import counted
from relay.model.schema import TableName
from relay.mysql.scan import Chunk

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
# Each snapshot that is under way has a cursor in the position, which is written with every batch. Past the
# first number, a table begins only if none of about its size is under way. Past the second, none does.
_CURSORS_FOR_ANY_SIZE = 4
_MOST_CURSORS = 16


class Blocked(NamedTuple):
    cause: str
    retry_at: float


class ChunkScheduler:
    """A round takes `ready_tables` in order, and asks `task_for` each until it is full.

    Tables take turns. Every table's first chunk is read, and is all that a small one needs. A larger one goes
    on only if `admits` finds room for its cursor, and otherwise waits for that and begins again.

    A task is offered again until `complete` is called for it, so a dropped chunk needs no call.
    """

    def __init__(
        self, store: GenerationStore, position: CapturePosition, clock: Callable[[], float], salt: str = ""
    ) -> None:
        self._salt = salt
        self._store = store
        self._cursors = dict(position.cursors)
        self.repairs = RepairQueue(store, position.repairs)
        self._clock = clock
        self.blocked: dict[TableName, Blocked] = {}
        self.withheld: set[TableName] = set()
        self._turns = count(1)
        self._last_turn: dict[TableName, int] = {}
        # By generation, the expected rows of the tables that are known to need more than one chunk.
        self._sizes: dict[tuple[str, int], int] = {}

    def ready_tables(self) -> list[TableName]:
        due = self._store.due | dict.fromkeys(self.repairs.tables())
        live, now = self._store.live, self._clock()
        self.blocked = {name: blocked for name, blocked in self.blocked.items() if name in due}
        retry_at = {name: blocked.retry_at for name, blocked in self.blocked.items()}
        self._last_turn = {name: turn for name, turn in self._last_turn.items() if name in due}
        under_way = self._under_way()
        ready = [
            name
            for name in due
            if retry_at.get(name, 0) <= now and name not in self.withheld
            if self._has_room(live[name], under_way)
        ]
        # Blocked tables come last: each try takes a moment, so many of them would starve the others.
        # A look at the columns comes first: it is quick, and should not wait behind a long snapshot.
        return sorted(
            ready,
            key=lambda name: (retry_at.get(name, 0), live[name].needs_rows, self._last_turn.get(name, 0)),
        )

    def task_for(self, name: TableName, most_rows: int) -> ChunkTask:
        generation = self._store.live[name]
        cursor = self.cursor(generation)
        after = cursor["after"] if cursor else None
        if after and self._has_hashed_key(generation):
            after = unseal(after, self._salt)
        rows = KeyRange(after, most_rows) if generation.needs_rows else None
        return ChunkTask(
            name,
            generation.number,
            self.repairs.next_keys(name, most_rows) or rows,
            self._store.schema(generation),
            generation.needs_columns,
        )

    def note_attempt(self, name: TableName, obstacle: str | None) -> None:
        """Call it after each read. A table that met an obstacle is left alone for a while."""
        self._last_turn[name] = next(self._turns)
        earlier = self.blocked.pop(name, None)
        if obstacle:
            self.blocked[name] = Blocked(obstacle, self._clock() + _RETRY_SECONDS)
            if not earlier or earlier.cause != obstacle:
                log.warning("%s.%s cannot be read now, and is tried again. %s", *name, obstacle)

    def withhold(self, name: TableName) -> None:
        """Offers no more tasks for the table, because Kafka rejects one of its rows."""
        self.withheld.add(name)
        self.repairs.abandon(name, "Kafka rejects one of its rows.")

    def admits(self, generation: GenerationState, chunk: Chunk, estimate: Callable[[TableName], int]) -> bool:
        """Whether the chunk may be published. `estimate` gives a table's rows, and is asked once for each."""
        if chunk.done:
            return True
        if (identity := (generation.topic, generation.number)) not in self._sizes:
            running = {
                (each.topic, each.number) for each in map(self._store.live.__getitem__, self._store.due)
            }
            self._sizes = {each: rows for each, rows in self._sizes.items() if each in running}
            self._sizes[identity] = max(estimate(generation.table_name), chunk.count)
        return self._has_room(generation, self._under_way())

    def complete(self, generation: GenerationState, chunk: Chunk) -> None:
        """Call it for the batch that publishes the chunk, so that the cursor commits with the rows."""
        cursor = self.cursor(generation)
        rows = chunk.count + (cursor["rows"] if cursor else 0)
        if chunk.last_key is None:
            self._store.finish_scan(generation.table_name)
            level = logging.INFO if cursor else logging.DEBUG
            log.log(level, "%s: snapshot of %s done.", generation, counted(rows, "row"))
        else:
            after = seal(chunk.last_key, self._salt) if self._has_hashed_key(generation) else chunk.last_key
            self._cursors[generation.topic] = Cursor(generation=generation.number, after=after, rows=rows)

    def cursor(self, generation: GenerationState) -> Cursor | None:
        cursor = self._cursors.get(generation.topic)
        is_current = cursor and cursor["generation"] == generation.number and generation.needs_rows
        return cursor if is_current else None

    def cursors(self) -> dict[str, Cursor]:
        """For the position: by topic, the cursors of the snapshots that are still running."""
        if self._cursors:
            running = (self._store.live[name] for name in self._store.due)
            self._cursors = {each.topic: cursor for each in running if (cursor := self.cursor(each))}
        return dict(self._cursors)

    def _has_hashed_key(self, generation: GenerationState) -> bool:
        return has_hashed_key(generation, self._store.schema(generation))

    def _under_way(self) -> list[int]:
        """The size class of each snapshot that has a cursor and can go on."""
        stuck = {*self.blocked, *self.withheld}
        running = (self._store.live[name] for name in self._store.due if name not in stuck)
        return [self._size_class(each) for each in running if self.cursor(each)] if self._cursors else []

    def _has_room(self, generation: GenerationState, under_way: list[int]) -> bool:
        needs_room = generation.needs_rows and (generation.topic, generation.number) in self._sizes
        if len(under_way) < _CURSORS_FOR_ANY_SIZE or not needs_room or self.cursor(generation):
            return True
        return len(under_way) < _MOST_CURSORS and self._size_class(generation) not in under_way

    def _size_class(self, generation: GenerationState) -> int:
        """Tables of one class are within a factor of four. The rows read so far correct a low estimate."""
        cursor = self.cursor(generation)
        expected = self._sizes.get((generation.topic, generation.number), 0)
        return max(expected, cursor["rows"] if cursor else 0).bit_length() // 2
