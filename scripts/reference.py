"""Writes docs/reference.md from the commands' own help: `make reference`."""

from collections.abc import Iterator
from pathlib import Path

import click

from relay.cli.main import relay

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
# An option that this many commands share is listed once.
_SHARED_BY = 4
_INTRODUCTION = """# Reference

`make reference` writes this page from the commands' `--help`.
An option on the command line wins over its variable.
Durations are a number and a unit: `500ms`, `30s`, `15m`, `12h`, `7d`.
Times are ISO 8601, in UTC unless they have an offset.
Patterns are shell globs. For exit codes, see [operations](operations.md#when-it-stops).
"""
_HEADING = "| Option | Variable | Meaning |\n|---|---|---|"


def _commands(command: click.Command, context: click.Context) -> Iterator[click.Context]:
    if not isinstance(command, click.Group):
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
            variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or []
            rows[option.opts[-1]] = (
                f"| `{usage}` | {', '.join(f'`{each}`' for each in variables)} | {meaning} |"
            )
    return rows


def page() -> str:
    root = click.Context(relay, info_name="relay", show_default=True)
    commands = {context: _rows(context) for context in _commands(relay, root)}
    every_row = [row for rows in commands.values() for row in rows.values()]
    shared = {row: None for row in every_row if every_row.count(row) >= _SHARED_BY}
    parts = [_INTRODUCTION, "## Shared options\n", "\n".join([_HEADING, *shared]) + "\n"]
    for context, rows in commands.items():
        arguments = context.command.collect_usage_pieces(context)[1:]
        parts += [f"## {' '.join([context.command_path, *arguments])}\n"]
        parts += [context.command.get_short_help_str(limit=500) + "\n"]
        if own := [row for row in rows.values() if row not in shared]:
            parts += ["\n".join([_HEADING, *own]) + "\n"]
        if names := [f"`{name}`" for name, row in rows.items() if row in shared]:
            parts += [f"Shared: {', '.join(names)}.\n"]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
