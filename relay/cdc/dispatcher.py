"""Answers the stream's questions about tables, and gathers each table's records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from relay.binlog.capture import Append, TableHandler
from relay.binlog.jobs import Event, recipe
from relay.binlog.rows.decoder import Records, row_encoder
from relay.binlog.rows.table_map import parse_table_map, table_name
from relay.cdc.cascades.reach import Cascades, ParentWatch
from relay.cdc.generations.store import GenerationStore
from relay.cdc.outbox.catch_up import OutboxTables
from relay.cdc.outbox.routing import OutboxRouter
from relay.cdc.settings import CaptureSettings
from relay.formats.envelope import SourceInfo
from relay.kafka.records import Headers, Run
from relay.model.schema import TableName, TableSchema

_REMEMBERED_NAMES = 65_536
_TABLE_ID_BYTES = 6
_ENVELOPE_BYTES = 500


@dataclass(slots=True)
class _Lane:
    """The records of one table in one generation and one schema."""

    append: Append
    topic: str = ""
    headers: Iterable[Headers] | None = None
    # What it was made from.
    basis: object = None
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    # For a lane whose events can be postponed: how to decode them later and now, and a row's usual size.
    recipe: bytes = b""
    decode: Append | None = None
    row_size: int = 1
    events: list[Event] = field(default_factory=list)

    def postpone(
        self, kind: int, data: bytes, start: int, end: int, at: SourceInfo, _keys: object, _values: object
    ) -> int:
        self.events.append(
            (kind, data[start:end], at.commit_us, at.server_id, at.gtid, at.file, at.position, at.thread)
        )
        return (end - start) // self.row_size or 1

    def take(self) -> list[Run]:
        run = LateRun(self) if self.events else Run(self.topic, self.keys, self.values, self.headers)
        self.keys, self.values, self.events = [], [], []
        return [run]


class LateRun(Run):
    """It has events until it is filled with their records."""

    def __init__(self, lane: _Lane) -> None:
        super().__init__(lane.topic, (), (), lane.headers)
        self.lane = lane
        self.events = lane.events
        self.event_bytes = sum(len(event[1]) for event in self.events)
        self.likely_size = 2 * self.event_bytes + _ENVELOPE_BYTES * self.event_bytes // lane.row_size

    def fill(self, keys: Records, values: Records) -> None:
        self.keys, self.values, self.events = keys, values, []
        self.lane.row_size = self.event_bytes // (len(keys) or 1) or 1


class TableDispatcher:
    def __init__(self, settings: CaptureSettings, ledger: GenerationStore, outboxes: OutboxTables) -> None:
        self.outboxes = outboxes
        self._settings = settings
        self._selection = settings.selection
        self._ledger = ledger
        self.captures = lru_cache(_REMEMBERED_NAMES)(self._selection.captures)
        self.cascades = Cascades((), self.captures)
        self._lanes: dict[TableName, _Lane] = {}
        self._routers: dict[TableName, OutboxRouter] = {}
        # From lanes that have been replaced since the last `take`.
        self._earlier: list[Run] = []
        self._is_postponing = False

    def wants(self, database: str, table: str) -> bool:
        name = self._selection.fold((database, table))
        return self.captures(name) or self._selection.routes(name) or bool(self.cascades.descendants(name))

    def wants_database(self, database: str) -> bool:
        return self._selection.may_want(database) or any(database == each for each, _ in self.cascades.tables)

    def handler(self, table_map: bytes) -> TableHandler:
        name = self._selection.fold(table_name(table_map))
        earlier = self._lanes.get(name)
        # The stream asks again after any DDL on the server, and whenever a table's id changes.
        basis = table_map[_TABLE_ID_BYTES:], self._ledger.live.get(name), self.cascades
        if earlier and earlier.basis == basis:
            return earlier
        schema = parse_table_map(table_map)
        if earlier and (earlier.keys or earlier.events):
            self._earlier += earlier.take()
        if self._selection.routes(name):
            if name in self._routers:
                self._earlier += self._routers[name].take()
            self._routers[name] = self.outboxes.router(name, schema)
            return _Lane(self._watched(name, schema, self._routers[name].append))
        generation = self._ledger.observe(name, schema) if self.captures(name) else None
        if generation is None:
            return _Lane(self._watched(name, schema, None))
        options = self._settings.record_options(frozenset(generation.excluded))
        append = self._watched(name, schema, row_encoder(schema, options).append)
        basis = basis[0], generation, self.cascades
        lane = self._lanes[name] = _Lane(append, generation.topic, self._ledger.headers(generation), basis)
        if not self.cascades.descendants(name):
            lane.recipe, lane.decode = recipe(schema, options), append
            # A low guess, since a NULL takes one bit, and a job with far too many rows fails.
            lane.row_size = len(schema.columns)
            lane.append = lane.postpone if self._is_postponing else append
        return lane

    def postpone(self, postponing: bool) -> None:
        """Whether `take` may give late runs. Call it between a `take` and the next read."""
        if postponing != self._is_postponing:
            self._is_postponing = postponing
            for lane in self._lanes.values():
                if lane.decode:
                    lane.append = lane.postpone if postponing else lane.decode

    def _watched(self, name: TableName, schema: TableSchema, append: Append | None) -> Append:
        if append and not self.cascades.descendants(name):
            return append
        return ParentWatch(name, schema, self.cascades, append, self._ledger.mark_stale).append

    def take(self) -> list[Run]:
        """All that has been gathered, in each table's order."""
        runs, self._earlier = self._earlier, []
        for lane in self._lanes.values():
            if lane.keys or lane.events:
                runs += lane.take()
        for router in self._routers.values():
            runs += router.take()
        return runs
