"""Turns the rows events of one read into each table's records."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from relay.binlog.items import EventData, MappedTable, Notice, RowsEvent
from relay.binlog.jobs import recipe
from relay.binlog.protocol.events import MALFORMED
from relay.binlog.rows.decoder import RowEncoder, row_encoder
from relay.binlog.rows.table_map import parse_table_map
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.reach import ParentWatch, StaleTables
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
    stale: StaleTables = field(default_factory=dict)
    # The statement or skip that ended the read, or else why its next event cannot be published.
    notice: Notice | None = None
    refusal: Exception | None = None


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
    topic: str = ""
    headers: Iterable[Headers] | None = None
    # How the decode pool makes the same encoder. Empty where this process has to see the rows.
    recipe: bytes = b""
    # A low guess at a row's bytes, since a NULL takes one bit, and a job with far too many rows fails.
    row_size: int = 1
    keys: Records = field(default_factory=list)
    values: Records = field(default_factory=list)
    undecoded: list[EventData] = field(default_factory=list)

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
        self, settings: CaptureSettings, tables: CaptureFilter, store: GenerationStore, outboxes: OutboxTables
    ) -> None:
        self._settings = settings
        self._tables = tables
        self._store = store
        self._outboxes = outboxes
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
        It blocks only while the read does. A bad event ends the read, and is reported rather than raised.
        """
        result, at, checked = Dispatched(), SourceInfo(), self._checked
        rows, most_rows = 0, max_rows * (1 + _OVERRUN)
        with closing(read):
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
                    if row_sizes is not None and route.recipe:
                        route.undecoded.append(event)
                        rows += len(event[1]) // row_sizes.get(route.topic, route.row_size) or 1
                        continue
                    kind, body, at.commit_us, at.server_id, at.gtid, at.file, at.position, at.thread = event
                    if (encoder := route.encoder) and route.watch is None:
                        rows += encoder.append(kind, body, 0, len(body), at, route.keys, route.values)
                    else:
                        count, stale = _route_or_watch(route, kind, body, at)
                        rows += count
                        result.stale = stale | result.stale if stale else result.stale
                except _EVENT_ERRORS as error:
                    result.refusal = error
                    break
        for route in self._routes.values():
            if route.keys or route.undecoded or route.router:
                result.runs += route.take(row_sizes)
        return result

    def recheck_routes(self) -> None:
        """Call it after generations have changed. Each route is checked again at its table's next event."""
        self._checked.clear()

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
            options = self._settings.record_options(frozenset(generation.excluded))
            route.encoder, sees_every_row = row_encoder(schema, options), not options.needs_rows
            route.topic, route.headers = generation.topic, self._store.headers(generation)
            route.recipe, route.row_size = recipe(schema, options), len(schema.columns)
            route.basis = self._basis(name, table)
        if cascades.descendants(name):
            route.watch, route.recipe = ParentWatch(name, schema, cascades, sees_every_row), b""
        return route


def _route_or_watch(route: _Route, kind: int, body: bytes, at: SourceInfo) -> tuple[int, StaleTables]:
    """Takes an event of an outbox table or of a parent. Returns its rows, and what they made stale."""
    rows, records = 0, len(route.keys)
    if route.router:
        rows = route.router.append(kind, body)
    elif route.encoder:
        rows = route.encoder.append(kind, body, 0, len(body), at, route.keys, route.values)
    is_one_record_a_row = 0 < rows == len(route.keys) - records
    return rows, route.watch.stale_after(kind, body, is_one_record_a_row) if route.watch else {}
