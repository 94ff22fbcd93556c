"""Answers the stream's questions about tables, and gathers each table's records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from relay.binlog.capture import Append, TableHandler, TableName
from relay.binlog.rows import row_encoder
from relay.binlog.table_map import parse_table_map, table_name
from relay.cdc.cascades import Cascades, ParentWatch
from relay.cdc.ledger import Ledger
from relay.cdc.routing import OutboxRouter
from relay.cdc.settings import Settings
from relay.kafka.source import Headers, Run

_REMEMBERED_NAMES = 65_536
_TABLE_ID_BYTES = 6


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

    def take(self) -> list[Run]:
        run = Run(self.topic, self.keys, self.values, self.headers)
        self.keys, self.values = [], []
        return [run]


class Lanes:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings = settings
        self._selection = settings.selection
        self._ledger = ledger
        self.captures = lru_cache(_REMEMBERED_NAMES)(self._selection.captures)
        self.cascades = Cascades((), self.captures)
        self._lanes: dict[TableName, _Lane] = {}
        self._routers: dict[TableName, OutboxRouter] = {}
        # From lanes that have been replaced since the last `take`.
        self._earlier: list[Run] = []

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
        if earlier and earlier.keys:
            self._earlier += earlier.take()
        if self._selection.routes(name):
            if name in self._routers:
                self._earlier += self._routers[name].take()
            self._routers[name] = OutboxRouter(schema, self._settings.router())
            return self._routers[name]
        if not self.captures(name):
            return _Lane(ParentWatch(name, schema, self.cascades, None, self._ledger.mark_stale).append)
        append: Append = row_encoder(schema, self._settings.record_options(schema)).append
        if self.cascades.descendants(name):
            append = ParentWatch(name, schema, self.cascades, append, self._ledger.mark_stale).append
        generation = self._ledger.observe(name, schema)
        basis = basis[0], generation, self.cascades
        self._lanes[name] = _Lane(append, generation.topic, self._ledger.headers(generation), basis)
        return self._lanes[name]

    def take(self) -> list[Run]:
        """All that has been gathered, in each table's order."""
        runs, self._earlier = self._earlier, []
        for lane in self._lanes.values():
            if lane.keys:
                runs += lane.take()
        for router in self._routers.values():
            runs += router.take()
        return runs
