"""Sorts a DDL statement by what it may do to the rows of each table. When in doubt, it assumes a change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from relay.cdc.ddl.tokens import Token
from relay.model.names import fold_name
from relay.model.schema import TableName

# A literal's kind ("null", "number", "string", or "implicit" where no default is given) and its text.
Default = tuple[str, str]


class Action(Enum):
    KEPT = auto()
    EXTENDED = auto()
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
    added: dict[str, Default] = field(default_factory=dict)
    # The table whose rows this one gets by a rename.
    source: TableName | None = None
    # By its old name in lower case, each renamed column's new name, and None for a dropped one.
    renamed: dict[str, str | None] = field(default_factory=dict)


_TABLELESS_VERBS = {"ANALYZE", "FLUSH", "GRANT", "INSTALL", "REVOKE", "SET", "UNINSTALL"}
_TABLELESS_OBJECTS = {
    *("AGGREGATE", "ALGORITHM", "DATABASE", "DEFINER", "EVENT", "FUNCTION", "INSTANCE", "JSON", "LIBRARY"),
    *("LOGFILE", "OR", "PROCEDURE", "RESOURCE", "ROLE", "SCHEMA", "SERVER", "SQL", "TABLESPACE"),
    *("TEMPORARY", "TRIGGER", "UNDO", "USER", "VIEW"),
}
_INDEX_WORDS = {"INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL"}
_CONSTRAINT_WORDS = {"CONSTRAINT", "CHECK", "FOREIGN", "PRIMARY"}
# Options that take one value and leave the rows alone. ENGINE is not one: BLACKHOLE would empty the table.
_HARMLESS_OPTIONS = {
    *("ALGORITHM", "AUTO_INCREMENT", "COMMENT", "COMPRESSION", "ENCRYPTION", "KEY_BLOCK_SIZE", "LOCK"),
    *("ROW_FORMAT", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES"),
}
# These give each row a value of its own.
_COMPUTING_WORDS = {"AS", "AUTO_INCREMENT", "GENERATED", "KEY", "PRIMARY", "SERIAL"}
_AFTER_DEFAULT = {"", "AFTER", "COLLATE", "COMMENT", "FIRST", "INVISIBLE", "NOT", "NULL", "ON", "VISIBLE"}


class _NotUnderstood(Exception):
    pass


class _Tokens:
    def __init__(self, tokens: list[Token], database: str) -> None:
        self._tokens = tokens
        self._at = 0
        self.database = database

    def __bool__(self) -> bool:
        return self._at < len(self._tokens)

    @property
    def keyword(self) -> str:
        return self._tokens[self._at].keyword if self else ""

    def rest(self) -> list[Token]:
        return self._tokens[self._at :]

    def take(self) -> Token:
        if not self:
            raise _NotUnderstood
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, *keywords: str) -> bool:
        """Consumes these keywords if all of them come next."""
        found = tuple(each.keyword for each in self._tokens[self._at : self._at + len(keywords)]) == keywords
        self._at += len(keywords) * found
        return found

    def accept_any(self, *keywords: str) -> bool:
        return any(self.accept(each) for each in keywords)

    def skip_past(self, keyword: str) -> bool:
        while self:
            if self.take().keyword == keyword:
                return True
        return False

    def identifier(self) -> str:
        if not (token := self.take()).is_identifier:
            raise _NotUnderstood
        return token.text

    def table(self) -> TableName:
        first = self.identifier()
        return (first, self.identifier()) if self.accept(".") else (self.database, first)

    def clauses(self) -> list["_Tokens"]:
        """The rest, up to an unmatched bracket, cut at the commas outside brackets."""
        clauses: list[list[Token]] = [[]]
        depth = 0
        while self:
            token = self.take()
            depth += (token.keyword == "(") - (token.keyword == ")")
            if depth < 0:
                break
            if depth == 0 and token.keyword in (",", ";"):
                clauses.append([])
            else:
                clauses[-1].append(token)
        return [_Tokens(each, self.database) for each in clauses if each]


def effects_of(tokens: list[Token], database: str) -> list[Effect]:
    """`database` is the session's default. The effects apply in order."""
    try:
        return list(_statement(_Tokens(tokens, database)))
    except _NotUnderstood:
        return [Effect(Action.MENTIONED, name) for name in _possible_tables(_Tokens(tokens, database))]


def _possible_tables(cursor: _Tokens) -> list[TableName]:
    names: dict[TableName, None] = {}
    while cursor:
        try:
            names[cursor.table()] = None
        except _NotUnderstood:
            continue
    return list(names)


