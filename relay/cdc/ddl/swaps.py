"""Takes the swap of gh-ost or pt-online-schema-change for the ALTER that the tool ran on its copy.

That holds only on the tool's own marks: gh-ost's comment in every statement, or the other's triggers and
closing ANALYZE. Anything else that touches either table is a doubt, and the swap then costs a snapshot.
"""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

from relay.binlog.items import LoggedStatement
from relay.cdc.ddl.cursor import NotUnderstood, TokenCursor
from relay.cdc.ddl.effects import tokens_of
from relay.cdc.ddl.online_change import OnlineChange, Tool
from relay.cdc.ddl.parser import Action, Effect, effects_of
from relay.cdc.ddl.tokens import Token, tokenize
from relay.cdc.ddl.tool_copies import ZeroDateSearch, why_rows_may_be_lost, why_values_may_be_lost
from relay.cdc.generations.store import GenerationStore
from relay.cdc.selection import Selection
from relay.model.schema import TableName
from relay.mysql.session import Session

log = logging.getLogger(__name__)

_GH_OST_MARK = re.compile(r"\s*\w+ /\* gh-ost \*/ ")
_PT_ANALYZE_MARK = "/* pt-online-schema-change */"
_PT_TRIGGER_PREFIX = "pt_osc_"
_PT_MARKS = {"DELETE", "UPDATE", "INSERT", "ANALYZE"}
_PT_COPY = re.compile(r"(_+)(.+)_new", re.DOTALL)
# They are in the position, which is written with every batch.
_MOST_CHANGES = 16
_LONGEST_ALTER = 10_000


class Statement(NamedTuple):
    logged: LoggedStatement
    tokens: list[Token]
    effects: list[Effect]


