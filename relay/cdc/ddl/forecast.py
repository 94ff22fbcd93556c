"""Says what statements would cost a relay, by the rules that the relay itself follows. It only reads."""

from dataclasses import dataclass, replace
from typing import Literal

from relay.cdc.ddl.effects import table_effects
from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.ddl.verdicts import read_known_table, verdict
from relay.cdc.inventory import list_tables
from relay.cdc.privacy import Privacy
from relay.cdc.selection import Selection
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.session import Session

# "records": one for each row that the statement writes, as for any other change.
Kind = Literal["nothing", "records", "snapshot", "unknown"]

_WRITING_VERBS = {"DELETE", "INSERT", "LOAD", "REPLACE", "UPDATE", "WITH"}
_OPAQUE_VERBS = {"CALL", "EXECUTE"}
# These never reach the binlog as statements, or only bracket a transaction.
_UNLOGGED_VERBS = {
    *("(", "BEGIN", "CHECK", "CHECKSUM", "COMMIT", "DEALLOCATE", "DESC", "DESCRIBE", "DO", "EXPLAIN", "LOCK"),
    *(
        "PREPARE",
        "RELEASE",
        "ROLLBACK",
        "SAVEPOINT",
        "SELECT",
        "SHOW",
        "START",
        "TABLE",
        "UNLOCK",
        "USE",
        "XA",
    ),
}


@dataclass(frozen=True)
class Cost:
    kind: Kind
    # As DATABASE.TABLE. None where it concerns no one table.
    table: str | None = None
    # Completes "because ...".
    reason: str | None = None
    # Of a snapshot, as MySQL estimates them. None where the script itself fills the table.
    rows: int | None = None


@dataclass(frozen=True)
class _Table:
    """A table as the statements so far would leave it."""

    rows: int | None
    # None for one that the script creates.
    known: KnownTable | None = None
    # Whether a statement has changed it in a way that `known` does not show.
    is_in_doubt: bool = False
    # Without a primary key: the names of the unique indexes, in lower case. One may stand in for it.
    stand_ins: frozenset[str] | None = None


