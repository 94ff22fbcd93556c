"""Splits a file of SQL into statements, as the mysql client does. No I/O."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from relay.cdc.ddl.tokens import token_pattern
from relay.core.errors import BadInput

_DELIMITER_COMMAND = re.compile(r"""delimiter[ \t]+(['"`]?)(\S+?)\1(?!\S).*""", re.IGNORECASE)
_QUOTES = "'\"`"


class ScriptStatement(NamedTuple):
    file: str
    line: int
    # From its first token on, without the delimiter.
    sql: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def split_script(text: str, file: str, quoting: Callable[[], tuple[bool, bool]]) -> Iterator[ScriptStatement]:
    """`quoting` gives ANSI quotes and backslash escapes. It is asked anew after each statement."""
    delimiter, pattern = ";", token_pattern(*quoting())
    start: int | None = None
    at, line, first_line = 0, 1, 1
    while at < len(text):
        if start is None and (command := _DELIMITER_COMMAND.match(text, at)):
            delimiter, at = command[2], command.end()
            continue
        if text.startswith(delimiter, at):
            if start is not None:
                yield ScriptStatement(file, first_line, text[start:at].rstrip())
            start, at, pattern = None, at + len(delimiter), token_pattern(*quoting())
            continue
        match = pattern.match(text, at)
        assert match, "Any character is a mark."
        token = match[0]
        is_comment = token.startswith("/*") and not token.startswith("/*!")
        if token in _QUOTES or (is_comment and not token.endswith("*/", 2)):
            what = "comment" if is_comment else f"quote {token}"
            raise BadInput(f"{file}:{line}: the {what} is never closed. Close it.")
        if match.lastgroup == "word":
            # A word may hold a dollar sign, as in END$$.
            token = token.partition(delimiter)[0]
        if start is None and (match.lastgroup != "space" or token.startswith("/*!")):
            start, first_line = at, line
        at, line = at + len(token), line + token.count("\n")
    if start is not None:
        yield ScriptStatement(file, first_line, text[start:].rstrip())
