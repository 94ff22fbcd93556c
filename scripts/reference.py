"""Writes docs/reference.md from the commands' own help: `make reference`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from relay.cli.main import relay

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
# An option that this many commands share is listed once, in the family that its variable fits.
_SHARED_BY = 4
_FAMILIES = {
    "Source database": r"RELAY_DB",
    "Sink database": r"RELAY_SINK_DB",
    "Kafka": r"RELAY_(BROKERS|KAFKA_)",
}
_OTHERS = "Other shared options"
_INTRODUCTION = """# Reference

`make reference` writes this page from the commands' `--help`.
An option on the command line wins over its variable, and that over [a file](configuration.md).
Durations are a number and a unit: `500ms`, `30s`, `15m`, `12h`, `7d`.
Times are ISO 8601, in UTC unless they have an offset.
Patterns are shell globs; those of tables and columns may be [regular expressions](configuration.md#patterns).
For exit codes, see [operations](operations.md#when-it-stops).
"""
_DOCTOR = """## relay doctor [outbox|cdc|sink]

Check settings, grants and ACLs, and print the fixes. With no command, it checks for both `outbox` and `cdc`.
It takes the options of the command that it checks, and `--json`.
"""


def _commands(command: click.Command, context: click.Context) -> Iterator[click.Context]:
    if not isinstance(command, click.Group) or command.name == "doctor":
        yield context
        return
    for name in command.list_commands(context):
        if (child := command.get_command(context, name)) and not child.hidden:
            yield from _commands(child, click.Context(child, context, name))


def _rows(context: click.Context) -> dict[str, str]:
    """Table rows by option."""
    rows = {}
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            usage, meaning = (" ".join(text.split()).replace("|", r"\|") for text in record)
            meaning = re.sub(r" \[env var: \w+\]|env var: \w+; ", "", meaning)
            variable = f"`{option.envvar}`" if option.envvar else ""
            rows[option.opts[-1]] = f"| `{usage}` | {variable} | {meaning} |"
    return rows


def _family(row: str) -> str:
    return next((name for name, variable in _FAMILIES.items() if re.search(f"`{variable}", row)), _OTHERS)


def _table(rows: Iterable[str]) -> str:
    return "\n".join(["| Option | Variable | Meaning |\n|---|---|---|", *rows]) + "\n"


def _mention(option: str, row: str) -> str:
    family = _family(row)
    return f"`{option}`" if family == _OTHERS else f"[{family}](#{family.lower().replace(' ', '-')})"


def page() -> str:
    root = click.Context(relay, info_name="relay", show_default=True)
    commands = {context: _rows(context) for context in _commands(relay, root)}
    every_row = [row for rows in commands.values() for row in rows.values()]
    shared = {row: None for row in every_row if every_row.count(row) >= _SHARED_BY}
    parts = [_INTRODUCTION, "## Shared options\n"]
    for family in (*_FAMILIES, _OTHERS):
        parts += [f"### {family}\n", _table(row for row in shared if _family(row) == family)]
    for context, rows in commands.items():
        if context.info_name == "doctor":
            parts += [_DOCTOR]
            continue
        arguments = context.command.collect_usage_pieces(context)[1:]
        parts += [f"## {' '.join([context.command_path, *arguments])}\n"]
        parts += [context.command.get_short_help_str(limit=500) + "\n"]
        if own := [row for row in rows.values() if row not in shared]:
            parts += [_table(own)]
        if mentions := {_mention(name, row): None for name, row in rows.items() if row in shared}:
            parts += [f"Shared options: {', '.join(mentions)}.\n"]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
