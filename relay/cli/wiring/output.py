"""Tables for people, JSON for scripts, and the question before a step that cannot be undone."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from typing import Any

import click
import orjson

from relay.core.errors import BadInput
from relay.core.redact import printable, secret


def print_json(data: object) -> None:
    """Dataclasses become objects."""
    click.echo(orjson.dumps(data, option=orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS))


def print_table(headings: Sequence[str], rows: Iterable[Any]) -> None:
    """One line for each sequence or dataclass, never wrapped or cut, so that grep and awk work on it."""
    cells = (map(_cell, vars(row).values() if is_dataclass(row) else row) for row in rows)
    lines = [[heading.upper() for heading in headings], *map(list, cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def write_bytes(data: bytes) -> None:
    """Returns only when the data has left the process."""
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask_secret(question: str) -> str:
    return secret(click.prompt(question, hide_input=True, err=True))


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not has_terminal():
        raise BadInput(f"{question} There is no terminal to ask on, so add --yes.")
    click.confirm(question, abort=True, err=True)


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return "-" if value is None or value == "" else printable(str(value))
