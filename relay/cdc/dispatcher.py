"""Turns the rows events of one read into each table's records."""

import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from relay.binlog.items import EventData, MappedTable, Notice, RowsEvent
from relay.binlog.jobs import recipe
from relay.binlog.protocol.events import MALFORMED
from relay.binlog.rows.decoder import DELETE, WRITE, RowEncoder, row_encoder
from relay.binlog.rows.table_map import parse_table_map
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.records import LONGEST_TURN, CascadeRecords, TableRuns
from relay.cdc.cascades.watch import ParentWatch
from relay.cdc.decode_pool import UndecodedRun
from relay.cdc.generations.store import GenerationStore
from relay.cdc.outbox.catch_up import OutboxTables
from relay.cdc.outbox.routing import OutboxRouter
from relay.cdc.settings import CaptureSettings
from relay.core.errors import BadRecord, Stop
from relay.formats.envelope import Records, SourceInfo
from relay.kafka.records import Headers, Run
from relay.model.schema import TableName

_TABLE_ID_BYTES = 6
# To end between two transactions, a read may exceed its limit on rows by this share.
_OVERRUN = 0.25
_EVENT_ERRORS = (Stop, BadRecord, *MALFORMED)


@dataclass(slots=True)
class Dispatched:
    """What came of one read."""

    # Each table's runs are in order. There is no order between tables.
    runs: list[Run] = field(default_factory=list)
    # The statement or skip that ended the read, or else why its next event cannot be published.
    notice: Notice | None = None
    refusal: Exception | None = None
    # Those of the runs that hold cascades.
    cascaded: TableRuns = field(default_factory=list)


@dataclass(slots=True)
class _Route:
    """Where the events of one table go while its schema, generation and foreign keys stay the same."""

    table: MappedTable
    # Those three, to tell whether the route still holds.
    basis: object = None
    # A captured table has an encoder, an outbox table has a router, and a parent of cascades has a watch.
    encoder: RowEncoder | None = None
    router: OutboxRouter | None = None
    watch: ParentWatch | None = None
    # A change of key makes three records. So their count can rule a cascade out, unless a filter hides some.
    trusts_counts: bool = False
    # Where a child of cascades leaves its handled events.
    history: list[EventData] | None = None
    topic: str = ""
    headers: Iterable[Headers] | None = None
    # How the decode pool makes the same encoder. Empty where this process has to see the rows.
    recipe: bytes = b""
    # A low guess at a row's bytes, since a NULL takes one bit, and a job with far too many rows fails.
    row_size: int = 1
    keys: Records = field(default_factory=list)
    values: Records = field(default_factory=list)
    undecoded: list[EventData] = field(default_factory=list)

    def append(self, kind: int, body: bytes, at: SourceInfo) -> int:
        """Returns the number of rows, or else 1 for an event that is not published."""
        if self.router:
            return self.router.append(kind, body)
        return (
            self.encoder.append(kind, body, 0, len(body), at, self.keys, self.values) if self.encoder else 1
        )

    def append_if_keys_stay(self, kind: int, body: bytes, at: SourceInfo) -> int:
        """Spares a parent's usual update a second decoding. Returns 0 where it has appended nothing."""
        if kind == DELETE or not self.trusts_counts:
            return 0
        records = len(self.keys)
        if (rows := self.append(kind, body, at)) == len(self.keys) - records:
            return rows
        del self.keys[records:], self.values[records:]
        return 0

    def take(self, row_sizes: Mapping[str, int] | None) -> list[Run]:
        if self.router:
            return self.router.take()
        if self.undecoded:
            row_size = (row_sizes or {}).get(self.topic, self.row_size)
            events, self.undecoded = self.undecoded, []
            return [UndecodedRun(self.topic, self.headers, self.recipe, events, row_size)]
        if not self.keys:
            return []
        run = Run(self.topic, self.keys, self.values, self.headers)
        self.keys, self.values = [], []
        return [run]


