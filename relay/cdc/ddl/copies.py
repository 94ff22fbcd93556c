"""Finds the DDL that looks harmless, but may have changed values because MySQL copied the table.

A copy computes stored generated columns again, with the settings of the session that ran the statement.
Outside strict mode it also zeroes the dates that this session finds invalid. The binlog shows neither.
"""

from itertools import pairwise

from relay.cdc.ddl.judgement import STRICT, Rules
from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.ddl.parser import Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.ddl.widening import has_same_type, most_bytes
from relay.model.names import fold_name
from relay.model.schema import Column, TableName
from relay.mysql import catalog
from relay.mysql.generated import generated_columns
from relay.mysql.session import Session, quote

# Bits of sql_mode.
_NO_ZERO_IN_DATE = 1 << 23
_ALLOW_INVALID_DATES = 1 << 25

_IN_PLACE = {("ALGORITHM", "INSTANT"), ("ALGORITHM", "INPLACE"), ("DISABLE", "KEYS"), ("ENABLE", "KEYS")}
_COPYING = {("ALGORITHM", "COPY"), ("PARTITION", "BY"), ("REMOVE", "PARTITIONING")}
# ENGINE is among them because the table may have had another.
_COPYING_WORDS = {"CHECK", "CONSTRAINT", "ENCRYPTION", "ENGINE", "REFERENCES"}
_REBUILDING_WORDS = {"FORCE", "KEY_BLOCK_SIZE", "OPTIMIZE", "ROW_FORMAT"}


def why_a_copy_may_change_values(
    session: Session, effect: Effect, tokens: list[Token], rules: Rules, before: KnownTable
) -> str | None:
    """Takes a statement that `judge` has found to keep every value."""
    words = [token.keyword for token in tokens if token.keyword != "="]
    generated = generated_columns(session, *effect.table)
    retyped = _retyped(effect, rules, before)
    if any(quote(name) in each.expression for name in retyped for each in generated):
        return "a generated column depends on a column that changes"
    if _IN_PLACE.intersection(pairwise(words)):
        return None
    stored = [each for each in generated if each.is_stored]
    # Sessions often differ in their zone, so here it is not left to a guess whether MySQL copied.
    if any(each.follows_zone for each in stored):
        return "a stored column depends on the time zone"
    is_exposed = bool(stored) or (_zeroes_dates(rules.sql_mode) and _has_dates(session, effect.table))
    if is_exposed and (retyped or _copies(session, effect, words)):
        return "a copy of the table " + (
            "computes its stored columns again" if stored else "may zero its dates"
        )
    return None


def _retyped(effect: Effect, rules: Rules, before: KnownTable) -> list[str]:
    """In lower case, the columns that may be stored or shown in another way afterwards."""
    columns = {fold_name(each.name): each for each in before.schema.columns}
    return [
        name
        for old, _, definition in effect.columns
        if old and definition
        # The type of an excluded column is unknown.
        if (name := fold_name(old)) not in columns
        or not _stays_in_place(
            columns[name], definition.column(old, rules.collation, rules.default_collations)
        )
    ]


def _stays_in_place(old: Column, new: Column) -> bool:
    if (old.type, old.collation) != (new.type, new.collation):
        return False
    if old.type == "varchar":
        return (most_bytes(old) > 255) == (most_bytes(new) > 255)
    if old.labels:
        per_byte = 255 if old.type == "enum" else 8
        return (len(old.labels) - 1) // per_byte == (len(new.labels) - 1) // per_byte
    # The schema does not show ZEROFILL, which implies UNSIGNED, or the digits of a FLOAT.
    return has_same_type(old, new) and not old.unsigned and old.type not in ("float", "double")


def _zeroes_dates(sql_mode: int) -> bool:
    return not sql_mode & STRICT and bool(sql_mode & _NO_ZERO_IN_DATE or not sql_mode & _ALLOW_INVALID_DATES)


def _has_dates(session: Session, table: TableName) -> bool:
    return any(each.type in ("date", "datetime") for each in catalog.columns(session, table[0], [table[1]]))


def _copies(session: Session, effect: Effect, words: list[str]) -> bool:
    for before, word in pairwise(words):
        if (word in _COPYING_WORDS and before != "DROP") or (before, word) in _COPYING:
            return True
    database, table = effect.table
    if any(each.engine not in ("InnoDB", None) for each in catalog.tables(session, database, [table])):
        return True
    # InnoDB cannot rebuild a table with such an index in place.
    rebuilds = bool(effect.columns or _REBUILDING_WORDS.intersection(words))
    return rebuilds and any(
        each.kind in ("FULLTEXT", "SPATIAL") for each in catalog.indexes(session, database, [table])
    )
