"""Reads the definitions of tables and views.

It uses SHOW CREATE, because information_schema lacks an index's parser, and garbles binary defaults and the
strings in expressions. Both functions wait for DDL that is committing, and raise `Refused` without a grant.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from pymysql.constants import ER

from relay.model.definitions import ColumnDefinition, IndexDefinition, TableDefinition, ViewDefinition
from relay.model.schema import TableName
from relay.model.sql_text import pieces, unquote, words
from relay.mysql import pymysql_internals
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote

_MISSING = (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.WRONG_OBJECT)
_DISPLAY = re.compile(r"(?:\w*int|float|double)\(.*|decimal.* zerofill")
_INDEX_KINDS: dict[str, Any] = {"KEY": ""} | {k: k for k in ("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL")}


def read_table(session: Session, *name: str) -> TableDefinition | None:
    """None for a view or a missing table."""
    shown = _show(session, f"TABLE {quote(*name)}")
    if not shown or not shown[1].startswith("CREATE TABLE"):
        return None
    _, _, _, body, *options = words(shown[1])
    clauses = [list(each) for is_comma, each in groupby(words(body[1:-1]), ",".__eq__) if not is_comma]
    columns = [each for each in clauses if each[0].startswith("`")]
    comments = (unquote(each.removeprefix("COMMENT=")) for each in options if each.startswith("COMMENT="))
    return TableDefinition(
        tuple(map(_column, columns)),
        tuple(_index(each) for each in clauses if each[0] in _INDEX_KINDS),
        next(comments, ""),
        fits_innodb="ENGINE=InnoDB" in options and not any("VIRTUAL" in each for each in columns),
    )


def read_view(session: Session, database: str, name: str) -> ViewDefinition | None:
    """None for a table or a missing view. It leaves the session in another database."""
    # MySQL leaves out the session's own database, and then a table looks like a name from a WITH clause.
    session.execute("USE information_schema")
    if not (shown := _show(session, f"VIEW {quote(database, name)}")):
        return None
    statement = pieces(shown[1])
    algorithm: Any = statement[statement.index("ALGORITHM") + 2]
    after_name = statement.index(" ", statement.index("VIEW") + 2)
    reads: list[TableName] = []
    sql = "".join(_without_databases(statement[after_name + 1 :], reads))
    return ViewDefinition(database, name, sql, tuple(dict.fromkeys(reads)), algorithm, shown[3])


def _show(session: Session, what: str) -> list[str] | None:
    try:
        # Before 8.0.29, a binary default is printed as it is.
        with pymysql_internals.undecoded(session.connection):
            return [cell.decode(errors="replace") for cell in session.rows(f"SHOW CREATE {what}")[0]]
    except Refused as error:
        if error.code not in _MISSING:
            raise
        return None


def _after(clause: list[str], keyword: str) -> str:
    return clause[clause.index(keyword) + 1] if keyword in clause else ""


def _column(clause: list[str]) -> ColumnDefinition:
    kind = " ".join([clause[1], *(each for each in ("unsigned", "zerofill") if each in clause)])
    default, srid = _after(clause, "DEFAULT"), _after(clause, "SRID")
    return ColumnDefinition(
        unquote(clause[0]),
        display=kind if _DISPLAY.fullmatch(kind) else "",
        srid=int(srid) if srid else None,
        default=None if default in ("", "NULL") else default,
        comment=unquote(_after(clause, "COMMENT")),
    )


def _index(clause: list[str]) -> IndexDefinition:
    return IndexDefinition(
        "PRIMARY" if clause[0] == "PRIMARY" else unquote(_after(clause, "KEY")),
        _INDEX_KINDS[clause[0]],
        next(each for each in clause if each.startswith("(")),
        parser=unquote(_after(clause, "PARSER")),
        visible="INVISIBLE" not in clause,
        comment=unquote(_after(clause, "COMMENT")),
    )


def _without_databases(query: list[str], reads: list[TableName]) -> Iterator[str]:
    """Adds the query's tables to `reads`. Only its place tells `database`.`table` from `table`.`column`."""
    # For each open bracket, whether a SELECT began in it. FROM also occurs in TRIM and EXTRACT.
    selects = [False]
    expects_table = False
    at = 0
    while at < len(query):
        piece, end = query[at], at + 1
        if piece.startswith("`"):
            while query[end : end + 1] == ["."]:
                end += 2
            names = query[at:end:2]
            is_function = query[end : end + 1] == ["("]
            if expects_table and len(names) == 2:
                reads.append((unquote(piece), unquote(names[1])))
            piece = ".".join(names[-1:] if expects_table or is_function else names[-2:])
        elif piece == "(":
            selects.append(False)
        elif piece == ")":
            selects.pop()
        elif piece == "select":
            selects[-1] = True
        if piece not in (" ", "("):
            is_option = piece == "straight_join" and query[at - 2] in ("select", "distinct")
            is_join = piece in ("join", "straight_join") and not is_option
            expects_table = is_join or (piece == "from" and selects[-1])
        yield piece
        at = end
