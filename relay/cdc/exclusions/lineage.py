"""Which columns may hold the values that a column pattern guards. No I/O.

The rule: a guard belongs to a column's name, not to its table. A column of a guarded name is guarded in
every table, unless an option clears it or its table publishes it already. So a table can be renamed, copied
or swapped in any way, seen or not. All that is left to follow is a column that gets a new name.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.selection import names_column
from relay.model.names import fold_name
from relay.model.patterns import is_regex, matches
from relay.model.schema import TableName

Names = frozenset[str]


@dataclass(frozen=True)
class Layout:
    """A table's column names, folded, as they were last seen."""

    guarded: Names
    others: Names
    # "published": its `others` are in Kafka, and it is still the table that they came from.
    state: Literal["published", "unpublished", "gone"]

    @property
    def columns(self) -> Names:
        return self.guarded | self.others

    def resembles(self, columns: Names) -> bool:
        return self.others <= columns or 2 * len(self.columns & columns) > len(self.columns)


class Lineage:
    def __init__(self, patterns: Collection[str], cleared: Collection[str] = ()) -> None:
        self.patterns = patterns
        self._cleared = cleared
        # By pattern, every name that its values have had. A pattern that is no longer given may stay here.
        self.names: dict[str, Names] = dict.fromkeys(patterns, frozenset())
        self.layouts: dict[TableName, Layout] = {}
        # The tables whose layout has changed since the owner last emptied this.
        self.changed: set[TableName] = set()

    def is_named(self, table: TableName, column: str) -> bool:
        return any(names_column(each, table, column) for each in self.patterns)

    def is_cleared(self, table: TableName, column: str) -> bool:
        return any(names_column(each, table, column) for each in self._cleared)

    def sources(self, table: TableName, column: str) -> set[str]:
        """The patterns whose values a column of this name may hold."""
        name = fold_name(column)
        return {
            pattern
            for pattern, names in self.names.items()
            if name in names or _matches_column_part(pattern, name) or names_column(pattern, table, name)
        }

    def guarded(self, table: TableName, columns: Iterable[str]) -> dict[str, set[str]]:
        """Of all the columns of a table, the guarded ones, each with its patterns. It changes nothing."""
        if not self.names:
            return {}
        as_written = {fold_name(each): each for each in columns}
        found = {name: sources for name in as_written if (sources := self._guards(table, name))}
        if layout := self.layouts.get(table):
            # A guarded column is gone without a guarded successor, so any new column may hold its values.
            lost = layout.guarded - as_written.keys()
            if len(lost) > len(found.keys() - layout.guarded):
                found |= self._guess_renames(table, as_written.keys() - layout.columns, table, lost)
        return {as_written[name]: sources for name, sources in found.items()}

    def guarded_among(self, table: TableName, columns: Iterable[str]) -> set[str]:
        """Of some columns of a table, those whose name is guarded there."""
        return {each for each in columns if self._guards(table, fold_name(each))}

    def note(
        self, table: TableName, columns: Collection[str], key: Collection[str], *, published: bool
    ) -> None:
        """Takes the columns that a table has now."""
        guarded = self.guarded(table, columns)
        # A key is never guarded in its own table, so `users.*` must not guard every `id`.
        self._learn({name: sources for name, sources in guarded.items() if name not in key})
        if guarded or (published and self.names):
            names = folded(guarded)
            state: Literal["published", "unpublished"] = "published" if published else "unpublished"
            self.put(table, Layout(names, folded(columns) - names, state))

    def learn_named(self, table: TableName, columns: Iterable[str]) -> None:
        """Guards the names of those columns that a pattern matches."""
        self._learn({name: {p for p in self.patterns if names_column(p, table, name)} for name in columns})

    def put(self, table: TableName, layout: Layout) -> None:
        if self.layouts.get(table) != layout:
            self.layouts[table] = layout
            self.changed.add(table)

    def follow(self, effects: Iterable[Effect]) -> None:
        """Takes a statement's effects on all tables, captured or not."""
        dropped: dict[TableName, Layout] = {}
        for effect in effects if self.names else ():
            table = effect.table
            if effect.renamed:
                self._learn_renames(effect.source or table, effect.renamed, dropped)
            layout = self.layouts.get(table)
            if effect.action is Action.DROPPED and layout:
                dropped[table] = layout
                layout = replace(layout, state="gone")
            elif effect.source:
                # A table that brings no layout, such as gh-ost's copy, is compared with the one it replaces.
                layout = dropped.pop(effect.source, None) or (layout and replace(layout, state="unpublished"))
            if layout:
                self.put(table, self._renamed(table, layout, effect.renamed))

    def bridge_gap(
        self, catalog: Mapping[TableName, Collection[str]], is_listed: Callable[[TableName], bool]
    ) -> None:
        """After binlog that was never read, assumes each rename that the present columns allow.

        `is_listed` tells whether the catalog would have a table if it existed.
        """
        present = {table: folded(columns) for table, columns in catalog.items()}
        before = {table: each for table, each in self.layouts.items() if each.state != "gone"}
        settled = {table: each.columns for table, each in before.items() if each.state == "published"}
        altered = [table for table, columns in present.items() if settled.get(table) != columns]
        holders = {table: each for table, each in before.items() if each.guarded and is_listed(table)}
        for holder, layout in holders.items():
            successors = [holder] if holder in present else []
            if not layout.guarded <= present.get(holder, frozenset()):
                successors += [
                    table
                    for table in altered
                    if layout.resembles(present[table]) and not layout.guarded <= present[table]
                ]
            for table in successors:
                self._learn(
                    self._guess_renames(table, present[table] - layout.columns, holder, layout.guarded)
                )
        shapes = set(holders.values())
        for table, layout in before.items():
            if table not in present and is_listed(table):
                self.put(table, replace(layout, state="gone"))
            elif table in present and any(each.resembles(present[table]) for each in shapes):
                self.put(table, replace(layout, state="unpublished"))

    def _guards(self, table: TableName, name: str, layout: Layout | None = None) -> set[str]:
        layout = layout or self.layouts.get(table)
        is_published = layout and layout.state == "published" and name in layout.others
        if (is_published or self.is_cleared(table, name)) and not self.is_named(table, name):
            return set()
        return self.sources(table, name)

    def _guess_renames(
        self, table: TableName, new: Iterable[str], holder: TableName, lost: Names
    ) -> dict[str, set[str]]:
        sources = {pattern for name in lost for pattern in self.sources(holder, name)}
        return {name: sources for name in new if sources and not self.is_cleared(table, name)}

    def _learn_renames(
        self, table: TableName, renamed: Mapping[str, str | None], dropped: Mapping[TableName, Layout]
    ) -> None:
        self._learn(
            {new: self._guards(table, old, dropped.get(table)) for old, new in renamed.items() if new}
        )

    def _renamed(self, table: TableName, layout: Layout, renamed: Mapping[str, str | None]) -> Layout:
        def after(names: Names) -> Names:
            return folded(new for name in names if (new := renamed.get(name, name)))

        # Having published one column does not clear another that takes its name.
        taken = {
            fold_name(new)
            for old, new in renamed.items()
            if new and fold_name(new) != old and self.sources(table, new)
        }
        return replace(layout, guarded=after(layout.guarded), others=after(layout.others) - taken)

    def _learn(self, columns: Mapping[str, set[str]]) -> None:
        for column, sources in columns.items():
            for pattern in sources:
                self.names[pattern] |= {fold_name(column)}


def _matches_column_part(pattern: str, name: str) -> bool:
    """A lone * does not count, or `users.*` would guard every column of every table."""
    last = fold_name(pattern.rpartition(".")[2])
    return not is_regex(pattern) and bool(last.strip("*")) and matches(last, name)


def folded(names: Iterable[str]) -> Names:
    return frozenset(map(fold_name, names))
