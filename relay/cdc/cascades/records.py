"""Publishes a cascade as records, a few thousand at a time, ahead of the event that set it off."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from zlib_ng.zlib_ng import crc32

from relay.binlog.items import EventData
from relay.binlog.protocol.events import rows_offset
from relay.cdc.cascades.cascade import Outcome
from relay.cdc.cascades.child_table import ChildTable
from relay.cdc.cascades.history import event_place
from relay.cdc.cascades.reach import StaleTables
from relay.cdc.cascades.resolver import DISK_ERRORS, Resolver
from relay.cdc.cascades.stored_keys import StoredKeys
from relay.cdc.cascades.views import place_at
from relay.cdc.cascades.watch import ParentEvent
from relay.cdc.generations.state import GenerationState
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CascadeProgress
from relay.cdc.settings import CaptureSettings
from relay.core.errors import Stop
from relay.formats.envelope import SourceInfo
from relay.formats.pipeline import RecordPipeline
from relay.kafka.records import Headers, Run
from relay.model.changes import ChangeBatch, RowChange
from relay.model.schema import TableName

# The capture loop has to yield a batch about twice a second.
LONGEST_TURN = 0.2
_TURN_BYTES = 1_000_000

TableRuns = list[tuple[TableName, Run]]


@dataclass(frozen=True)
class _Target:
    """Where the rows of a child table go while its generation stays as it is."""

    table: ChildTable
    generation: GenerationState
    pipeline: RecordPipeline
    headers: Iterable[Headers]


class CascadeRecords:
    """For each event that may cascade, call `begin`, then `advance` while `is_working`, then `finish`.

    The event counts as handled only after that, so the position stays before it. `progress` goes with that
    position. Every relay finds a table's rows in the same order, so the next leader skips as many.
    """

    def __init__(
        self,
        resolver: Resolver,
        settings: CaptureSettings,
        store: GenerationStore,
        stored_keys: StoredKeys,
        resumed: CascadeProgress | None,
    ) -> None:
        self.resolver = resolver
        self.stored_keys = stored_keys
        self._settings = settings
        self._store = store
        self._targets: dict[TableName, _Target] = {}
        self._work: Generator[tuple[TableName, Run] | None, None, None] | None = None
        # Whether the cascade of the stream's next event is published, or given up.
        self.is_resolved = False
        # The event, by its place and its checksum, and how many rows of each table are published for it.
        self._event = (resumed["place"], resumed["checksum"]) if resumed else (0, 0)
        self._published = {(each[0], each[1]): each[2] for each in (resumed["rows"] if resumed else ())}
        self._void: set[TableName] = set()

    @property
    def is_working(self) -> bool:
        return self._work is not None

    @property
    def is_partly_published(self) -> bool:
        return bool(self._published)

    def progress(self) -> CascadeProgress | None:
        rows = [(*name, count) for name, count in self._published.items()]
        return CascadeProgress(place=self._event[0], checksum=self._event[1], rows=rows) if rows else None

    def begin(self, parent: ParentEvent, event: EventData) -> None:
        identity = event_place(event), crc32(event[1][rows_offset(*event[:2]) :])
        if identity != self._event:
            self.abandon()
        self._event, self._void = identity, set()
        self._work = self._runs(parent, event)

    def advance(self) -> TableRuns:
        """Works for a moment. Do not publish the runs before `confirm` has been asked about their tables."""
        assert self._work is not None
        runs, size, deadline = [], 0, time.monotonic() + LONGEST_TURN
        for piece in self._work:
            if piece:
                runs.append(piece)
                size += sum(map(len, filter(None, piece[1].values)))
            if size >= _TURN_BYTES or time.monotonic() > deadline:
                return runs
        self._work, self.is_resolved = None, True
        return runs

    def finish(self) -> None:
        self.is_resolved = False
        self._published = {}

    def confirm(self) -> set[TableName]:
        """The tables whose runs since the last call must be dropped. They are stale."""
        void = self.resolver.confirm()
        self._void |= void
        return void

    def take_stale(self) -> StaleTables:
        stale, self.resolver.stale = self.resolver.stale, {}
        return stale

    def tend(self, position: dict[str, Any]) -> None:
        """Takes the stream's position after each read."""
        if not self._work:
            if (place := place_at(position)) > self._event[0]:
                self.abandon()
            self.resolver.tend(place)

    def abandon(self) -> None:
        """Gives up a cascade that an earlier leader has published in part."""
        for name in self._published:
            self.resolver.stale.setdefault(name, "a cascade was published only in part")
        self.finish()

    def close(self) -> None:
        if self._work:
            self._work.close()
        self.resolver.history.overlay.close()

    def _runs(
        self, parent: ParentEvent, event: EventData
    ) -> Generator[tuple[TableName, Run] | None, None, None]:
        outcomes = yield from self.resolver.resolve(parent, self._event[0])
        source, passed = SourceInfo(*event[2:]), Counter[TableName]()
        for outcome in outcomes:
            name = outcome.table.name
            try:
                if name in self._store.live and name not in self._void:
                    yield from self._outcome_runs(outcome, parent, source, passed)
            except (Stop, *DISK_ERRORS):
                self._void.add(name)
                self.resolver.stale.setdefault(name, f"the cascade from {parent.schema} cannot be published")

    def _outcome_runs(
        self, outcome: Outcome, parent: ParentEvent, source: SourceInfo, passed: Counter[TableName]
    ) -> Iterator[tuple[TableName, Run] | None]:
        table, name = outcome.table, outcome.table.name
        for rows in self.resolver.history.overlay.found(outcome.number):
            if name in self._void or (target := self._target(table)) is None:
                return
            # The numbers go on from the parent's, since a table may be its own child.
            numbered = enumerate(outcome.changes(rows), parent.rows + passed[name])
            changes = [RowChange(before, after, number) for number, (before, after, _) in numbered]
            first_new = max(self._published.get(name, 0) - passed[name], 0)
            passed[name] += len(changes)
            if first_new >= len(changes):
                yield None
                continue
            keys, values = target.pipeline.encode(ChangeBatch(table.schema, changes[first_new:]), source)
            self._published[name] = passed[name]
            yield name, Run(target.generation.topic, keys, values, target.headers)

    def _target(self, table: ChildTable) -> _Target | None:
        store, target = self._store, self._targets.get(table.name)
        live = store.live.get(table.name)
        if target and target.table is table and target.generation is live:
            return target
        if live is None:
            return None
        known = store.schema(live)
        if (
            known
            and not live.needs_columns
            and known != self._settings.privacy.published(table.whole, frozenset(live.excluded))
        ):
            raise Stop(f"The catalog hides columns of {table.whole}.")
        if (generation := store.observe(table.name, table.whole)) is None:
            return None
        options = self._settings.record_options(table.whole, frozenset(generation.excluded))
        pipeline = RecordPipeline(table.schema, options)
        if pipeline.schema != store.schema(generation):
            raise Stop(f"The excluded columns of {table.whole} have changed.")
        target = self._targets[table.name] = _Target(table, generation, pipeline, store.headers(generation))
        return target