class Forecast:
    """Takes a script's statements in order, and judges each by the tables as the earlier ones leave them."""

    def __init__(self, session: Session, selection: Selection, record_format: str, privacy: Privacy) -> None:
        self._privacy = privacy
        self._session = session
        self._selection = replace(selection, ignore_case=catalog.ignores_case(session))
        self._format = record_format
        self._listed = set(list_tables(session, self._selection))
        # None for a table that does not exist.
        self._tables: dict[TableName, _Table | None] = {}
        # Otherwise a table's estimate may be a day old.
        session.execute("SET SESSION information_schema_stats_expiry = 0")

    def costs(self, tokens: list[Token], database: str, sql_mode: int) -> list[Cost]:
        """One for each table that the statement concerns, and at least one."""
        verb = tokens[0].keyword
        if verb in _OPAQUE_VERBS:
            return [Cost("unknown", reason="it runs statements that cannot be seen here")]
        if verb in _WRITING_VERBS:
            self._note_write(tokens)
            return [Cost("records")]
        if verb in _UNLOGGED_VERBS:
            return [Cost("nothing")]
        known = self._listed | {name for name, table in self._tables.items() if table}
        # A rename is a drop and then a change, which needs the table that was dropped.
        dropped: dict[TableName, _Table | None] = {}
        # Only a table's last effect counts, as for the name that a swap uses in passing.
        costs: dict[TableName, Cost] = {}
        for effect in table_effects(tokens, database, self._selection, known):
            before = dropped[effect.source] if effect.source else self._table(effect.table)
            if effect.action is Action.DROPPED:
                dropped[effect.table] = before
            cost, self._tables[effect.table] = self._apply(effect, before, tokens, sql_mode)
            if not self._selection.captures(effect.table):
                cost = Cost("nothing", reason="it is not captured")
            costs[effect.table] = replace(cost, table=".".join(effect.table))
        return list(costs.values()) or [Cost("nothing")]

    def _apply(
        self, effect: Effect, table: _Table | None, tokens: list[Token], sql_mode: int
    ) -> tuple[Cost, _Table | None]:
        match effect.action:
            case Action.DROPPED:
                return Cost("nothing"), None
            case Action.EMPTIED if table and tokens[0].keyword == "TRUNCATE":
                return Cost("nothing", reason="it is then empty"), replace(table, rows=0)
            case Action.EMPTIED | Action.ENSURED if tokens[0].keyword == "CREATE":
                return Cost("nothing"), table or _Table(rows=0)
            case Action.CHANGED if tokens[0].keyword == "CREATE":
                # MySQL logs CREATE TABLE ... SELECT as a plain CREATE, and then the rows.
                return Cost("records"), _Table(rows=None)
        if table is None:
            missing = ".".join(effect.source or effect.table)
            return Cost("unknown", reason=f"{self._session.place} shows this user no table {missing}"), None
        if effect.action not in (Action.KEPT, Action.ALTERED):
            reason = "it gets another table's rows" if effect.source else "it may change rows or their keys"
            return _snapshot(table, reason)
        return self._alter(effect, table, tokens, sql_mode)

    def _alter(
        self, effect: Effect, table: _Table, tokens: list[Token], sql_mode: int
    ) -> tuple[Cost, _Table]:
        if table.known is None and table.rows == 0:
            return Cost("nothing", reason="it is new and empty"), table
        names_a_column = any(change.old for change in effect.columns)
        if names_a_column and (table.known is None or table.is_in_doubt):
            reason = "an earlier statement decides what its columns are; at worst it is a snapshot"
            return Cost("unknown", reason=reason, rows=table.rows), table
        if table.known is None:
            return Cost("nothing"), table
        after = self._privacy.why_rows_may_change(effect.table, effect.columns) or verdict(
            self._session, table.known, effect, tokens, sql_mode, self._format
        )
        if isinstance(after, str):
            return _snapshot(table, after)
        if _may_get_another_key(table, after, tokens):
            reason = (
                "it has no primary key, and gets a snapshot if another unique index comes to stand for one"
            )
            return Cost("unknown", reason=reason, rows=table.rows), replace(
                table, known=after, is_in_doubt=True
            )
        return Cost("nothing"), replace(table, known=after)

    def _note_write(self, tokens: list[Token]) -> None:
        names = {fold_name(each.text) for each in tokens if each.is_identifier}
        for name, table in self._tables.items():
            if table and table.rows == 0 and fold_name(name[1]) in names:
                self._tables[name] = replace(table, rows=None)

    def _table(self, name: TableName) -> _Table | None:
        if name in self._tables:
            return self._tables[name]
        session = self._session
        if (known := read_known_table(session, name)) is None:
            return None
        if excluded := self._selection.excluded_from(known.schema):
            known = KnownTable.of(known.schema.without(excluded), excluded, known.traits)
        unique = {
            fold_name(each.name) for each in catalog.indexes(session, name[0], [name[1]]) if each.unique
        }
        rows = next(iter(catalog.estimated_rows(session, [name]).values()), 0)
        return _Table(rows, known, stand_ins=None if "primary" in unique else frozenset(unique))


def _snapshot(table: _Table, reason: str) -> tuple[Cost, _Table]:
    return Cost("snapshot", reason=reason, rows=table.rows), replace(table, is_in_doubt=True)


def _may_get_another_key(table: _Table, after: KnownTable, tokens: list[Token]) -> bool:
    """The relay learns of this from the table itself, after the statement has run."""
    if table.stand_ins is None:
        return False
    words = {each.keyword for each in tokens}
    if not after.schema.key:
        return "UNIQUE" in words
    return "DROP" in words and any(fold_name(each.text) in table.stand_ins for each in tokens)
