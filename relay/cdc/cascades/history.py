"""Remembers the stream's changes to child tables, for as long as a read view may lack them."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count

from relay.binlog.items import EventData
from relay.binlog.rows.decoder import row_decoder
from relay.cdc.cascades.child_table import ChildTable, Reference
from relay.cdc.cascades.overlay import PAGE_BYTES, PAGE_ROWS, Overlay, Version
from relay.cdc.cascades.reach import ForeignKey
from relay.cdc.cascades.views import Doubt, Place, ReadView, place_of
from relay.core.errors import Stop
from relay.model.changes import RowChange
from relay.model.schema import TableName, TableSchema

_MOST_HELD_BYTES = 8_000_000
# What Python needs for an event, beside its rows.
_EVENT_OVERHEAD = 350
# Decoding the events costs about as much as this many searches of them.
_MOST_SEARCHES = 100
_numbers = count()


def event_place(event: EventData) -> Place:
    return place_of(event[5], event[6])


def versions_of(place: Place, change: RowChange) -> list[Version]:
    return [(place, row, sign) for row, sign in ((change.before, -1), (change.after, 1)) if row is not None]


@dataclass
class _Journal:
    """One table's rows events. They stay undecoded until a cascade reaches the table, which most never do."""

    schema: TableSchema
    events: list[EventData] = field(default_factory=list)
    number: int = field(default_factory=_numbers.__next__)
    # The place of the last event that has moved to the overlay's file, if any is still there.
    stored_to: Place | None = None
    # How many of the events have been measured, and their bytes.
    measured: int = 0
    size: int = 0
    # How often the events have been searched since the last decoding or pruning.
    searches: int = 0

    def take(self, number: int) -> list[EventData]:
        """The dispatcher holds the list, so it has to stay the same object."""
        taken = self.events[:number]
        del self.events[:number]
        self.size -= _size(taken[: self.measured])
        self.measured, self.searches = max(self.measured - number, 0), 0
        return taken


class History:
    """A view can serve a table only if every change to it since the view's low mark is known here."""

    def __init__(self) -> None:
        self.overlay = Overlay()
        self._journals: dict[TableName, _Journal] = {}
        # From where on the changes are known: to any table, and to those with a later gap.
        self._known_from: Place = 0
        self._gaps: dict[TableName, Place] = {}

    def events_of(self, name: TableName, schema: TableSchema) -> list[EventData]:
        """The list to which to add the table's events, each once it has been handled."""
        journal = self._journals.get(name)
        if journal is None or journal.schema != schema:
            if journal and (last := event_place(journal.events[-1]) if journal.events else journal.stored_to):
                self.note_gap(name, last + 1)
            journal = self._journals[name] = _Journal(schema)
        return journal.events

    def note_gap(self, name: TableName | None, end: Place) -> None:
        """Some changes before `end` are unknown. None stands for every table."""
        if name is None:
            self._known_from = max(self._known_from, end)
        else:
            self._gaps[name] = max(self._gaps.get(name, 0), end)

    def lose_all(self, end: Place) -> None:
        """Starts afresh. Every change so far must lie before `end`."""
        self.note_gap(None, end)
        self.overlay.close()
        for journal in self._journals.values():
            journal.take(len(journal.events))
            journal.stored_to = None

    def covers(self, name: TableName, view: ReadView) -> bool:
        return view.low >= max(self._known_from, self._gaps.get(name, 0))

    def prune(self, place: Place) -> None:
        """Forgets what happened before this place."""
        if place > self._known_from:
            self._known_from = place
            self._gaps = {name: end for name, end in self._gaps.items() if end > place}
            for journal in self._journals.values():
                journal.take(bisect_left(journal.events, place, key=event_place))
            self.overlay.prune(place)

    def limit_memory(self) -> None:
        journals = [journal for journal in self._journals.values() if journal.events]
        for journal in journals:
            journal.size += _size(journal.events[journal.measured :])
            journal.measured = len(journal.events)
        if sum(journal.size for journal in journals) > _MOST_HELD_BYTES:
            for journal in journals:
                events = journal.take(len(journal.events))
                journal.stored_to = event_place(events[-1])
                self.overlay.store_events(journal.number, journal.stored_to, events)

    def may_concern(self, table: ChildTable, key: ForeignKey, references: list[Reference]) -> bool:
        """False only if no undecoded event has a child of these parents, which is the usual case."""
        journal = self._journals.get(table.name)
        if journal is None or not (journal.events or journal.stored_to):
            return False
        journal.searches += len(references)
        if journal.stored_to or journal.searches > _MOST_SEARCHES or not table.schema.key:
            return True
        telltales = table.telltales(key, references)
        return telltales is None or any(each in event[1] for each in telltales for event in journal.events)

    def decode(self, table: ChildTable) -> Iterator[None]:
        """Brings the overlay up to date for this table. It yields whenever the caller may pause."""
        journal = self._journals.get(table.name)
        if journal is None or not (journal.events or journal.stored_to):
            return
        stored = self.overlay.take_events(journal.number) if journal.stored_to else ()
        journal.stored_to = None
        read = {column.name for column in table.schema.columns}
        unread = frozenset(column.name for column in journal.schema.columns if column.name not in read)
        versions: list[Version] = []
        size = 0
        for event in chain(chain.from_iterable(stored), journal.take(len(journal.events))):
            if (place := event_place(event)) < self._known_from:
                continue
            try:
                batch = row_decoder(journal.schema, unread).decode(event[0], event[1], 0, len(event[1]))
            except Stop:
                raise Doubt("an earlier change to the table cannot be decoded") from None
            if (batch.schema.columns, batch.schema.key) != (table.schema.columns, table.schema.key):
                raise Doubt("the binlog and the catalog disagree about the table's columns")
            for change in batch.changes:
                versions += versions_of(place, change)
            size += len(event[1])
            if len(versions) >= PAGE_ROWS or size >= PAGE_BYTES:
                self.overlay.put(table, versions)
                versions, size = [], 0
                yield
        self.overlay.put(table, versions)


def _size(events: list[EventData]) -> int:
    return sum([len(event[1]) for event in events]) + _EVENT_OVERHEAD * len(events)
