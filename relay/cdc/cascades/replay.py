"""Lets a new leader use read views from before its position, by reading the binlog in between once more."""

import logging
from collections.abc import Iterator
from contextlib import closing

from relay.binlog.items import LoggedStatement, MappedTable, RowsEvent
from relay.binlog.position import End, StreamPosition
from relay.binlog.protocol.events import MALFORMED, rows_offset
from relay.binlog.rows.table_map import parse_table_map
from relay.binlog.stream import BinlogStream
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.history import event_place
from relay.cdc.cascades.resolver import Resolver
from relay.cdc.cascades.views import place_at, place_of
from relay.cdc.cascades.watch import ParentWatch
from relay.cdc.ddl.effects import table_effects, tokens_of
from relay.cdc.selection import Selection
from relay.core.errors import Stop
from relay.model.schema import TableSchema
from relay.mysql.database import Database

log = logging.getLogger(__name__)

_READ_BYTES = 1_000_000
_WAIT = 0.1


class Replay:
    """Gives the resolver the history that an earlier leader has published. It publishes nothing."""

    def __init__(
        self, resolver: Resolver, tables: CaptureFilter, selection: Selection, end: StreamPosition
    ) -> None:
        self._resolver = resolver
        self._tables = tables
        self._selection = selection
        self._end = End(end.server, end.file, end.offset)
        self._end_place = place_of(end.file, end.offset)
        # By table, the bytes of rows that are published of the transaction which starts at the end.
        self._remaining = {name: size for done in end.partial.values() for name, (size, _) in done.items()}
        self._known: dict[MappedTable, tuple[TableSchema, ParentWatch]] = {}

    def run(self, database: Database, start: StreamPosition) -> Iterator[None]:
        """It yields whenever the caller may pause. What it cannot replay becomes a gap in the history."""
        resolver = self._resolver
        try:
            # An empty set of GTIDs spares the stream from learning them from the start of the file.
            with BinlogStream(database, start.to_json() | {"gtids": ""}, self._tables, "") as stream:
                yield from self._read(stream)
        except (Stop, *MALFORMED) as error:
            log.info("The read views from before this relay began to lead cannot be used. %s", error)
            resolver.history.lose_all(self._end_place + 1)
        resolver.confirm()
        resolver.stale.clear()

    def _read(self, stream: BinlogStream) -> Iterator[None]:
        while self._remaining or not stream.reached(self._end):
            with closing(stream.read(_READ_BYTES, _WAIT)) as read:
                for item in read:
                    if isinstance(item, tuple) and self._is_published(item):
                        yield from self._follow_rows(item)
                    elif isinstance(item, LoggedStatement) and self._is_before_the_end(item):
                        self._follow_statement(item, stream)
                    elif self._remaining:
                        raise Stop("The last leader has published other parts of a transaction.")
                    else:
                        return
            place = place_at(stream.position())
            if place > self._end_place and self._remaining:
                raise Stop("The last leader has published a part of a transaction of other tables.")
            self._resolver.tend(min(place, self._end_place))
            yield

    def _is_before_the_end(self, statement: LoggedStatement) -> bool:
        return place_of(statement.origin.file, statement.origin.position) < self._end_place

    def _is_published(self, item: RowsEvent) -> bool:
        table, _, event = item
        if event_place(event) < self._end_place:
            return True
        name, size = ".".join(table.name), len(event[1]) - rows_offset(event[0], event[1])
        if self._remaining.get(name, 0) < size:
            return False
        if left := self._remaining.pop(name) - size:
            self._remaining[name] = left
        return True

    def _follow_rows(self, item: RowsEvent) -> Iterator[None]:
        table, _, event = item
        name, cascades = self._selection.fold(table.name), self._tables.cascades
        if name not in cascades.tables:
            return
        if table not in self._known:
            schema = parse_table_map(table.table_map)
            self._known[table] = schema, ParentWatch(name, schema, cascades)
        schema, watch = self._known[table]
        if watch.may_cascade(*event[:2]) and (parent := watch.examine(*event[:2])):
            yield from self._resolver.resolve(parent, event_place(event))
        if name in cascades.by_child:
            self._resolver.history.events_of(name, schema).append(event)

    def _follow_statement(self, statement: LoggedStatement, stream: BinlogStream) -> None:
        tokens = tokens_of(statement)
        effects = table_effects(tokens, statement.database, self._selection, self._tables.cascades.tables)
        self._resolver.follow_ddl(statement, tokens, effects, stream.position())
        self._known.clear()
