"""Takes apart the SQL that SHOW CREATE prints, and keeps each piece as it was written."""

import re
from collections.abc import Iterator

_PIECE = re.compile(r"`(?:[^`]|``)*+`|'(?:[^'\\]|''|\\.)*+'|\w+|\s+|/\*|--|.", re.DOTALL)
_ESCAPED = {r"\0": "\0", r"\n": "\n", r"\r": "\r", r"\Z": "\x1a"}
# Outside quotes, each of these could hide a bracket from `words` or end a statement.
_NEVER_PRINTED = {"/*", "--", "#", ";", '"', "'", "`"}


def pieces(sql: str) -> list[str]:
    """Names, strings, words, spaces and marks. Joined, they give the text again."""
    return _PIECE.findall(sql)


def words(sql: str) -> Iterator[str]:
    """Cuts at the spaces and around the commas that are outside quotes and brackets."""
    word, depth = "", 0
    for piece in pieces(sql):
        depth += (piece == "(") - (piece == ")")
        if depth or not (piece.isspace() or piece == ","):
            word += piece
            continue
        yield from filter(None, (word, piece.strip()))
        word = ""
    if word:
        yield word


def is_one_term(sql: str) -> bool:
    """Whether it can stand in a statement without reaching into the next clause."""
    found, depth = pieces(sql), 0
    for piece in found:
        depth += (piece == "(") - (piece == ")")
        if depth < 0 or piece in _NEVER_PRINTED or (not depth and (piece.isspace() or piece == ",")):
            return False
    return bool(found) and not depth


def names_in(sql: str) -> set[str]:
    return {unquote(piece) for piece in pieces(sql) if piece.startswith("`")}


def unquote(quoted: str) -> str:
    """Of a name or a string."""
    if quoted.startswith("`"):
        return quoted[1:-1].replace("``", "`")
    return re.sub(r"''|\\.", lambda found: _ESCAPED.get(found[0], found[0][1]), quoted[1:-1], flags=re.DOTALL)
