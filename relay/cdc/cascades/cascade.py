"""Works out what InnoDB did to the children of the rows in one event."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import Any

from relay.cdc.cascades.child_table import ChildTable, Reference
from relay.cdc.cascades.history import History, versions_of
from relay.cdc.cascades.overlay import PAGE_BYTES, PAGE_ROWS
from relay.cdc.cascades.reach import Cascades, Step
from relay.cdc.cascades.views import Doubt, Place, ReadView
from relay.cdc.cascades.watch import ParentEvent
from relay.model.changes import Row, RowChange
from relay.model.names import fold_name
from relay.model.schema import Column, TableName


@dataclass(frozen=True)
class _Parents:
    """Rows of one table that were all deleted, or were all given the same values."""

    columns: dict[str, Column]
    pages: Callable[[], Iterable[list[Row]]]
    # By lower-case column name. None for a delete.
    assigned: dict[str, Any] | None


@dataclass(frozen=True)
class Outcome:
    """What one step did to the rows that it found. The overlay holds them under `number`."""

    number: int
    table: ChildTable
    assigned: dict[str, Any] | None

    def changes(self, rows: list[Row]) -> list[RowChange]:
        if self.assigned is None:
            return [RowChange(row, None) for row in rows]
        values = {self.table.columns[name].name: value for name, value in self.assigned.items()}
        return [RowChange(row, after) for row in rows if (after := row | values) != row]


class Cascade:
    """Run `resolve` to its end. Then `outcomes` are exact, in order, for each table that is not in `doubts`.

    It takes a step for all its parents at once, where InnoDB goes row by row. Where that could make a
    difference, it goes row by row too, or doubts the table.
    """

    def __init__(
        self,
        event: ParentEvent,
        place: Place,
        cascades: Cascades,
        history: History,
        view: ReadView,
        open_table: Callable[[TableName, ReadView], ChildTable],
    ) -> None:
        self.outcomes: list[Outcome] = []
        self.doubts: dict[TableName, str] = {}
        self._event = event
        self._place = place
        self._cascades = cascades
        self._history = history
        self._overlay = history.overlay
        self._view = view
        self._open_table = open_table
        self._numbers = count()
        self._columns = {fold_name(column.name): column for column in event.schema.columns}

    def resolve(self) -> Iterator[None]:
        """It blocks on MySQL, and yields whenever the caller may pause."""
        event = self._event
        assert event.changes is not None
        self._overlay.clear_found()
        if event.is_delete:
            yield from self._follow_deletes([change.before for change in event.changes if change.before])
            return
        # One row may take the key that another has just given up, so each goes by itself.
        for before, after, _ in event.changes:
            assert before is not None and after is not None
            assigned = {fold_name(name): value for name, value in after.items() if value != before[name]}
            yield from self._follow(
                self._cascades.after_update(event.table, assigned.keys()), [before], assigned
            )

    def _follow_deletes(self, rows: list[Row]) -> Iterator[None]:
        name = self._event.table
        first = self._cascades.after_delete(name)
        returning = [step for step in self._cascades.walk(first) if step.key.child == name]
        # If the table's own rows are updated, a later row's image shows what the earlier ones did.
        groups = [rows] if all(step.deletes for step in returning) else [[row] for row in rows]
        for group in groups:
            if returning:
                try:
                    table = self._table(name)
                    yield from self._history.decode(table)
                    if not table.schema.key:
                        raise Doubt("the table refers to itself, and has no key")
                    self._overlay.put(table, [(self._place, row, -1) for row in group])
                except Doubt as doubt:
                    self._doubt(returning, doubt)
            yield from self._follow(first, group, None)

    def _follow(self, first: list[Step], rows: list[Row], assigned: dict[str, Any] | None) -> Iterator[None]:
        steps = self._cascades.walk(first)
        rivals = dict(self._cascades.rivals(steps))
        if assigned is not None:
            # InnoDB refuses an update that comes back to its table, so such rows are not what they seem.
            rivals[self._event.table] = {step for step in steps if step.key.child == self._event.table}
        pages = [rows[start : start + PAGE_ROWS] for start in range(0, len(rows), PAGE_ROWS)]
        waiting = deque((step, _Parents(self._columns, pages.copy, assigned)) for step in first)
        while waiting:
            step, parents = waiting.popleft()
            rival_steps = rivals.get(step.key.child, set())
            try:
                outcome = yield from self._find(step, parents)
                if outcome is None:
                    continue
                if step in rival_steps:
                    raise Doubt("the result depends on the order in which InnoDB follows the foreign keys")
                yield from self._apply(outcome)
            except Doubt as doubt:
                self._doubt(rival_steps if step in rival_steps else [step], doubt)
                continue
            self.outcomes.append(outcome)
            waiting.extend((each, self._as_parents(outcome)) for each in self._cascades.following(step))

    def _as_parents(self, outcome: Outcome) -> _Parents:
        return _Parents(outcome.table.columns, lambda: self._overlay.found(outcome.number), outcome.assigned)

    def _doubt(self, steps: Iterable[Step], doubt: Doubt) -> None:
        for step in self._cascades.walk(steps):
            self._history.note_gap(step.key.child, self._place + 1)
            self.doubts.setdefault(step.key.child, str(doubt))

    def _table(self, name: TableName) -> ChildTable:
        if not self._history.covers(name, self._view):
            raise Doubt("no read view has been opened since the table's last DDL, or last unknown change")
        return self._open_table(name, self._view)

    def _find(self, step: Step, parents: _Parents) -> Generator[None, None, Outcome | None]:
        key, number, table = step.key, next(self._numbers), None
        copies_values = not step.after_delete and step.rule == "CASCADE"
        for page, rows in enumerate(parents.pages()):
            if references := _references(step, parents, rows):
                if table is None:
                    table = self._table(key.child)
                    table.require_like(key, parents.columns, copies_values=copies_values)
                if self._history.may_concern(table, key, references):
                    yield from self._history.decode(table)
                self._overlay.require_settled(table, self._view)
                self._overlay.find_changed(number, page, table, key, references)
                for cells in _spooled(table.select(self._view, key, references)):
                    if cells:
                        self._overlay.add_viewed(number, page, table, list(map(table.row, cells)))
                    yield
            yield
        if table is None or not self._overlay.has_found(number):
            return None
        if step.deletes:
            return Outcome(number, table, None)
        table.require_no_dependants(key.columns)
        if not (copies_values and parents.assigned):
            return Outcome(number, table, dict.fromkeys(key.columns))
        # A column that the parent kept stays as it is, although its letter case may differ from the parent's.
        values = parents.assigned
        return Outcome(number, table, {name: values[other] for name, other in key.pairs if other in values})

    def _apply(self, outcome: Outcome) -> Iterator[None]:
        if outcome.assigned is not None:
            # A row may get the key of one whose delete is still undecoded, and must come after that.
            yield from self._history.decode(outcome.table)
        elif outcome.table.schema.key:
            yield from self._overlay.put_deleted(outcome.table, outcome.number, self._place)
            return
        for rows in self._overlay.found(outcome.number):
            versions = [each for change in outcome.changes(rows) for each in versions_of(self._place, change)]
            self._overlay.put(outcome.table, versions)
            yield


def _references(step: Step, parents: _Parents, rows: list[Row]) -> list[Reference]:
    """The values that children may refer to, of the rows for which the step is taken."""
    names = [parents.columns[referenced].name for _, referenced in step.key.pairs]
    if parents.assigned is not None:
        new = {
            name: parents.assigned[fold_name(name)] for name in names if fold_name(name) in parents.assigned
        }
        rows = [row for row in rows if any(row[name] != value for name, value in new.items())]
    references = ([row[name] for name in names] for row in rows)
    return [reference for reference in references if None not in reference]


def _spooled(rows: Generator[Any, None, None]) -> Iterator[list[Any]]:
    """The same rows in pages, but only once all have been read, so that the query ends as soon as it can.

    Meanwhile it yields empty pages.
    """
    page: list[Any] = []
    size = pages = 0
    with closing(rows), SpooledTemporaryFile(PAGE_BYTES) as file:
        for row in rows:
            page.append(row)
            size += sum(map(len, filter(None, row)))
            if len(page) >= PAGE_ROWS or size >= PAGE_BYTES:
                pickle.dump(page, file)
                page, size, pages = [], 0, pages + 1
                yield []
        file.seek(0)
        for _ in range(pages):
            yield pickle.load(file)
    yield page
