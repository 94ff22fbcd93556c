"""The settings that are still to be translated, and what has come of the others.

A remark names its settings. It shows no value that the printed file would not, since any may be a secret.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from relay.core.errors import BadInput
from relay.tools.connector.java_regex import Untranslatable, split_list, to_python

Value = str | int | bool | list[str]
# Connect fills in ${provider:path:key} when the connector starts, and people's scripts fill in ${NAME}.
_PROVIDER = re.compile(r"\$\{[^}]*:[^}]*\}")
_PLACEHOLDER = re.compile(r"\$[{A-Z]|\{\{")


@dataclass
class Translation:
    remaining: dict[str, str]
    worker: Mapping[str, str]
    # Before 2.0, Debezium had other names and defaults.
    is_version_1: bool = False
    # By the options' names. Those for Kafka are for every command, and the others for `relay cdc`.
    kafka: dict[str, Value] = field(default_factory=dict)
    cdc: dict[str, Value] = field(default_factory=dict)
    # By text, the settings that it is about.
    notes: dict[str, list[str]] = field(default_factory=dict)
    refusals: dict[str, list[str]] = field(default_factory=dict)

    def note(self, setting: str, text: str) -> None:
        """For what leaves the data topics as they are."""
        _remark(self.notes, setting, text)

    def refuse(self, setting: str, text: str) -> None:
        """For what would change the data topics."""
        _remark(self.refusals, setting, text)

    def add(self, option: str, values: Iterable[str]) -> None:
        known = self.cdc.get(option)
        if values := [*(known if isinstance(known, list) else ()), *values]:
            self.cdc[option] = values

    def take(self, setting: str, default: str = "") -> str:
        """For a setting that shapes the data topics, and so has to be known."""
        value = self.remaining.pop(setting, default)
        if _PROVIDER.search(value):
            self.refuse(setting, "A config provider holds its value. Write the value in, and import again.")
            return default
        return value

    def take_all(self, prefix: str) -> dict[str, str]:
        """By the rest of their names."""
        names = [name for name in self.remaining if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.remaining.pop(name) for name in names}

    def choice(self, setting: str, default: str, known: Iterable[str]) -> str:
        if (value := self.take(setting).lower() or default) in (*known, default):
            return value
        self.refuse(setting, f"The relay has only {', '.join(dict.fromkeys([default, *known]))}.")
        return default

    def switch(self, setting: str, *, default: bool) -> bool:
        return self.choice(setting, str(default).lower(), ("true", "false")) == "true"

    def names(self, setting: str) -> list[str]:
        return [each.strip() for each in self.take(setting).split(",") if each.strip()]

    def checked(self, setting: str, value: str, parse: Callable[[str], object]) -> list[str]:
        """The value if its option's parser takes it, and else nothing."""
        try:
            parse(value)
        except (ValueError, BadInput) as error:
            self.refuse(setting, f"The relay does not take its value: {error}")
            return []
        return [value]

    def regex(self, setting: str, java: str, *, before_dot: bool = False) -> str | None:
        try:
            return to_python(java, before_dot=before_dot)
        except Untranslatable as error:
            self.refuse(setting, f"A regular expression cannot be translated: {error}.")
            return None

    def regexes(self, setting: str, *, before_dot: bool = False) -> list[str]:
        found = (self.regex(setting, each, before_dot=before_dot) for each in split_list(self.take(setting)))
        return [each for each in found if each]


def has_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value))


def _remark(remarks: dict[str, list[str]], setting: str, text: str) -> None:
    # A hash's salt is part of its setting's name, and so is a login in a URL that was pasted as one.
    shown = re.sub(r"(?is)(hash\.(?:v2\.)?(?:SHA|MD)[\d/-]*\.|hash\.|salt|[\s=:]).+", r"\1***", setting)[:120]
    if shown not in remarks.setdefault(text, []):
        remarks[text].append(shown)