class TableDispatcher:
    def __init__(
        self,
        settings: CaptureSettings,
        tables: CaptureFilter,
        store: GenerationStore,
        outboxes: OutboxTables,
        cascades: CascadeRecords,
    ) -> None:
        self._settings = settings
        self._tables = tables
        self._store = store
        self._outboxes = outboxes
        self._cascades = cascades
        self._known_keys = tables.cascades
        self._routes: dict[TableName, _Route] = {}
        # The routes that have been checked against their basis since the last `recheck_routes`.
        self._checked: dict[MappedTable, _Route] = {}

    def dispatch(
        self,
        read: Generator[RowsEvent | Notice, None, None],
        max_rows: int,
        row_sizes: Mapping[str, int] | None = None,
    ) -> Dispatched:
        """Takes events from `BinlogStream.read` until it has about `max_rows` rows, and closes the read.

        Given `row_sizes`, a row's usual bytes by topic, it leaves what it can undecoded for the decode pool.
        It blocks while the read does, and on MySQL for a cascade. A long cascade goes on in the next call.
        A bad event ends the read, and is reported rather than raised.
        """
        result = Dispatched()
        if self._known_keys is not self._tables.cascades:
            self._known_keys = self._tables.cascades
            self.recheck_routes()
        with closing(read):
            if self._cascades.is_working:
                self._advance_cascade(result, row_sizes)
            if not self._cascades.is_working:
                self._take_events(read, result, max_rows, row_sizes)
        for route in self._routes.values():
            if route.keys or route.undecoded or route.router:
                result.runs += route.take(row_sizes)
        if void := self._cascades.confirm():
            dropped = {id(run) for name, run in result.cascaded if name in void}
            result.runs = [run for run in result.runs if id(run) not in dropped]
        return result

    def recheck_routes(self) -> None:
        """Call it after generations have changed. Each route is checked again at its table's next event."""
        self._checked.clear()

    def _take_events(
        self,
        read: Iterable[RowsEvent | Notice],
        result: Dispatched,
        max_rows: int,
        row_sizes: Mapping[str, int] | None,
    ) -> None:
        at, checked, cascades = SourceInfo(), self._checked, self._cascades
        rows, most_rows, deadline = 0, max_rows * (1 + _OVERRUN), 0.0
        for item in read:
            if not isinstance(item, tuple):
                result.notice = item
                self.recheck_routes()
                break
            table, starts_transaction, event = item
            if rows >= max_rows and (starts_transaction or rows >= most_rows):
                break
            try:
                if (route := checked.get(table)) is None:
                    route, replaced = self._find_route(table)
                    result.runs += replaced.take(row_sizes) if replaced else ()
                kind, body, at.commit_us, at.server_id, at.gtid, at.file, at.position, at.thread = event
                if (watch := route.watch) and kind != WRITE and watch.may_cascade(kind, body):
                    result.runs += route.take(row_sizes) if route.undecoded else ()
                    count = route.append_if_keys_stay(kind, body, at)
                    if not count and not cascades.is_resolved and (parent := watch.examine(kind, body)):
                        deadline = deadline or time.monotonic() + LONGEST_TURN
                        if time.monotonic() > deadline:
                            break
                        cascades.begin(parent, event)
                        rows += self._advance_cascade(result, row_sizes)
                        if cascades.is_working:
                            break
                    if count:
                        rows += count
                    else:
                        rows += route.append(kind, body, at)
                        cascades.finish()
                elif row_sizes is not None and route.recipe and not (watch and route.keys):
                    route.undecoded.append(event)
                    rows += len(body) // row_sizes.get(route.topic, route.row_size) or 1
                elif encoder := route.encoder:
                    rows += encoder.append(kind, body, 0, len(body), at, route.keys, route.values)
                else:
                    rows += route.append(kind, body, at)
                if route.history is not None:
                    route.history.append(event)
            except _EVENT_ERRORS as error:
                result.refusal = error
                break

    def _advance_cascade(self, result: Dispatched, row_sizes: Mapping[str, int] | None) -> int:
        """Returns the number of records that it has added."""
        runs = self._cascades.advance()
        for name, run in runs:
            if route := self._routes.get(name):
                result.runs += route.take(row_sizes)
                # The cascade may have given the table's generation a new schema.
                self._checked.pop(route.table, None)
            result.runs.append(run)
        result.cascaded += runs
        return sum(len(run.keys) for _, run in runs)

    def _find_route(self, table: MappedTable) -> tuple[_Route, _Route | None]:
        """The table's route, and the earlier one if this replaces it."""
        name = self._settings.selection.fold(table.name)
        route = earlier = self._routes.get(name)
        # MySQL gives a table a new id whenever it reopens it, which changes nothing about its rows.
        if route is None or route.basis != self._basis(name, table):
            route = self._routes[name] = self._new_route(name, table)
        if earlier:
            # After FLUSH TABLES the old id may come again, and must not lead to a replaced route.
            self._checked.pop(earlier.table, None)
        route.table, self._checked[table] = table, route
        return route, None if route is earlier else earlier

    def _basis(self, name: TableName, table: MappedTable) -> object:
        return table.table_map[_TABLE_ID_BYTES:], self._store.live.get(name), self._tables.cascades

    def _new_route(self, name: TableName, table: MappedTable) -> _Route:
        schema, cascades = parse_table_map(table.table_map), self._tables.cascades
        route, sees_every_row = _Route(table), False
        if self._settings.selection.routes(name):
            route.router = self._outboxes.router(name, schema)
        elif self._tables.captures(name) and (generation := self._store.observe(name, schema)):
            options = self._settings.record_options(schema, frozenset(generation.excluded))
            route.encoder, sees_every_row = row_encoder(schema, options), not options.transforms
            route.topic, route.headers = generation.topic, self._store.headers(generation)
            route.row_size = len(schema.columns)
            # A user's function runs in this process only, where it may print and keep a cache.
            route.recipe = b"" if self._settings.privacy.functions_of(name) else recipe(schema, options)
            route.basis = self._basis(name, table)
        if name in cascades.by_parent:
            route.watch = ParentWatch(name, schema, cascades)
            route.trusts_counts = sees_every_row and route.watch.watches_only_the_key
        if name in cascades.by_child:
            route.history = self._cascades.resolver.history.events_of(name, schema)
        return route
