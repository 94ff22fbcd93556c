"""Reads a script's statements as the server would, without running them."""

import re
import unicodedata

from pymysql.constants import ER

from relay.binlog.items import LoggedStatement
from relay.cdc.ddl.cursor import TokenCursor
from relay.cdc.ddl.effects import tokens_of
from relay.cdc.ddl.script import ScriptStatement
from relay.cdc.ddl.tokens import Token
from relay.core.errors import BadInput, Retry
from relay.formats.envelope import SourceInfo
from relay.mysql.errors import Refused
from relay.mysql.session import Session

# The modes that bear on what DDL does, each with its bit in the binlog.
_MODE_BITS = {
    "REAL_AS_FLOAT": 0,
    "ANSI_QUOTES": 2,
    "NO_AUTO_VALUE_ON_ZERO": 19,
    "NO_BACKSLASH_ESCAPES": 20,
    "STRICT_TRANS_TABLES": 21,
    "STRICT_ALL_TABLES": 22,
    "NO_ZERO_IN_DATE": 23,
    "NO_ZERO_DATE": 24,
    "ALLOW_INVALID_DATES": 25,
    "PAD_CHAR_TO_FULL_LENGTH": 31,
    "TIME_TRUNCATE_FRACTIONAL": 32,
}
_SETS_SQL_MODE = re.compile(r"(@ @ )?((SESSION|LOCAL) (\. )?)?SQL_MODE (: )?=", re.IGNORECASE)


class Dialect:
    """Follows `USE` and `SET sql_mode`. It needs a session of its own, which it makes read-only."""

    def __init__(self, session: Session, database: str) -> None:
        self._session = session
        self.database = database
        session.execute("SET SESSION transaction_read_only = ON, lock_wait_timeout = 1")
        self._set_mode(None)

    def quoting(self) -> tuple[bool, bool]:
        logged = self._as_logged("")
        return logged.ansi_quotes, not logged.no_backslash_escapes

    def read(self, statement: ScriptStatement) -> list[Token]:
        """Raises `BadInput` for a syntax error, behind which a second statement could hide."""
        if not (tokens := tokens_of(self._as_logged(statement.sql))):
            return []
        self._check_syntax(statement)
        if tokens[0].keyword == "USE":
            self.database = tokens[1].text
        elif tokens[0].keyword == "SET":
            self._follow_set(statement, tokens)
        return tokens

    def _as_logged(self, sql: str) -> LoggedStatement:
        return LoggedStatement(sql, self.database, self.sql_mode, SourceInfo())

    def _check_syntax(self, statement: ScriptStatement) -> None:
        try:
            self._session.execute("PREPARE syntax_check FROM %s", [statement.sql])
        except Retry:
            # A locked table, or the session's being read-only, is no fault. A lost connection is.
            self._session.execute("DO 0")
        except Refused as error:
            # Any other refusal, such as for a table that is still to come, follows a successful parse.
            if error.code == ER.PARSE_ERROR:
                raise _syntax_error(statement, error) from None

    def _follow_set(self, statement: ScriptStatement, tokens: list[Token]) -> None:
        cursor = TokenCursor(tokens[1:], self.database)
        for *target, value in (each.rest() for each in cursor.clauses()):
            if not _SETS_SQL_MODE.match(" ".join(each.text for each in target)):
                continue
            try:
                # An expression mostly puts back the mode that the script began with.
                is_literal = target[-1].keyword == "=" and value.kind == "string"
                self._set_mode(value.text if is_literal else None)
            except Refused:
                raise BadInput(f"{statement.place}: MySQL has no such sql_mode. Correct it.") from None

    def _set_mode(self, mode: str | None) -> None:
        self._session.execute("SET SESSION sql_mode = COALESCE(%s, @@global.sql_mode)", [mode])
        names = self._session.value("SELECT @@session.sql_mode").split(",")
        self.sql_mode = sum(1 << _MODE_BITS[name] for name in names if name in _MODE_BITS)


def _syntax_error(statement: ScriptStatement, error: Refused) -> BadInput:
    """MySQL's own message quotes the statement, which may hold a password."""
    lines = statement.sql.split("\n")
    index = min(int(["1", *re.findall(r" at line (\d+)", str(error))][-1]), len(lines)) - 1
    fix = (
        "Correct it, or end the statement before it with a semicolon. "
        "A body with semicolons of its own needs DELIMITER."
    )
    if unseen := next((each for each in lines[index] if not each.isprintable() and each != "\t"), None):
        name = unicodedata.name(unseen, "control character").lower()
        fix = f"It holds an invisible {name}, U+{ord(unseen):04X}. Replace that with a space."
    return BadInput(f"{statement.file}:{statement.line + index}: MySQL cannot parse this line. {fix}")