def _statement(cursor: _Tokens) -> Iterator[Effect]:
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
        raise _NotUnderstood
    elif cursor.accept_any("TABLE", "TABLES"):
        yield from {"ALTER": _alter, "CREATE": _create, "DROP": _drop, "RENAME": _rename}[verb](cursor)
    elif verb == "DROP" and cursor.accept_any("DATABASE", "SCHEMA"):
        cursor.accept("IF", "EXISTS")
        yield Effect(Action.DATABASE_DROPPED, (cursor.identifier(), ""))
    elif cursor.keyword in _INDEX_WORDS:
        if cursor.skip_past("ON"):
            yield Effect(Action.KEPT, cursor.table())
    elif cursor.keyword not in _TABLELESS_OBJECTS:
        raise _NotUnderstood


def _create(cursor: _Tokens) -> Iterator[Effect]:
    action = Action.ENSURED if cursor.accept("IF", "NOT", "EXISTS") else Action.EMPTIED
    table = cursor.table()
    # A row-based session logs a plain CREATE and then the rows. Any other leaves the rows out.
    copies_rows = any(each.keyword in ("SELECT", "TABLE", "ROW") for each in cursor.rest())
    yield Effect(Action.CHANGED if copies_rows else action, table)


def _drop(cursor: _Tokens) -> Iterator[Effect]:
    cursor.accept("IF", "EXISTS")
    for clause in cursor.clauses():
        yield Effect(Action.DROPPED, clause.table())


def _rename(cursor: _Tokens) -> Iterator[Effect]:
    for clause in cursor.clauses():
        source = clause.table()
        yield Effect(Action.DROPPED, source)
        clause.accept("TO")
        yield Effect(Action.CHANGED, clause.table(), source=source)


def _alter(cursor: _Tokens) -> Iterator[Effect]:
    table = cursor.table()
    added: dict[str, Default] = {}
    renamed: dict[str, str | None] = {}
    keeps_rows = True
    new_name = None
    alters_in_place = False
    for clause in cursor.clauses():
        renamed |= _renamed(_Tokens(clause.rest(), clause.database))
        if clause.accept("ALTER"):  # A default, a visibility, or whether a check is enforced.
            alters_in_place = True
        elif clause.accept("ADD"):
            keeps_rows &= _add(clause, added)
        elif clause.accept("RENAME"):
            if clause.keyword in ("COLUMN", "INDEX", "KEY"):
                keeps_rows &= clause.keyword != "COLUMN"
            else:
                clause.accept_any("TO", "AS", "=")
                new_name = clause.table()
        elif not _is_harmless(clause):
            keeps_rows = False
            if clause.skip_past("WITH") and clause.accept("TABLE"):  # EXCHANGE PARTITION
                yield Effect(Action.CHANGED, clause.table())
    if new_name:
        yield Effect(Action.DROPPED, table)
        yield Effect(Action.CHANGED, new_name, source=table, renamed=renamed)
    elif keeps_rows and not (added and alters_in_place):
        yield Effect(Action.EXTENDED if added else Action.KEPT, table, added)
    else:
        yield Effect(Action.CHANGED, table, renamed=renamed)


def _renamed(clause: _Tokens) -> dict[str, str | None]:
    if clause.accept("RENAME", "COLUMN") or clause.accept("CHANGE", "COLUMN") or clause.accept("CHANGE"):
        old = clause.identifier()
        clause.accept("TO")
        return {fold_name(old): clause.identifier()}
    if clause.accept("DROP") and clause.keyword not in _INDEX_WORDS | _CONSTRAINT_WORDS | {"PARTITION"}:
        clause.accept("COLUMN")
        return {fold_name(clause.identifier()): None}
    return {}


def _is_harmless(clause: _Tokens) -> bool:
    # Dropping a foreign key is not harmless: a relay that is behind could no longer learn of its cascades.
    if clause.accept("DROP"):
        return clause.keyword in ("INDEX", "KEY", "CHECK")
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


def _add(clause: _Tokens, added: dict[str, Default]) -> bool:
    """Notes the columns that an ADD adds. False if it may do more to the rows than fill those."""
    if clause.keyword in _INDEX_WORDS | _CONSTRAINT_WORDS | {"PARTITION"}:
        return all(each.keyword != "PRIMARY" for each in clause.rest())
    clause.accept("COLUMN")
    if clause.accept("("):
        return all(_add(each, added) for each in clause.clauses())
    name = clause.identifier()
    if any(each.keyword in _COMPUTING_WORDS for each in clause.rest()):
        return False
    default = _literal(clause) if clause.skip_past("DEFAULT") else ("implicit", "")
    # Anything else after the literal would be part of it, as in 'a' 'b', or a second DEFAULT.
    if default is None or clause.keyword not in _AFTER_DEFAULT or (clause and not clause.keyword):
        return False
    added[name] = default
    return not clause.skip_past("DEFAULT")


def _literal(clause: _Tokens) -> Default | None:
    sign = "-" if clause.accept("-") else ""
    token = clause.take()
    if token.kind == "number":
        return "number", sign + token.text
    if sign:
        return None
    if token.kind == "string":
        return "string", token.text
    return {"NULL": ("null", ""), "TRUE": ("number", "1"), "FALSE": ("number", "0")}.get(token.keyword)
