"""Finds the columns whose type or default a CREATE TABLE or ALTER TABLE sets, and what it sets. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from relay.cdc.ddl.columns import Default, read_definition, read_value
from relay.cdc.ddl.cursor import NotUnderstood, TokenCursor
from relay.cdc.ddl.fills import UnknownFill, fill_value
from relay.cdc.ddl.parser import NOT_COLUMNS
from relay.cdc.ddl.tokens import Token
from relay.model.names import fold_name
from relay.model.schema import Column, TableSchema

BOOLEAN, TINYINT_1 = "boolean", "tinyint(1)"
# Only ASCII defaults are taken from a statement, and nearly all character sets agree on those.
_COLLATION = "utf8mb4_bin"


@dataclass(frozen=True)
class StatedColumn:
    name: str
    # BOOLEAN, TINYINT_1, or empty for another type. None if the column keeps its type.
    display: str | None
    # As SQL. It counts only if `is_exact`: MySQL rounds, converts and respells many defaults.
    default: str | None = None
    is_exact: bool = False


def stated_columns(tokens: list[Token], before: TableSchema | None) -> list[StatedColumn]:
    """`before` is the table ahead of the statement, if that is known."""
    cursor = TokenCursor(tokens, "")
    stated: list[StatedColumn] = []
    with suppress(NotUnderstood):
        if cursor.accept("CREATE", "TABLE"):
            cursor.accept("IF", "NOT", "EXISTS")
            cursor.table()
            stated += _defined(cursor) if cursor.keyword == "(" else ()
        elif cursor.accept("ALTER", "TABLE"):
            cursor.table()
            for clause in cursor.clauses():
                stated += _altered(clause, before)
    return stated


def _altered(clause: TokenCursor, before: TableSchema | None) -> Iterator[StatedColumn]:
    verb = clause.take().keyword
    clause.accept("COLUMN")
    if verb == "CHANGE":
        clause.take()
    if verb in ("ADD", "MODIFY", "CHANGE"):
        yield from _defined(clause)
    elif verb == "ALTER":
        name = clause.identifier()
        if clause.accept("DROP", "DEFAULT"):
            yield StatedColumn(name, None, is_exact=True)
        elif clause.accept("SET", "DEFAULT"):
            known = {fold_name(each.name): each for each in before.columns} if before else {}
            yield _stated(name, None, known.get(fold_name(name)), read_value(clause))


def _defined(clause: TokenCursor) -> Iterator[StatedColumn]:
    """Takes one column's name and definition, or a list of them in brackets."""
    if clause.accept("("):
        for each in clause.clauses():
            yield from _defined(each)
    elif clause.keyword not in (*NOT_COLUMNS, "LIKE", "PARTITION"):
        name = clause.identifier()
        start = "".join(token.keyword or token.text for token in clause.rest()[:4])
        display = BOOLEAN if clause.keyword in ("BOOL", "BOOLEAN") else TINYINT_1 * (start == "TINYINT(1)")
        try:
            definition = read_definition(clause)
            column = definition.column(name, _COLLATION, defaultdict(lambda: _COLLATION))
        except NotUnderstood:
            yield StatedColumn(name, display)
        else:
            yield _stated(name, display, column, definition.default)


def _stated(name: str, display: str | None, column: Column | None, default: Default | None) -> StatedColumn:
    # Without explicit_defaults_for_timestamp, MySQL gives a TIMESTAMP a default of its own.
    if column is None or default is None or column.type == "timestamp":
        return StatedColumn(name, display)
    if default[0] in ("implicit", "null"):
        return StatedColumn(name, display, is_exact=True)
    try:
        text = str(fill_value(column, *default)).replace("\\", "\\\\").replace("'", "''")
    except UnknownFill:
        return StatedColumn(name, display)
    return StatedColumn(name, display, f"'{text}'", is_exact=True)
