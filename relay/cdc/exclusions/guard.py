"""Leaves excluded values out by the rule in `lineage`, stores what it needs, and says what it did."""

import logging
import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import orjson

from relay.cdc.exclusions.lineage import Layout, Lineage, folded
from relay.cdc.generations.state import GenerationState, stored_states
from relay.cdc.inventory import Catalog
from relay.cdc.privacy import NO_PRIVACY, Privacy
from relay.cdc.selection import Selection, literal_pattern, names_column
from relay.core import advice
from relay.core.errors import BadInput, Stop
from relay.model.generation import Message, SchemaTopic, private_message
from relay.model.names import fold_name
from relay.model.patterns import has_open_name, with_open_name
from relay.model.schema import TableName, TableSchema

log = logging.getLogger(__name__)

# Keys in the schema topic.
_NAMES = "exclusions"
_LAYOUT = "columns "
_COLUMNS_SHOWN = 10

Place = tuple[str, str, str]


class Exclusions:
    """A mask's pattern guards as an exclusion's does. The columns that it names are then published masked."""

    def __init__(
        self, schema_topic: SchemaTopic, selection: Selection, privacy: Privacy = NO_PRIVACY
    ) -> None:
        self._selection = selection
        self.privacy = privacy
        # By pattern, the option that gave it.
        self._options = {each.columns: f"--{each.mask.kind}-column" for each in privacy.masks}
        self._options |= dict.fromkeys(selection.excluded_columns, "--exclude-column")
        self.lineage = lineage = Lineage(tuple(self._options), selection.included_columns)
        self.known_tables = {(each.database, each.table) for each in schema_topic.generations.values()}
        self._saved: dict[str, Any] = {"patterns": [], "names": {}}
        self._saved |= {
            key: schema_topic.private[_NAMES][key] for key in self._saved if _NAMES in schema_topic.private
        }
        lineage.names |= {pattern: frozenset(names) for pattern, names in self._saved["names"].items()}
        for key, stored in schema_topic.private.items():
            if key.startswith(_LAYOUT):
                database, table = orjson.loads(key.removeprefix(_LAYOUT))
                guarded, others = frozenset(stored["guarded"]), frozenset(stored["others"])
                lineage.layouts[database, table] = Layout(guarded, others, stored["state"])
        # By table, the columns that are left out although no pattern names them.
        self._unasked: dict[TableName, list[str]] = {}
        # The tables that are left out whole, because such a column is in their key.
        self._withheld: set[TableName] = set()
        for generation in stored_states(schema_topic) if lineage.names else ():
            self._recall(generation, schema_topic)

    def _recall(self, generation: GenerationState, schema_topic: SchemaTopic) -> None:
        """Rebuilds the table's layout. Runs without exclusions, and the first release, stored none."""
        table, lineage = generation.table_name, self.lineage
        lineage.learn_named(table, (*generation.excluded, *generation.masks))
        last = schema_topic.schemas.get(generation.last_schema_id)
        guarded = folded((*generation.excluded, *generation.masks))
        others = folded(each.name for each in (last.columns if last else ())) - guarded
        # After a rename, the last schema's names may belong to other columns. The stored layout followed it.
        is_current = generation.schema_ids and not (generation.expected and table in lineage.layouts)
        if generation.is_live and is_current and generation.data_topic == self._selection.topic(table):
            named = frozenset(each for each in others if lineage.is_named(table, each))
            lineage.put(table, Layout(guarded | named, others - named, "published"))
        elif guarded and table not in lineage.layouts:
            lineage.put(table, Layout(guarded, others, "unpublished" if generation.is_live else "gone"))
        elif (layout := lineage.layouts.get(table)) and any(
            lineage.is_named(table, each) for each in layout.others
        ):
            lineage.put(table, replace(layout, state="unpublished"))

    @property
    def are_in_force(self) -> bool:
        return bool(self.lineage.names)

    def review(self, catalog: Catalog) -> None:
        """At a start: holds the options against the server's tables, and learns the names that they guard."""
        lineage = self.lineage
        existing = {(*table, fold_name(column)) for table in catalog for column in catalog[table].names}
        known = {(*table, name) for table, layout in lineage.layouts.items() for name in layout.guarded}
        for pattern in lineage.patterns:
            self._check_pattern(pattern, existing, known)
        for pattern in set(self._saved["patterns"]) - set(lineage.patterns):
            # If its columns have been renamed, the operator may have dropped the pattern only for that.
            if _named_by(pattern, known) <= existing and (
                _named_by(pattern, existing) or not lineage.names[pattern]
            ):
                del lineage.names[pattern]
        for table, (names, key) in catalog.items():
            if self._selection.captures(table):
                self._require_whole_key(table, key)
            layout = lineage.layouts.get(table)
            # The catalog is ahead of the stream, so it replaces no layout that is still of use.
            if not layout or layout.state == "gone" or (layout.state == "unpublished" and not layout.guarded):
                lineage.note(table, names, key, published=False)
            else:
                lineage.learn_named(table, set(names) - set(key))
        self._warn_of_namesakes()

    def preview(self, catalog: Catalog) -> None:
        """Warns of each column that a relay would leave out although no pattern names it."""
        for table in filter(self._selection.captures, catalog):
            excluded = self.among(table, catalog[table].names)
            self.announce(table, excluded, whole_table=not excluded.isdisjoint(catalog[table].key))

    def bridge_gap(self, catalog: Catalog) -> None:
        """Call it where binlog was passed over, with a new generation for every table."""
        columns = {table: each.names for table, each in catalog.items()}
        self.lineage.bridge_gap(columns, lambda table: self._selection.may_want(table[0]))

    def of(self, schema: TableSchema) -> frozenset[str]:
        """The columns to leave out. It changes nothing, so it may be asked ahead of the stream."""
        table = self._selection.fold((schema.database, schema.table))
        return self.among(table, (each.name for each in schema.columns))

    def among(self, table: TableName, columns: Iterable[str]) -> frozenset[str]:
        """Like `of`, for the names of all of a table's columns."""
        guarded = self.lineage.guarded(table, columns)
        masked = self.privacy.masks_of(table, guarded)
        return frozenset(each for each in guarded if each not in masked or self._is_excluded(table, each))

    def _is_excluded(self, table: TableName, column: str) -> bool:
        return any(names_column(each, table, column) for each in self._selection.excluded_columns)

    def observe(self, table: TableName, schema: TableSchema, *, can_snapshot: bool) -> frozenset[str] | None:
        """The columns to leave out at the stream's position. None if a key column is among them.

        No row can be published then. A later snapshot makes up for that, so without one this raises `Stop`.
        """
        key = [part.name for part in schema.key]
        self._require_whole_key(table, key)
        excluded = self.of(schema)
        has_key = excluded.isdisjoint(key)
        self.lineage.note(table, [each.name for each in schema.columns], (), published=has_key)
        self.announce(table, excluded, whole_table=not has_key)
        if not has_key and not can_snapshot:
            places = [literal_pattern(*table, each) for each in key if each in excluded]
            raise Stop(
                f"The key of {schema} has the name of an excluded or masked column. If it holds other "
                f"values, run {advice.again(include_column=places)}. If not, run "
                f"{advice.again(exclude_table=[literal_pattern(*table)])}."
            )
        return excluded if has_key else None

    def check_rename(self, source: TableName, table: TableName, *, is_new: bool) -> None:
        """Raises `Stop` if renaming `source` to this captured table would publish what is excluded.

        `is_new` says that the relay has never had a table of this name. Swapping a staging table in for a
        known one is a way to load it, so that is published.
        """
        selection, lineage = self._selection, self.lineage
        renamed = f"{'.'.join(source)} was renamed to {'.'.join(table)}"
        was_excluded = selection.spells_out(selection.excluded_tables, source)
        if was_excluded and is_new and not selection.spells_out(selection.tables, table):
            name = literal_pattern(*table)
            raise Stop(
                f"The excluded table {renamed}. To keep it out, run {advice.again(exclude_table=[name])}. "
                f"To publish it, run {advice.again(table=[name] if selection.tables else ['*', name])}."
            )
        for option in sorted(self.privacy.of_table(source).keys() - self.privacy.of_table(table).keys()):
            if is_new and not selection.spells_out(selection.tables, table):
                name = literal_pattern(*table)
                raise Stop(
                    f"{renamed}, which its --{option} does not name. Add the new name to that option. "
                    f"Or, to keep the table out, run {advice.again(exclude_table=[name])}. To publish it as "
                    f"it is, run {advice.again(table=[name] if selection.tables else ['*', name])}."
                )
        layout = lineage.layouts.get(table)
        exposed = [
            literal_pattern(*table, each)
            for each in sorted(layout.guarded if layout else ())
            if lineage.is_named(source, each) and lineage.is_cleared(table, each)
            if not lineage.is_named(table, each)
        ]
        if exposed:
            raise Stop(
                f"{renamed}, where --include-column would publish its excluded column. To keep that out, run "
                f"{advice.again(exclude_column=exposed)}. To publish it, drop its --exclude-column."
            )

    def announce(self, table: TableName, excluded: Collection[str], *, whole_table: bool = False) -> None:
        unasked = sorted(each for each in excluded if not self.lineage.is_named(table, each))
        if unasked and unasked != self._unasked.get(table):
            places = [(*table, each) for each in unasked]
            log.warning("%s", _left_out(places, whole_table=whole_table))
        self._unasked[table] = unasked
        if whole_table:
            self._withheld.add(table)
        else:
            self._withheld.discard(table)

    def notice(self, live: Collection[TableName]) -> str | None:
        """For `relay status`."""
        layouts = self.lineage.layouts
        self._withheld = {each for each in self._withheld if layouts[each].state != "gone"}
        tables = [each for each in self._unasked if each in live or each in self._withheld]
        places = [(*table, column) for table in tables for column in self._unasked[table]]
        return _left_out(places, whole_table=bool(self._withheld)) if places else None

    @property
    def has_changes(self) -> bool:
        return bool(self.lineage.changed) or self._names() != self._saved

    def save(self) -> list[Message]:
        lineage, messages = self.lineage, []
        if (names := self._names()) != self._saved:
            self._saved = names
            messages.append(private_message(_NAMES, names))
        for table in sorted(lineage.changed):
            layout = lineage.layouts[table]
            body = {"guarded": sorted(layout.guarded), "others": sorted(layout.others), "state": layout.state}
            messages.append(private_message(_LAYOUT + orjson.dumps(table).decode(), body))
        lineage.changed.clear()
        return messages

    def _names(self) -> dict[str, Any]:
        names = {pattern: sorted(each) for pattern, each in self.lineage.names.items()}
        return {"patterns": sorted(self.lineage.patterns), "names": names}

    def _check_pattern(self, pattern: str, existing: set[Place], known: set[Place]) -> None:
        if _named_by(pattern, existing):
            return
        if pattern in self._saved["names"] or has_open_name(pattern) or _named_by(pattern, known):
            log.warning("%s %s matches no column at present.", self._options[pattern], pattern)
        else:
            # What a typo lets into Kafka cannot be called back.
            raise BadInput(
                f"{self._options[pattern]} {pattern} matches no column. Correct it, or, for a column that is "
                f"still to come, put a wildcard in its name: {shlex.quote(with_open_name(pattern))}."
            )

    def _require_whole_key(self, table: TableName, key: Iterable[str]) -> None:
        for column in key:
            if self._is_excluded(table, column):
                raise Stop(
                    f"Column {column} is part of the key of {'.'.join(table)}, so it can't be excluded. "
                    "Narrow the exclusion, or exclude the whole table."
                )

    def _warn_of_namesakes(self) -> None:
        lineage = self.lineage
        places = [
            (*table, name)
            for table, layout in lineage.layouts.items()
            if layout.state == "published" and self._selection.captures(table)
            for name in sorted(layout.others)
            if lineage.sources(table, name)
            and not (lineage.is_named(table, name) or lineage.is_cleared(table, name))
        ]
        if places:
            log.warning(
                "Still published, although an excluded or masked column has the same name: %s. "
                "If it is a copy, add %s. If not, add %s, or it is left out once its table is replaced.",
                _listed(places),
                _option("--exclude-column", places),
                _option("--include-column", places),
            )


def _named_by(pattern: str, places: set[Place]) -> set[Place]:
    return {each for each in places if names_column(pattern, each[:2], each[2])}


def _left_out(places: list[Place], *, whole_table: bool) -> str:
    key = " A table with such a column in its key is left out whole." if whole_table else ""
    return (
        f"Left out, as a possible copy or new name of an excluded or masked column: {_listed(places)}.{key} "
        f"If it holds other values, publish it with {_option('--include-column', places)}"
    )


def _listed(places: list[Place]) -> str:
    rest = f" and {len(places) - _COLUMNS_SHOWN} more" if len(places) > _COLUMNS_SHOWN else ""
    return ", ".join(map(".".join, places[:_COLUMNS_SHOWN])) + rest


def _option(option: str, places: list[Place]) -> str:
    return " ".join(f"{option} {shlex.quote(literal_pattern(*each))}" for each in places[:_COLUMNS_SHOWN])
