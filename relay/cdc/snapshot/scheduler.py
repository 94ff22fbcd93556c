"""Decides which chunks are read next, and remembers how far each snapshot has come. No I/O."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from relay.cdc.generations.state import GenerationState
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import Cursor
from relay.cdc.snapshot.chunk_task import ChunkTask, KeyRange
from relay.core.counts import counted
from relay.model.schema import TableName
from relay.mysql.scan import Chunk

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0


class Blocked(NamedTuple):
    cause: str
    retry_at: float


class ChunkScheduler:
    """A round takes `ready_tables` in order, and asks `task_for` each until it is full.

    A task is offered again until `complete` is called for it, so a dropped chunk needs no call.
    """

    def __init__(
        self, store: GenerationStore, cursors: dict[str, Cursor], clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._cursors = dict(cursors)
        self._clock = clock
        self.blocked: dict[TableName, Blocked] = {}
        self.withheld: set[TableName] = set()

    def ready_tables(self) -> list[TableName]:
        due, now = self._store.due, self._clock()
        self.blocked = {name: blocked for name, blocked in self.blocked.items() if name in due}
        retry_at = {name: blocked.retry_at for name, blocked in self.blocked.items()}
        ready = [name for name in due if retry_at.get(name, 0) <= now and name not in self.withheld]
        # Blocked tables come last: each try takes a moment, so many of them would starve the others.
        # A look at the columns comes first: it is quick, and should not wait behind a long snapshot.
        return sorted(ready, key=lambda name: (retry_at.get(name, 0), self._store.live[name].needs_rows))

    def task_for(self, name: TableName) -> ChunkTask:
        generation = self._store.live[name]
        cursor = self.cursor(generation)
        rows = KeyRange(cursor["after"] if cursor else None) if generation.needs_rows else None
        return ChunkTask(
            name, generation.number, rows, self._store.schema(generation), generation.needs_columns
        )

    def note_attempt(self, name: TableName, obstacle: str | None) -> None:
        """Call it after each read. A table that met an obstacle is left alone for a while."""
        earlier = self.blocked.pop(name, None)
        if obstacle:
            self.blocked[name] = Blocked(obstacle, self._clock() + _RETRY_SECONDS)
            if not earlier or earlier.cause != obstacle:
                log.warning("%s.%s cannot be read now, and is tried again. %s", *name, obstacle)

    def withhold(self, name: TableName) -> None:
        """Offers no more tasks for the table, because Kafka rejects one of its rows."""
        self.withheld.add(name)

    def complete(self, generation: GenerationState, chunk: Chunk) -> None:
        """Call it for the batch that publishes the chunk, so that the cursor commits with the rows."""
        cursor = self.cursor(generation)
        rows = chunk.count + (cursor["rows"] if cursor else 0)
        if chunk.last_key is None:
            self._store.finish_scan(generation.table_name)
            level = logging.INFO if cursor else logging.DEBUG
            log.log(level, "%s: snapshot of %s done.", generation, counted(rows, "row"))
        else:
            self._cursors[generation.topic] = Cursor(
                generation=generation.number, after=chunk.last_key, rows=rows
            )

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
