"""What the copy of gh-ost or pt-online-schema-change can lose, although the same ALTER would lose nothing.

Both tools copy with INSERT IGNORE, and match the columns by their own reading of the statement.
"""

import time
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.ddl.online_change import OnlineChange
from relay.cdc.ddl.parser import Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.ddl.verdicts import verdict
from relay.cdc.generations.store import GenerationStore
from relay.core.errors import Busy
from relay.model.evolution import by_identity
from relay.model.names import fold_name
from relay.model.schema import TableName, TableSchema
from relay.mysql import catalog
from relay.mysql.errors import Refused
from relay.mysql.paging import Pager
from relay.mysql.session import Session, quote

# Where an ALTER would fail on a row that breaks one of these, the copy leaves that row out.
_RULES = {"CHECK", "ENFORCED", "FOREIGN", "PARTITION", "PRIMARY", "REFERENCES", "SERIAL", "SRID", "UNIQUE"}
_ROWS_IN_A_STEP = 20_000
_LOCK_WAIT_MS = 200
_RETRY_SECONDS = 2.0


def why_rows_may_be_lost(
    session: Session,
    store: GenerationStore,
    change: OnlineChange,
    effect: Effect,
    tokens: list[Token],
    sql_mode: int,
) -> str | None:
    """Takes the tool's ALTER, with its effect as if it were run on the table itself."""
    for word, following in pairwise(each.keyword for each in tokens):
        if following in _RULES and word != "DROP":
            return "the copy leaves out the rows that break a new key or constraint"
    if effect.drops_constraint:
        return "without its foreign key, the copy misses cascades"
    before = store.known_table(store.live[change.table])
    if before is None or not before.schema.key:
        return "its columns or its key are not known"
    after = verdict(session, before, effect, tokens, sql_mode, store.live[change.table].format)
    if isinstance(after, str):
        return after
    if _may_tighten_a_unique_key(session, change.copy, effect, before, after):
        return "a unique key may lose a column or compare in another way, and the copy leaves out duplicates"
    if change.tool != "gh-ost":
        return None
    if any(key.child == effect.table for key in catalog.foreign_keys(session, ("CASCADE", "SET NULL"))):
        return "gh-ost's copy has no foreign keys, so it misses cascades"
    # gh-ost copies the columns whose names stay. Whether it was told to follow a rename is not in the binlog.
    names = {each.name for each in (*before.schema.columns, *after.schema.columns)}
    stayed = {each.name for each in before.schema.columns} & {each.name for each in after.schema.columns}
    if any(old and new and (old != new or new in names - stayed) for old, new, _ in effect.columns):
        return "gh-ost may not have copied the values of a renamed column"
    return why_values_may_be_lost(store, effect, {each.name: each.name for each in before.schema.columns})


def why_values_may_be_lost(store: GenerationStore, effect: Effect, copied: Mapping[str, str]) -> str | None:
    """`copied` has each column of the copy with the column that the tool fills it from."""
    generation = store.live.get(effect.table)
    if generation is None or (before := store.known_table(generation)) is None:
        return "its columns are not known"
    found = {fold_name(new): fold_name(old) for new, old in copied.items()}
    generated = before.traits.generated if before.traits else ()
    changed = {fold_name(old) for old, _, _ in effect.columns if old}
    expected: dict[str, str | None] = {
        name: name for each in before.schema.columns if (name := fold_name(each.name)) not in changed
    }
    expected |= {fold_name(new): old and fold_name(old) for old, new, _ in effect.columns if new}
    wrong = [new for new, old in expected.items() if found.get(new) != old and old not in generated]
    return f"the tool does not fill the column {wrong[0]} as an ALTER would" if wrong else None


def _may_tighten_a_unique_key(
    session: Session, copy: TableName, effect: Effect, before: KnownTable, after: KnownTable
) -> bool:
    kept = by_identity(after.schema)
    compared_alike = {
        fold_name(old.name)
        for key, old in by_identity(before.schema).items()
        if key in kept and kept[key].collation == old.collation
    }
    # The collation of an excluded column is not known.
    risky = {fold_name(old) for old, _, _ in effect.columns if old} - compared_alike
    if not risky:
        return False
    database, table = effect.table
    indexes = catalog.indexes(session, database, [table])
    parts = [part.column for each in indexes if each.unique and each.name != "PRIMARY" for part in each.parts]
    names = {fold_name(each.name) for each in catalog.columns(session, database, [table])}
    if not (risky <= names and catalog.tables(session, copy[0], [copy[1]])):
        # The catalog is past the swap, so the key may have lost the column, or be gone.
        return before.traits is None or before.traits.may_have_unique_key
    return any(name is None or fold_name(name) in risky for name in parts)


class ZeroDateSearch:
    """Looks through a swapped table for 0000-00-00, which INSERT IGNORE makes of a date like 2024-02-30.

    It publishes no row unless it finds one. A row that has changed since the swap was published anyway.
    """

    def __init__(self, session: Session, store: GenerationStore) -> None:
        self._session = session
        self._store = store
        self._pass: tuple[TableSchema, Pager] | None = None
        self._after: list[Any] | None = None
        self._retry_at = 0.0

    def restart(self) -> None:
        self._pass = None

    def advance(self, name: TableName) -> bool:
        """Reads some rows, and says whether the table is done. It begins a generation if it is in doubt."""
        known = self._store.known_table(self._store.live[name])
        columns = known.schema.columns if known else ()
        dates = [quote(each.name) for each in columns if each.type in ("date", "datetime")]
        if not (known and dates):
            return True
        if time.monotonic() < self._retry_at:
            return False
        try:
            has_zero = self._has_zero(known.schema, dates)
        except Busy:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return False
        except Refused:
            has_zero = True
        if has_zero:
            self._store.begin(name, "the copy of an online schema change may have zeroed invalid dates")
        if is_done := has_zero or self._after is None:
            self.restart()
        return is_done

    def _has_zero(self, schema: TableSchema, dates: list[str]) -> bool:
        session = self._session
        session.execute(catalog.read_probe((schema.database, schema.table), _LOCK_WAIT_MS))
        if self._pass is None or self._pass[0] != schema:
            self._pass, self._after = (schema, Pager(session, schema)), None
        pager = self._pass[1]
        where, last_key = pager.page(session, self._after, _ROWS_IN_A_STEP)
        is_zero = " OR ".join(f"{each} + 0 = 0" for each in dates)
        found = session.row(
            f"SELECT /*+ {pager.hint} */ 1 FROM {pager.table} WHERE {where} AND ({is_zero}) LIMIT 1"
        )
        self._after = last_key
        return found is not None
