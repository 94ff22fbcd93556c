"""Finds the DDL that looks harmless, but may have changed values because MySQL copied the table.

A copy computes stored generated columns again, with the settings of the session that ran the statement.
Outside strict mode it also zeroes the dates that this session finds invalid. The binlog shows neither.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from relay.binlog.items import LoggedStatement
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.model.schema import TableName
from relay.mysql import catalog
from relay.mysql.generated import generated_columns
from relay.mysql.session import Session

# Bits of sql_mode.
_STRICT = 1 << 21 | 1 << 22
_NO_ZERO_IN_DATE = 1 << 23
_ALLOW_INVALID_DATES = 1 << 25

_IN_PLACE = {("ALGORITHM", "INSTANT"), ("ALGORITHM", "INPLACE"), ("DISABLE", "KEYS"), ("ENABLE", "KEYS")}
# ENGINE is among them because the table may have had another.
_COPYING_WORDS = {"CHECK", "CONSTRAINT", "ENCRYPTION", "ENGINE", "REFERENCES"}
_REBUILDING_WORDS = {"FORCE", "KEY_BLOCK_SIZE", "OPTIMIZE", "ROW_FORMAT"}


def mark_changing_copies(
    session: Session,
    statement: LoggedStatement,
    tokens: list[Token],
    effects: list[Effect],
    captures: Callable[[TableName], bool],
) -> list[Effect]:
    """The catalog is ahead of the stream. That is safe: later DDL on these columns gets its own snapshot."""
    words = [token.keyword for token in tokens if token.keyword != "="]
    return [
        replace(effect, action=Action.CHANGED)
        if effect.action in (Action.KEPT, Action.EXTENDED)
        and captures(effect.table)
        and _may_change_values(session, effect, words, statement.sql_mode)
        else effect
        for effect in effects
    ]


def _may_change_values(session: Session, effect: Effect, words: list[str], sql_mode: int) -> bool:
    if _IN_PLACE.intersection(pairwise(words)):
        return False
    stored = [each for each in generated_columns(session, *effect.table) if each.is_stored]
    # Sessions often differ in their zone, so here it is not left to a guess whether MySQL copied.
    if any(each.follows_zone for each in stored):
        return True
    is_exposed = bool(stored) or (_zeroes_dates(sql_mode) and _has_dates(session, effect.table))
    return is_exposed and _copies(session, effect, words)


def _zeroes_dates(sql_mode: int) -> bool:
    return not sql_mode & _STRICT and bool(sql_mode & _NO_ZERO_IN_DATE or not sql_mode & _ALLOW_INVALID_DATES)


def _has_dates(session: Session, table: TableName) -> bool:
    return any(each.type in ("date", "datetime") for each in catalog.columns(session, table[0], [table[1]]))


def _copies(session: Session, effect: Effect, words: list[str]) -> bool:
    for before, word in pairwise(words):
        if (word in _COPYING_WORDS and before != "DROP") or (before, word) == ("ALGORITHM", "COPY"):
            return True
    database, table = effect.table
    if any(each.engine not in ("InnoDB", None) for each in catalog.tables(session, database, [table])):
        return True
    # InnoDB cannot rebuild a table with such an index in place.
    rebuilds = bool(effect.added or _REBUILDING_WORDS.intersection(words))
    return rebuilds and any(
        each.kind in ("FULLTEXT", "SPATIAL") for each in catalog.indexes(session, database, [table])
    )
