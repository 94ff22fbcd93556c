"""Splits a statement into words, names, strings and marks, as MySQL's lexer would."""

import re
from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["word", "name", "string", "number", "mark"]

_WORD_CHARACTER = r"[0-9A-Za-z_$\x80-\U0010ffff]"
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}


class Token(NamedTuple):
    kind: Kind
    text: str

    @property
    def keyword(self) -> str:
        """What to compare with SQL's own words and marks. Quoted text never equals one."""
        if self.kind not in ("word", "mark"):
            return ""
        # Python's upper case would make a keyword of a name with a dotless i.
        return self.text.upper() if self.text.isascii() else self.text

    @property
    def is_identifier(self) -> bool:
        return self.kind in ("word", "name")


def tokenize(statement: str, *, ansi_quotes: bool = False, backslash_escapes: bool = True) -> list[Token]:
    tokens = []
    for match in token_pattern(ansi_quotes, backslash_escapes).finditer(statement):
        kind, text = match.lastgroup, match[0]
        if kind == "name":
            tokens.append(Token("name", text[1:-1].replace(text[0] * 2, text[0])))
        elif kind == "string":
            tokens.append(Token("string", _unquote(text, backslash_escapes)))
        elif kind in ("word", "number", "mark"):
            tokens.append(Token(kind, text))  # type: ignore[arg-type]
    return tokens


@cache
def token_pattern(ansi_quotes: bool, backslash_escapes: bool) -> re.Pattern[str]:
    def quoted(quote: str, escapes: bool) -> str:
        inside = rf"[^{quote}\\]++|\\." if escapes else f"[^{quote}]++"
        return f"{quote}(?:{inside}|{quote}{quote})*+{quote}"

    name_quotes, string_quotes = ('`"', "'") if ansi_quotes else ("`", "'\"")
    parts = {
        # The text inside /*!80000 ... */ is run, so only its brackets are dropped.
        "space": r"[ \t-\r]+|/\*!(?:\d{5,6})?|\*/|/\*.*?(?:\*/|\Z)|(?:--(?=[\0- ]|\Z)|#)[^\n]*",
        "name": "|".join(quoted(quote, False) for quote in name_quotes),
        "string": "|".join(quoted(quote, backslash_escapes) for quote in string_quotes),
        "number": rf"(?<!\.)[0-9]++(?:\.[0-9]*+)?+(?!{_WORD_CHARACTER})",
        "word": f"{_WORD_CHARACTER}+",
        "mark": ".",
    }
    return re.compile("|".join(f"(?P<{kind}>{part})" for kind, part in parts.items()), re.DOTALL)


def _unquote(text: str, backslash_escapes: bool) -> str:
    def resolve(match: re.Match[str]) -> str:
        first, second = match[0][0], match[0][1]
        return _ESCAPES.get(second, second) if first == "\\" else first

    pairs = text[0] * 2 + (r"|\\." if backslash_escapes else "")
    return re.sub(pairs, resolve, text[1:-1], flags=re.DOTALL)
