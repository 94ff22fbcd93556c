"""Rewrites Java's regular expressions for Python. Whatever could match other names there is refused."""

import re

_TOKEN = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pP]\{\w*\} | \\k<\w+> | \\x\{[0-9a-fA-F]{1,5}\} | \\x[0-9a-fA-F]{2}
    | \\u[0-9a-fA-F]{4} | \\0(?:[0-3][0-7]{2}|[0-7]{1,2}) | \\[1-9][0-9]? | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_GROUP = re.compile(r"\((?:\?(?:[:=!>]|<[=!]|i:|<(?P<name>[A-Za-z][A-Za-z0-9]*)>)|(?!\?))")
_COUNT = re.compile(r"\{[0-9]+(,[0-9]*)?\}")
# Java's classes hold only ASCII, where Python's take every script.
_CLASSES = {
    **dict.fromkeys(["d", "p{Digit}"], "0-9"),
    **dict.fromkeys(["s", "p{Space}"], r" \t-\r"),
    "w": "A-Za-z0-9_",
    "p{Lower}": "a-z",
    "p{Upper}": "A-Z",
    "p{Alpha}": "A-Za-z",
    "p{Alnum}": "A-Za-z0-9",
    "p{XDigit}": "0-9a-fA-F",
}
_ANCHORS = {r"\A": "^", r"\Z": "$", r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}
_SURROGATES = range(0xD800, 0xE000)
LONGEST = 10_000


class Untranslatable(ValueError):
    """Its text never quotes more of the expression than one construct."""


def split_list(text: str) -> list[str]:
    """As Debezium does: every comma separates, also between brackets, unless it has a backslash."""
    parts = re.findall(r"(?:\\.?|[^,\\])+", text, re.DOTALL)
    unescaped = (re.sub(r"\\(.)", lambda pair: "," if pair[1] == "," else pair[0], each) for each in parts)
    return [each.strip() for each in unescaped if each.strip()]


def to_python(java: str, *, before_dot: bool = False) -> str:
    """With `before_dot`, the result is for a name's first part, and captures nothing."""
    if len(java) > LONGEST:
        raise Untranslatable(f"it is longer than {LONGEST:,} characters")
    if java.startswith("(?i)"):
        return f"(?i:{to_python(java.removeprefix('(?i)'), before_dot=before_dot)})"
    python = _Rewriter(java, before_dot).rewrite()
    try:
        re.compile(python)
    except (re.error, RecursionError, OverflowError) as error:
        raise Untranslatable(getattr(error, "msg", "it is too large")) from None
    return python


class _Rewriter:
    def __init__(self, java: str, before_dot: bool) -> None:
        self._java = java
        self._at = 0
        self._before_dot = before_dot

    def rewrite(self) -> str:
        pieces = []
        while self._at < len(self._java):
            pieces.append(self._piece())
        return "".join(pieces)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._java, self._at):
            self._at = found.end()
        return found

    def _token(self) -> str:
        if not (found := self._take(_TOKEN)):
            raise Untranslatable("a [ is not closed")
        return found[0]

    def _piece(self) -> str:
        if count := self._take(_COUNT):
            return count[0]
        if group := self._take(_GROUP):
            if self._before_dot and (group["name"] or group[0] == "("):
                return "(?:"
            return f"(?P<{group['name']}>" if group["name"] else group[0]
        token = self._token()
        token = _ANCHORS.get(token, token)
        if token == "(":
            raise Untranslatable("it sets flags other than a leading (?i)")
        if token == "{":
            raise Untranslatable("a { starts no count; in a list, a count's comma needs a backslash")
        if token == "$" and self._java[self._at : self._at + 1].isalpha():
            raise Untranslatable("it holds a $VARIABLE that was never filled in")
        if token in ("$", r"\Z") and self._before_dot:
            return r"(?=\.)"
        if token in _ANCHORS.values():
            return token
        if token == ".":
            return "[^.]" if self._before_dot else token
        if token == "[":
            return self._class()
        if token[1:2].isupper() and (members := _members(token[:2].lower() + token[2:])):
            return self._negated(members)
        if members := _members(token):
            return f"[{members}]"
        if re.fullmatch(r"\\[1-9]|\\k<\w+>", token) and not self._before_dot:
            return f"(?P={token[3:-1]})" if token[1] == "k" else token
        return _literal(token)

    def _class(self) -> str:
        is_negated = self._java.startswith("^", self._at)
        self._at += is_negated
        members = ""
        while (token := self._token()) != "]" or not members:
            if token == "[" or (token == "&" and self._java.startswith("&", self._at)):
                raise Untranslatable("it has a class within a class")
            members += _members(token) or (re.escape(token) if token in "]|~" else _literal(token))
            # A dash after \w or \d is a member, and must not start a range at their last character.
            if _members(token) and self._java.startswith("-", self._at):
                members += re.escape(self._token())
        return self._negated(members) if is_negated else f"[{members}]"

    def _negated(self, members: str) -> str:
        return rf"(?:(?!\.)[^{members}])" if self._before_dot else f"[^{members}]"


def _members(token: str) -> str | None:
    return _CLASSES.get(token[1:])


def _literal(token: str) -> str:
    if token.startswith(r"\Q"):
        return re.escape(token[2:].removesuffix(r"\E"))
    if re.match(r"\\[xu0].", token):
        code = int(token[2:].strip("{}"), 8 if token[1] == "0" else 16)
        if code not in _SURROGATES:
            return re.escape(chr(code))
    if len(token) == 1 or not token[1].isalnum() or token[1] in "tnrfa":
        return token
    raise Untranslatable(f"{token} has no exact equivalent here")
