"""Decides whether one statement keeps every value of a table, and every record's key. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from relay.cdc.ddl.columns import ColumnChange, Definition, Traits
from relay.cdc.ddl.cursor import NotUnderstood
from relay.cdc.ddl.fills import UnknownFill, fill_value
from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.widening import has_same_type, holds_every_value
from relay.model.names import fold_name
from relay.model.schema import INTEGER_BYTES, Column, TableSchema

# Bits of sql_mode.
STRICT = 1 << 21 | 1 << 22
_REAL_AS_FLOAT = 1 << 0
_PAD_CHAR_TO_FULL_LENGTH = 1 << 31


@dataclass(frozen=True)
class Rules:
    """What a statement's meaning depends on, beside the table's columns."""

    sql_mode: int
    # The table's default collation, and that of each character set.
    collation: str
    default_collations: Mapping[str, str]
    record_format: str = "json"


class _NeedsSnapshot(Exception):
    pass


def judge(before: KnownTable, effect: Effect, rules: Rules) -> KnownTable | str:
    """The table after the statement, or the reason why it needs a snapshot.

    Each column of the result has the identity that it had before. `verdicts.verdict` adds what only the
    catalog can tell: whether MySQL recomputes values while it copies the table.
    """
    if effect.action not in (Action.KEPT, Action.ALTERED):
        return "it may change rows or their keys"
    try:
        return _apply(before, effect.columns, rules)
    except _NeedsSnapshot as reason:
        return str(reason)


def _apply(before: KnownTable, changes: tuple[ColumnChange, ...], rules: Rules) -> KnownTable:
    schema = before.schema
    by_name = {fold_name(each.old): each for each in changes if each.old}
    known = {*(fold_name(each.name) for each in schema.columns), *before.excluded}
    if not by_name.keys() <= known or len(by_name) < sum(bool(each.old) for each in changes):
        raise _NeedsSnapshot("it names a column that the table does not have, or one twice")
    columns: list[Column] = []
    fills: dict[str, Any] = {}
    for old in schema.columns:
        change = by_name.get(fold_name(old.name))
        new = _changed(old, change, before, rules) if change else old
        _require_same_key(schema, old, new, rules)
        if new:
            columns.append(new)
            fills |= {new.name: before.fills[old.name]} if old.name in before.fills else {}
    for former, name, definition in changes:
        if former is None and name and definition:
            columns.append(_column(name, definition, rules))
            fills[name] = _fill(columns[-1], definition)
    excluded = (by_name[name].new if name in by_name else name for name in before.excluded)
    return KnownTable(
        replace(schema, columns=tuple(columns)),
        fills,
        tuple(fold_name(name) for name in excluded if name),
        before.traits and before.traits.after(changes),
    )


def _changed(old: Column, change: ColumnChange, table: KnownTable, rules: Rules) -> Column | None:
    if change.new is None:
        return None
    if (definition := change.definition) is None:
        return old if change.new == change.old else replace(old, name=change.new)
    new = replace(_column(change.new, definition, rules), identity=old.identity, invisible=old.invisible)
    if old in table.schema.key_columns and definition.nullable is None:
        new = replace(new, nullable=False)
    if reason := _why_values_may_change(old, new, definition, table.traits or Traits(), rules.sql_mode):
        raise _NeedsSnapshot(f"the column {old.name} {reason}")
    return new


def _why_values_may_change(
    old: Column, new: Column, definition: Definition, traits: Traits, sql_mode: int
) -> str | None:
    name = fold_name(old.name)
    if not holds_every_value(old, new):
        return "gets a type that may change its values"
    # Without explicit_defaults_for_timestamp, a TIMESTAMP is NOT NULL unless it says otherwise.
    if old.nullable and not (definition.nullable if new.type == "timestamp" else new.nullable):
        return "may no longer allow NULL"
    if definition.is_auto_increment and name not in traits.auto_increment:
        return "may become AUTO_INCREMENT, which replaces a 0"
    if name in traits.generated:
        return "is generated"
    if new.type in ("float", "double") and (definition.sizes or sql_mode & _REAL_AS_FLOAT):
        return "may be rounded"
    if old.type == "char" != new.type and sql_mode & _PAD_CHAR_TO_FULL_LENGTH:
        return "may be padded"
    # Only strict mode refuses labels that the collation finds equal. A copy takes the first of them.
    is_ascii = all(label.isascii() for label in new.labels)
    if new.labels and not (
        sql_mode & STRICT or has_same_type(old, new) or (is_ascii and old.labels != new.labels)
    ):
        return "may get labels that are equal"
    return None


def _require_same_key(schema: TableSchema, old: Column, new: Column | None, rules: Rules) -> None:
    """A record's key chooses its partition, so its bytes must stay. Without a key, the whole row counts."""
    if not schema.key and new != old:
        raise _NeedsSnapshot(f"the column {old.name} changes in a table without a key")
    if old not in schema.key_columns:
        return
    # The debezium format writes the type into the key.
    may_grow = new is not None and (
        old.type == new.type == "varchar"
        or (rules.record_format == "json" and (old.type == new.type or old.type in INTEGER_BYTES))
    )
    if (
        new is None
        or new.nullable
        or (new.name, new.scale, new.collation) != (old.name, old.scale, old.collation)
    ):
        raise _NeedsSnapshot(f"the column {old.name} is part of the key")
    if not (may_grow or has_same_type(old, new)):
        raise _NeedsSnapshot(f"the column {old.name} is part of the key")


def _column(name: str, definition: Definition, rules: Rules) -> Column:
    try:
        return definition.column(name, rules.collation, rules.default_collations)
    except NotUnderstood:
        raise _NeedsSnapshot(f"the character set of the column {name} is in doubt") from None


def _fill(column: Column, definition: Definition) -> Any:
    assert definition.default, "The parser takes no other for a new column."
    try:
        return fill_value(column, *definition.default)
    except UnknownFill:
        raise _NeedsSnapshot(f"the new column {column.name} has no plain default") from None
