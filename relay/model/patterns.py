"""Patterns for dotted names: shell globs, and regular expressions between slashes.

A regular expression follows Debezium's rules. It must match the whole name, and letter case is ignored.
"""

import fnmatch
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from relay.core.errors import BadInput
from relay.model.names import fold_name

if TYPE_CHECKING:
    import regex


def is_regex(pattern: str) -> bool:
    return len(pattern) > 2 and pattern[0] == pattern[-1] == "/"


def has_wildcard(pattern: str) -> bool:
    return is_regex(pattern) or not set(pattern).isdisjoint("*?[")


def has_open_name(pattern: str) -> bool:
    """Whether a column pattern has a wildcard in the column's own name, and so may wait for one to come."""
    if is_regex(pattern):
        return pattern.rstrip("/$)").endswith((".*", ".+"))
    return has_wildcard(pattern.rpartition(".")[2])


def with_open_name(pattern: str) -> str:
    return f"{pattern[:-1].removesuffix('$')}.*/" if is_regex(pattern) else f"{pattern}*"


def matches(pattern: str, *parts: str) -> bool:
    """Whether the pattern matches the dotted name. A name also matches itself, whatever it contains."""
    name = ".".join(parts)
    if is_regex(pattern):
        return bool(_compiled(pattern).fullmatch(name))
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def regex_may_start_with(pattern: str, start: str) -> bool:
    """False only if the regular expression matches no name that starts so."""
    return bool(_compiled(pattern).fullmatch(start, partial=True))


def fold_pattern(pattern: str) -> str:
    """The pattern for names in lower case. In a regular expression, \\D and \\d must stay apart."""
    return pattern if is_regex(pattern) else fold_name(pattern)


def split_patterns(given: Iterable[str]) -> tuple[str, ...]:
    """Each value may list several globs, with commas between them. A regular expression stands alone."""
    patterns: list[str] = []
    for text in map(str.strip, given):
        if is_regex(text) and "/,/" not in text.replace(" ", ""):
            _compiled(text)
            patterns.append(text)
            continue
        globs = [each.strip() for each in text.split(",")]
        if any(each.startswith("/") for each in globs):
            raise BadInput(
                f"{text} cannot be read. Write a regular expression between two slashes, as a value of its "
                "own. For a name that starts with a slash, write [/]."
            )
        patterns += globs
    if "" in patterns:
        raise BadInput("A pattern is empty. Write it as in 'shop.*', and put commas only between patterns.")
    return tuple(patterns)


def all_columns_but(patterns: Iterable[str]) -> str:
    """One pattern for the columns that none of these names."""
    kept = (each[1:-1] if is_regex(each) else rf"(?:[^.]*\.)?{fnmatch.translate(each)}" for each in patterns)
    # In a branch reset group, each alternative keeps the numbers of its own groups.
    return rf"/(?!(?|{'|'.join(sorted(kept))})\Z)(?s:.*)/"


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # Slow to import. Unlike `re`, it can match the start of a name.

    try:
        return regex.compile(pattern[1:-1], regex.IGNORECASE)
    except (regex.error, RecursionError) as error:
        raise BadInput(f"{pattern} is not a regular expression: {error}. Correct it.") from None
