"""Sorts a DDL statement by what it may do to the rows of each table. When in doubt, it assumes a change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from relay.cdc.ddl.columns import ColumnChange, Traits, read_definition
from relay.cdc.ddl.cursor import NotUnderstood, TokenCursor
from relay.cdc.ddl.tokens import Token
from relay.model.names import fold_name
from relay.model.schema import TableName


class Action(Enum):
    KEPT = auto()
    # Only its columns change. Whether that keeps their values depends on what they were: see `judge`.
    ALTERED = auto()
    EMPTIED = auto()
    # CREATE TABLE IF NOT EXISTS is logged whether or not it created one.
    ENSURED = auto()
    CHANGED = auto()
    DROPPED = auto()
    DATABASE_DROPPED = auto()
    # The statement is unknown, and this may or may not be a table's name.
    MENTIONED = auto()


@dataclass(frozen=True)
class Effect:
    action: Action
    table: TableName
    columns: tuple[ColumnChange, ...] = ()
    # The table whose rows this one gets by a rename.
    source: TableName | None = None
    # By its old name in lower case, each renamed column's new name, and None for a dropped one.
    renamed: dict[str, str | None] = field(default_factory=dict)
    # It drops a foreign key, or a constraint that may be one.
    drops_constraint: bool = False
    # Those of a new table, if the statement defines its columns.
    traits: Traits | None = None


_TABLELESS_VERBS = {"ANALYZE", "FLUSH", "GRANT", "INSTALL", "REVOKE", "SET", "UNINSTALL"}
_TABLELESS_OBJECTS = {
    *("AGGREGATE", "ALGORITHM", "DATABASE", "DEFINER", "EVENT", "FUNCTION", "INSTANCE", "JSON", "LIBRARY"),
    *("LOGFILE", "OR", "PROCEDURE", "RESOURCE", "ROLE", "SCHEMA", "SERVER", "SQL", "TABLESPACE"),
    *("TEMPORARY", "TRIGGER", "UNDO", "USER", "VIEW"),
}
_INDEX_WORDS = {"INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL"}
_CONSTRAINT_WORDS = {"CONSTRAINT", "CHECK", "FOREIGN", "PRIMARY"}
NOT_COLUMNS = _INDEX_WORDS | _CONSTRAINT_WORDS
# Options that take one value and leave the rows alone. ENGINE is not one: BLACKHOLE would empty the table.
# Nor is the default collation: earlier statements were judged by the one that the catalog shows now.
_HARMLESS_OPTIONS = {
    *("ALGORITHM", "AUTO_INCREMENT", "COMMENT", "COMPRESSION", "ENCRYPTION", "KEY_BLOCK_SIZE", "LOCK"),
    *("ROW_FORMAT", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES"),
}
# These move rows between partitions, or fail if a row has none.
_MOVING_PARTITIONS = {
    *((verb, "PARTITION") for verb in ("ADD", "ANALYZE", "COALESCE", "OPTIMIZE", "REBUILD", "REORGANIZE")),
    *(("PARTITION", "BY"), ("REMOVE", "PARTITIONING")),
}


def effects_of(tokens: list[Token], database: str) -> list[Effect]:
    """`database` is the session's default. The effects apply in order."""
    try:
        return list(_statement(TokenCursor(tokens, database)))
    except NotUnderstood:
        return [Effect(Action.MENTIONED, name) for name in _possible_tables(TokenCursor(tokens, database))]


def _possible_tables(cursor: TokenCursor) -> list[TableName]:
    names: dict[TableName, None] = {}
    while cursor:
        try:
            names[cursor.table()] = None
        except NotUnderstood:
            continue
    return list(names)


def _statement(cursor: TokenCursor) -> Iterator[Effect]:
    verb = cursor.take().keyword
    if verb in _TABLELESS_VERBS:
        return
    if verb == "TRUNCATE":
        cursor.accept("TABLE")
        yield Effect(Action.EMPTIED, cursor.table())
    elif verb == "OPTIMIZE":
        cursor.accept_any("TABLE", "TABLES")
        yield from (Effect(Action.KEPT, clause.table()) for clause in cursor.clauses())
    elif verb not in ("ALTER", "CREATE", "DROP", "RENAME"):
        raise NotUnderstood
    elif cursor.accept_any("TABLE", "TABLES"):
        yield from {"ALTER": _alter, "CREATE": _create, "DROP": _drop, "RENAME": _rename}[verb](cursor)
    elif verb == "DROP" and cursor.accept_any("DATABASE", "SCHEMA"):
        cursor.accept("IF", "EXISTS")
        yield Effect(Action.DATABASE_DROPPED, (cursor.identifier(), ""))
    elif cursor.keyword in _INDEX_WORDS:
        if cursor.skip_past("ON"):
            yield Effect(Action.KEPT, cursor.table())
    elif cursor.keyword not in _TABLELESS_OBJECTS:
        raise NotUnderstood


def _create(cursor: TokenCursor) -> Iterator[Effect]:
    action = Action.ENSURED if cursor.accept("IF", "NOT", "EXISTS") else Action.EMPTIED
    table = cursor.table()
    # A row-based session logs a plain CREATE and then the rows. Any other leaves the rows out.
    copies_rows = any(each.keyword in ("SELECT", "TABLE", "ROW") for each in cursor.rest())
    if copies_rows:
        yield Effect(Action.CHANGED, table)
    elif action is Action.EMPTIED and cursor.accept("(") and cursor.keyword != "LIKE":
        body = cursor.rest()
        columns = [each.rest() for each in cursor.clauses() if each.keyword not in NOT_COLUMNS]
        yield Effect(action, table, traits=Traits.declared_by(columns).with_keys_of(body))
    else:
        yield Effect(action, table)


