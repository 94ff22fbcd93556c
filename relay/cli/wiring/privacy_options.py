"""The options that mask columns, filter rows and pass rows through a function."""

import re
from collections.abc import Iterator
from typing import Any

import click

from relay.cdc.privacy import FilterRule, MaskRule, Privacy, TransformRule, digest
from relay.cli.wiring.options import Command, add_options, file_name, option
from relay.core.errors import BadInput
from relay.core.files import read_secret
from relay.core.imports import load_function
from relay.formats.conditions import BadCondition, parse
from relay.formats.masks import ALGORITHMS
from relay.formats.user_transform import UserTransform
from relay.model.masks import Mask
from relay.model.patterns import is_regex, split_patterns

SALT_VARIABLE = "RELAY_HASH_SALT"
_SHORTEST_SALT = 16
_DEFAULT_STARS = 8
# A mirror holds the stars in a VARCHAR. A truncated TEXT keeps its type, so that may be longer.
_LONGEST = {"mask": 1000, "truncate": 1 << 30}
# The tables may be a /regex/, which may hold a colon.
_FILTER = re.compile(r"\s*(/.*?/|[^:]+?)\s*:\s*(\S.*?)\s*", re.DOTALL)


class _Line(click.types.StringParamType):
    """In a variable, only a line end parts two values, since each has spaces."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [line for line in rv.splitlines() if line.strip()]


_OPTIONS = (
    option(
        "--mask-column",
        multiple=True,
        metavar="PATTERN[=N]",
        help=f"Publish N stars in place of these columns' values.  [default: {_DEFAULT_STARS} stars]",
    ),
    option(
        "--truncate-column",
        multiple=True,
        metavar="PATTERN=N",
        help="Publish only the first N characters of these columns.",
    ),
    option(
        "--hash-column",
        multiple=True,
        metavar="PATTERN[=METHOD]",
        help="Publish a salted hash of these columns. v2:SHA-256 gives Debezium's.  [default: hmac:SHA-256]",
    ),
    option(
        "--hash-salt-file",
        type=file_name,
        metavar="FILE",
        help=f"Holds the secret salt of --hash-column. Or set {SALT_VARIABLE}.",
    ),
    option(
        "--filter",
        type=_Line(),
        multiple=True,
        metavar="TABLE:CONDITION",
        help="Publish only the rows that meet an SQL condition, as in 'orders: total > 0'.",
    ),
    option(
        "--transform",
        multiple=True,
        metavar="[TABLE=]MODULE:FUNCTION",
        help="Pass each row through function(table, row), which returns the row to publish, or None.",
    ),
)


def privacy_options(command: Command) -> Command:
    """Give their values to `privacy_from`."""
    return add_options(command, _OPTIONS)


def privacy_from(database: str, options: dict[str, Any], *, hashes: bool = True) -> Privacy:
    """A command that `hashes` nothing itself needs no salt."""
    salt = None
    if hashes and options["hash_column"]:
        salt = read_secret(options["hash_salt_file"], SALT_VARIABLE) or ""
    # The first that names a column applies, so the one that shows most of it comes last.
    given = [(kind, text) for kind in ("mask", "hash", "truncate") for text in options[f"{kind}_column"]]
    return Privacy(
        database,
        tuple(rule for kind, text in given for rule in _mask_rules(kind, text, salt)),
        tuple(rule for text in options["filter"] for rule in _filter_rules(text)),
        tuple(rule for text in options["transform"] for rule in _transform_rules(text)),
        salt or "",
    )


def _mask_rules(kind: Any, text: str, salt: str | None) -> Iterator[MaskRule]:
    patterns, _, argument = (text, "", "") if "=" not in text or text.endswith("/") else text.rpartition("=")
    argument = argument.strip()
    if kind == "hash":
        mask = _hash(argument or "hmac:SHA-256", salt)
    elif not argument and kind == "mask":
        mask = Mask(kind, _DEFAULT_STARS)
    elif re.fullmatch("[0-9]{1,10}", argument) and int(argument) <= _LONGEST[kind]:
        mask = Mask(kind, int(argument))
    else:
        raise BadInput(
            f"--{kind}-column {text} needs a length from 0 to {_LONGEST[kind]:,}. Write it as {patterns}=4."
        )
    for pattern in split_patterns([patterns]):
        if not is_regex(pattern) and ("." not in pattern or "=" in pattern):
            raise BadInput(
                f"--{kind}-column {pattern.partition('=')[0]} is not TABLE.COLUMN. "
                "Name the table or write '*.COLUMN', and repeat the option for each length or method."
            )
        yield MaskRule(pattern, mask)


def _hash(argument: str, salt: str | None) -> Mask:
    method: Any
    method, _, algorithm = argument.lower().partition(":")
    if method not in ("hmac", "v1", "v2") or algorithm.upper() not in ALGORITHMS:
        # The value is not shown, since it may hold the salt.
        raise BadInput(
            "A --hash-column has an unknown method. Write hmac, v1 or v2, a colon, and one of "
            f"{', '.join(sorted(ALGORITHMS))}. The salt goes into {SALT_VARIABLE}."
        )
    # Debezium's hashes have to keep the salt that they had.
    if salt is not None and len(salt) < (_SHORTEST_SALT if method == "hmac" else 1):
        raise BadInput(
            f"--hash-column needs a secret salt of at least {_SHORTEST_SALT} characters, in {SALT_VARIABLE} "
            "or in --hash-salt-file. `openssl rand -hex 32` makes one. Keep it: every hash depends on it."
        )
    return Mask("hash", method=method, algorithm=algorithm.upper(), salt_digest=digest(salt or ""))


def _filter_rules(text: str) -> Iterator[FilterRule]:
    if not (parts := _FILTER.fullmatch(text)) or set(parts[1]) & set("'\""):
        raise BadInput("A --filter lacks its table or its condition. Write it as 'orders: total > 0'.")
    tables, condition = parts.groups()
    try:
        parse(condition)
    except BadCondition as error:
        raise BadInput(f"The --filter of {tables} {error}.") from None
    return (FilterRule(pattern, condition) for pattern in split_patterns([tables]))


def _transform_rules(text: str) -> Iterator[TransformRule]:
    tables, _, name = text.rpartition("=")
    transform = UserTransform(name, load_function(name, "--transform"))
    return (TransformRule(pattern, transform) for pattern in split_patterns([tables or "*.*"]))
