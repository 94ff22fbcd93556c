"""Reads the file that --config names: what it gives each option of the running command.

A key outside any table stands in for its RELAY_* variable. So `db` there is the source, and never reaches
a sink. A command's table is for that command, and passes on to its companions the options whose variables
they share.
"""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import click

from relay.core.advice import FAMILIES
from relay.core.errors import BadInput
from relay.core.files import read_text
from relay.core.redact import is_secret_name, url_without_secrets

Table = Mapping[str, Any]
CommandPath = tuple[str, ...]

# `relay import-debezium` writes it, so that a file which lacks a mask or a filter cannot run by accident.
UNFINISHED_KEY = "not-honoured"
_COMPANIONS = FAMILIES | {"ddl-cost": "cdc"}
_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class Entry:
    """One key of the file."""

    file: str
    table: CommandPath
    key: str
    given: object

    def __str__(self) -> str:
        return f"{self.file}: {'.'.join((*self.table, self.key))}"

    def value(self, option: click.Option, context: click.Context) -> Any:
        """As the command line would give it."""
        if option.is_flag:
            if not isinstance(self.given, bool):
                raise BadInput(f"{self} is a switch. Write true or false, without quotes.")
            return self.given
        if isinstance(self.given, list) and not option.multiple:
            raise BadInput(f"{self} takes one value, not a list. Write it as one text, in quotes.")
        values = self.given if isinstance(self.given, list) else [self.given]
        texts = [self._checked(self._text(each), option, context) for each in values]
        return texts if option.multiple else texts[0]

    def _text(self, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float | date):
            raise BadInput(f"{self} takes a text or a number. Write its value in quotes.")
        text = value.isoformat() if isinstance(value, date) else str(value)
        if self._holds_secret(text):
            raise BadInput(
                f"{self} holds a secret. Take it out, and give it in a variable or a file of its own, "
                "such as RELAY_DB_PASSWORD, db-password-file or kafka-config."
            )
        return text

    def _holds_secret(self, text: str) -> bool:
        if self.key.endswith("kafka-property"):
            return is_secret_name(text.partition("=")[0])
        return bool(re.match(r"\s*[\w+]+://", text)) and url_without_secrets(text) != text.strip().rstrip("?")

    def _checked(self, text: str, option: click.Option, context: click.Context) -> str:
        if option.metavar == "FILE" and text.strip():
            text = str(Path(self.file).parent / text)
        try:
            option.type.convert(text, option, context)
        except click.BadParameter as error:
            choices = list(map(str, getattr(option.type, "choices", ())))
            hint = f" The nearest is {_nearest(text, choices)}." if choices else ""
            raise BadInput(f"{self} has a bad value: {error.message}{hint}") from None
        except BadInput as error:
            raise BadInput(f"{self} has a bad value: {error}") from None
        return text


class ConfigFile:
    def __init__(self, path: str, context: click.Context) -> None:
        """Checks the keys of every table, since an exclusion in the wrong one would go unnoticed."""
        self.path = path
        self._root = context.find_root()
        self._running = tuple(context.command_path.split()[1:])
        self._keys: dict[CommandPath, dict[str, Any]] = {}
        self._take(_parse(path), ())
        usual = _keys_of([context.command], shared_only=True)
        for table, keys in self._keys.items():
            for key in keys:
                if table or key not in usual:
                    self._check_key(table, key)

    def has_table(self, name: str) -> bool:
        return (name,) in self._keys

    def entries(self, option: click.Option) -> list[Entry]:
        """The keys that give this option a value. The last is the most specific."""
        key, path = key_of(option), self._running
        if path[0] == "doctor":
            path = path[1:]
        tables: list[CommandPath] = [()] if _is_shared(option) else []
        family = (_COMPANIONS.get(path[0], ""),) if path else ("",)
        if family != path and key in self._keys.get(family, ()):
            variables = {each.envvar for each in _options([self._command(family)]) if key_of(each) == key}
            tables += [family] if option.envvar in variables else []
        tables += [path[: depth + 1] for depth in range(len(path))]
        return [
            Entry(self.path, table, key, self._keys[table][key])
            for table in tables
            if key in self._keys.get(table, ())
        ]

    def _take(self, table: Table, path: CommandPath) -> None:
        self._keys[path] = {}
        for key, value in table.items():
            names = self._subcommands(path)
            if key in names and isinstance(value, dict):
                self._take(value, (*path, key))
            elif names and (isinstance(value, dict) or (key in names and isinstance(value, list))):
                nearest = ".".join((*path, _nearest(key, names)))
                raise BadInput(
                    f"{self.path}: no command reads the table {_shown('.'.join((*path, key)))} as it is "
                    f"written. The nearest is [{nearest}]."
                )
            else:
                self._keys[path][key] = value

    def _check_key(self, table: CommandPath, key: str) -> None:
        if key == UNFINISHED_KEY:
            raise BadInput(
                f"{self.path}: {key} lists settings of the connector that this file lacks. "
                "Deal with each, then remove that key."
            )
        known = self._known(table)
        if key in known:
            return
        place = f"[{'.'.join(table)}] has" if table else "The top of the file has"
        if owners := [name for name in self._subcommands(()) if key in self._known((name,))]:
            fix = f"Move it under {' or '.join(f'[{name}]' for name in owners[:3])}."
        elif table and not known:
            fix = "Remove it."
        else:
            fix = f"The nearest is {_nearest(key, known)}."
        raise BadInput(f"{self.path}: {place} the unknown key {_shown(key)}. {fix}")

    def _known(self, table: CommandPath) -> set[str]:
        return _keys_of(self._leaves(table), shared_only=not table)

    def _leaves(self, path: CommandPath) -> Iterator[click.Command]:
        if not isinstance(command := self._command(path), click.Group):
            yield command
        for name in self._subcommands(path):
            yield from self._leaves((*path, name))

    def _subcommands(self, path: CommandPath) -> list[str]:
        command = self._command(path)
        names = command.list_commands(self._root) if isinstance(command, click.Group) else []
        # `relay doctor` reads the table of the command that it checks.
        return [name for name in names if name != "doctor"]

    def _command(self, path: CommandPath) -> click.Command:
        command: Any = self._root.command
        for name in path:
            command = command.get_command(self._root, name)
        assert isinstance(command, click.Command)
        return command


def key_of(option: click.Option) -> str:
    return max(option.opts, key=len).removeprefix("--")


def _parse(path: str) -> Table:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{path} is not TOML: {error}. Write each key once, as key = 'text', with straight quotes."
        ) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} has a value that is too deep or too long for an option. Remove it.") from None


def _options(commands: Iterable[click.Command]) -> Iterator[click.Option]:
    for command in commands:
        for each in command.params:
            if isinstance(each, click.Option) and getattr(each, "reads_config_file", False):
                yield each


def _keys_of(commands: Iterable[click.Command], *, shared_only: bool) -> set[str]:
    return {key_of(each) for each in _options(commands) if not shared_only or _is_shared(each)}


def _is_shared(option: click.Option) -> bool:
    return option.envvar == "RELAY_" + key_of(option).replace("-", "_").upper()


def _nearest(text: str, names: Iterable[str]) -> str:
    return difflib.get_close_matches(text[:_LONGEST_SHOWN].lower().replace("_", "-"), list(names), 1, 0)[0]


def _shown(key: str) -> str:
    return key if re.fullmatch(r"[\w.-]+", key[:_LONGEST_SHOWN]) else repr(key[:_LONGEST_SHOWN])