class SwapFollower:
    """Its methods block briefly on MySQL, so no chunk may be in flight on the session."""

    def __init__(
        self, session: Session, store: GenerationStore, selection: Selection, stored: list[OnlineChange]
    ) -> None:
        self._session = session
        self._store = store
        self._selection = selection
        # By the name of the tool's copy.
        self._changes = {each.copy: each for each in stored if not each.is_swapped}
        self._swapped = {each.table: each for each in stored if each.is_swapped}
        self._search = ZeroDateSearch(session, store)

    @property
    def due(self) -> int:
        """How many swapped tables wait for `search_zero_dates`."""
        return len(self._swapped)

    def stored(self) -> list[OnlineChange]:
        """For the position. A change that is left out is not known after a restart, and gets a snapshot."""
        return [*self._swapped.values(), *filter(self._may_be_stored, self._changes.values())]

    def search_zero_dates(self) -> None:
        """Takes one short step. Call it between batches."""
        for name, change in list(self._swapped.items()):
            if not self._is_current(change) or self._search.advance(name):
                del self._swapped[name]
            return

    def translate(self, statement: Statement) -> Statement:
        """Takes every statement. For a harmless swap it returns the ALTER, as if run on the table itself."""
        logged, tokens, effects = statement
        verb = tokens[0].keyword if tokens else ""
        try:
            if verb == "RENAME" and (alter := self._swap(statement)):
                return alter
            if verb == "ALTER" and len(effects) == 1 and effects[0].table in self._changes:
                self._alter(self._changes.pop(effects[0].table), statement)
                return statement
            if self._changes and not effects:
                self._note_pt_marks(verb, TokenCursor(tokens, logged.database), logged)
        except NotUnderstood:
            self._changes.clear()
        touched = {each.table for each in effects}
        self._changes = {
            copy: each for copy, each in self._changes.items() if touched.isdisjoint((copy, each.table))
        }
        if verb == "CREATE" and [each.action for each in effects] == [Action.EMPTIED]:
            self._create(effects[0].table, statement)
        return statement

    def _create(self, copy: TableName, statement: Statement) -> None:
        logged, tokens, _ = statement
        cursor, is_gh_ost = TokenCursor(tokens, logged.database), bool(_GH_OST_MARK.match(logged.sql))
        if is_gh_ost and cursor.skip_past("LIKE"):
            table = self._selection.fold(cursor.table())
        elif not is_gh_ost and (match := _PT_COPY.fullmatch(copy[1])):
            # The tool puts more underscores in front until the name is free.
            names = ((copy[0], "_" * count + match[2]) for count in range(len(match[1])))
            table = next((each for each in names if each in self._store.live), copy)
        else:
            return
        if (generation := self._store.live.get(table)) and not self._selection.captures(copy):
            tool: Tool = "gh-ost" if is_gh_ost else "pt-online-schema-change"
            self._changes[copy] = OnlineChange(tool, table, copy, generation.number)
            if len(self._changes) > _MOST_CHANGES:
                del self._changes[next(iter(self._changes))]
            if not is_gh_ost and self._refers_to(table, cursor):
                self._doubt(self._changes.pop(copy), "its foreign key to itself may leave rows out")

    def _refers_to(self, table: TableName, cursor: TokenCursor) -> bool:
        while cursor.skip_past("REFERENCES"):
            if self._selection.fold(cursor.table())[1] in (table[1], f"_{table[1]}_new"):
                return True
        return False

    def _alter(self, change: OnlineChange, statement: Statement) -> None:
        logged, tokens, [effect] = statement
        if not self._is_current(change) or (change.tool == "gh-ost") != bool(_GH_OST_MARK.match(logged.sql)):
            return
        if change.alter is not None:
            # gh-ost carries the counter over in a statement of its own.
            if [each.keyword for each in tokens[-3:-1]] == ["AUTO_INCREMENT", "="] and len(tokens) == 8:
                self._changes[change.copy] = change
            return
        effect = replace(effect, table=change.table)
        if doubt := why_rows_may_be_lost(self._session, self._store, change, effect, tokens, logged.sql_mode):
            self._doubt(change, doubt)
        else:
            self._changes[change.copy] = replace(change, alter=logged.sql, sql_mode=logged.sql_mode)

    def _note_pt_marks(self, verb: str, cursor: TokenCursor, logged: LoggedStatement) -> None:
        if verb == "ANALYZE" and _PT_ANALYZE_MARK in logged.sql and cursor.skip_past("TABLE"):
            change = self._changes.get(self._selection.fold(cursor.table()))
            # It follows the last copied row.
            if change and len(change.marks) == len(_PT_MARKS) - 1:
                self._changes[change.copy] = replace(change, marks=(*change.marks, verb))
        elif verb == "DROP" and cursor.accept("DROP", "TRIGGER"):
            cursor.accept("IF", "EXISTS")
            dropped = cursor.table()[1]
            self._changes = {
                copy: each for copy, each in self._changes.items() if dropped not in each.triggers
            }
        elif verb == "CREATE" and cursor.skip_past("TRIGGER"):
            cursor.accept("IF", "NOT", "EXISTS")
            self._note_trigger(cursor.table()[1], cursor, logged)

    def _note_trigger(self, name: str, cursor: TokenCursor, logged: LoggedStatement) -> None:
        cursor.take()
        event = cursor.take().keyword
        cursor.accept("ON")
        table = self._selection.fold(cursor.table())
        if not (
            name.startswith(_PT_TRIGGER_PREFIX) and cursor.skip_past("FROM" if event == "DELETE" else "INTO")
        ):
            return
        change = self._changes.get(self._selection.fold(cursor.table()))
        if change is None or change.table != table or change.alter is None or event in change.marks:
            return
        self._changes[change.copy] = replace(
            change, marks=(*change.marks, event), triggers=(*change.triggers, name)
        )
        if event == "INSERT":
            [effect] = self._as_alter(change, logged).effects
            if doubt := why_values_may_be_lost(self._store, effect, _copied_columns(cursor)):
                self._doubt(self._changes.pop(change.copy), doubt)

    def _swap(self, statement: Statement) -> Statement | None:
        """RENAME TABLE t TO old, copy TO t."""
        logged, _, effects = statement
        if len(effects) != 4 or (change := self._changes.get(effects[2].table)) is None:
            return None
        is_swap = effects[0].table == change.table == effects[3].table
        is_marked = (
            _GH_OST_MARK.match(logged.sql) if change.tool == "gh-ost" else set(change.marks) == _PT_MARKS
        )
        if not (is_swap and is_marked and change.alter and self._is_current(change)):
            return None
        if self._selection.captures(effects[1].table):
            return None
        del self._changes[change.copy]
        self._swapped[change.table] = OnlineChange(
            change.tool, change.table, change.copy, change.generation, is_swapped=True
        )
        self._search.restart()
        return self._as_alter(change, logged)

    def _as_alter(self, change: OnlineChange, at: LoggedStatement) -> Statement:
        logged = replace(at, sql=change.alter or "", sql_mode=change.sql_mode, may_be_temporary=False)
        tokens = tokens_of(logged)
        [effect] = effects_of(tokens, change.copy[0])
        # Whatever the statement asked of the empty copy, every row has been copied.
        tokens = [each for each in tokens if each.keyword != "ALGORITHM"] + tokenize(", ALGORITHM COPY")
        return Statement(logged, tokens, [replace(effect, table=change.table)])

    def _is_current(self, change: OnlineChange) -> bool:
        generation = self._store.live.get(change.table)
        return generation is not None and generation.number == change.generation

    def _may_be_stored(self, change: OnlineChange) -> bool:
        if change.alter is None or not self._store.exclusions.are_in_force:
            return len(change.alter or "") <= _LONGEST_ALTER
        # The default or a label of an excluded column is one of its values.
        tokens = tokenize(change.alter)
        has_values = any(each.kind == "string" or each.keyword == "DEFAULT" for each in tokens)
        names = [each.text for each in tokens]
        is_private = has_values and self._store.exclusions.lineage.guarded_among(change.table, names)
        return len(change.alter) <= _LONGEST_ALTER and not is_private

    def _doubt(self, change: OnlineChange, reason: str) -> None:
        log.info("%s.%s gets a snapshot when %s swaps it: %s.", *change.table, change.tool, reason)


def _copied_columns(cursor: TokenCursor) -> dict[str, str]:
    """Takes "(b, c) VALUES (NEW.a, NEW.c)". Gives each column of the copy with the one that fills it."""
    targets = [each.identifier() for each in cursor.clauses()] if cursor.accept("(") else []
    sources = [each.table()[1] for each in cursor.clauses()] if cursor.accept("VALUES", "(") else []
    if len(targets) != len(sources):
        raise NotUnderstood
    return dict(zip(targets, sources, strict=True))