def _drop(cursor: TokenCursor) -> Iterator[Effect]:
    cursor.accept("IF", "EXISTS")
    for clause in cursor.clauses():
        yield Effect(Action.DROPPED, clause.table())


def _rename(cursor: TokenCursor) -> Iterator[Effect]:
    for clause in cursor.clauses():
        source = clause.table()
        yield Effect(Action.DROPPED, source)
        clause.accept("TO")
        yield Effect(Action.CHANGED, clause.table(), source=source)


def _alter(cursor: TokenCursor) -> Iterator[Effect]:
    table = cursor.table()
    columns: list[ColumnChange] = []
    renamed: dict[str, str | None] = {}
    keeps_rows, sets_default, drops_constraint = True, False, False
    new_name = None
    for clause in (clauses := iter(cursor.clauses())):
        words = [each.keyword for each in clause.rest()]
        renamed |= _renamed(TokenCursor(clause.rest(), clause.database))
        drops_constraint |= words[:2] in (["DROP", "FOREIGN"], ["DROP", "CONSTRAINT"])
        sets_default |= words[0] == "ALTER"
        if words[0] == "RENAME" and words[1:2] not in (["COLUMN"], ["INDEX"], ["KEY"]):
            clause.take()
            clause.accept_any("TO", "AS", "=")
            new_name = clause.table()
        elif clause.accept("EXCHANGE", "PARTITION"):
            keeps_rows = False
            if clause.skip_past("WITH") and clause.accept("TABLE"):
                yield Effect(Action.CHANGED, clause.table())
        elif tuple(words[:2]) in _MOVING_PARTITIONS:
            # It comes last, and may have commas of its own.
            words += [each.keyword for later in clauses for each in later.rest()]
            # MySQL deletes the rows whose value the new lists leave out.
            keeps_rows &= not (words[0] == "REORGANIZE" and "IN" in words)
        else:
            try:
                columns += _column_changes(clause)
            except NotUnderstood:
                keeps_rows = False
    # A default that the same statement gives to a new column is the one that fills it.
    keeps_rows &= not (sets_default and any(each.old is None for each in columns))
    if new_name:
        yield Effect(Action.DROPPED, table)
        yield Effect(Action.CHANGED, new_name, source=table, renamed=renamed)
    elif keeps_rows:
        action = Action.ALTERED if columns else Action.KEPT
        yield Effect(action, table, tuple(columns), renamed=renamed, drops_constraint=drops_constraint)
    else:
        yield Effect(Action.CHANGED, table, renamed=renamed, drops_constraint=drops_constraint)


def _column_changes(clause: TokenCursor) -> list[ColumnChange]:
    """Raises `NotUnderstood` if the clause may do more to the rows than these changes say."""
    if clause.accept("ADD"):
        return _add(clause)
    if clause.accept("RENAME", "COLUMN"):
        old = clause.identifier()
        clause.accept("TO")
        return [ColumnChange(old, clause.identifier())]
    if (verb := clause.keyword) in ("CHANGE", "MODIFY"):
        clause.take()
        clause.accept("COLUMN")
        old = clause.identifier()
        return [ColumnChange(old, clause.identifier() if verb == "CHANGE" else old, read_definition(clause))]
    if clause.accept("ALTER"):  # A default, a visibility, or whether a check is enforced.
        clause.accept("COLUMN")
        name = clause.identifier()
        is_visibility = clause.accept("SET") and clause.accept_any("VISIBLE", "INVISIBLE")
        return [ColumnChange(name, name)] if is_visibility else []
    if clause.accept("DROP"):
        if clause.keyword in ("PRIMARY", "PARTITION"):
            raise NotUnderstood
        if clause.keyword in NOT_COLUMNS:
            return []
        clause.accept("COLUMN")
        return [ColumnChange(clause.identifier(), None)]
    if clause.accept("RENAME") or _is_harmless(clause):
        return []
    raise NotUnderstood


def _renamed(clause: TokenCursor) -> dict[str, str | None]:
    if clause.accept("RENAME", "COLUMN") or clause.accept("CHANGE", "COLUMN") or clause.accept("CHANGE"):
        old = clause.identifier()
        clause.accept("TO")
        return {fold_name(old): clause.identifier()}
    if clause.accept("DROP") and clause.keyword not in NOT_COLUMNS | {"PARTITION"}:
        clause.accept("COLUMN")
        return {fold_name(clause.identifier()): None}
    return {}


def _is_harmless(clause: TokenCursor) -> bool:
    if clause.accept_any("DISABLE", "ENABLE"):
        return clause.keyword == "KEYS"
    while clause:
        option = clause.take().keyword
        if option == "FORCE":
            continue
        if option not in _HARMLESS_OPTIONS and option != "ENGINE":
            return False
        clause.accept("=")
        if clause.take().text.lower() != "innodb" and option == "ENGINE":
            return False
    return True


def _add(clause: TokenCursor) -> list[ColumnChange]:
    if clause.keyword in NOT_COLUMNS:
        if any(each.keyword == "PRIMARY" for each in clause.rest()):
            raise NotUnderstood
        return []
    clause.accept("COLUMN")
    if clause.accept("("):
        return [change for each in clause.clauses() for change in _add(each)]
    name, definition = clause.identifier(), read_definition(clause)
    if definition.default is None or definition.is_auto_increment:
        raise NotUnderstood
    return [ColumnChange(None, name, definition)]
