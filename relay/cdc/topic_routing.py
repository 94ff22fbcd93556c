"""The names of data topics: a template, then a merge of shards, then routes."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Literal, Self

from relay.core.errors import BadInput, Stop
from relay.core.kafka_names import LONGEST_TOPIC, is_legal_topic, is_reserved_topic
from relay.model.schema import TableName

DEFAULT_TEMPLATE = "{prefix}.{database}.{table}"
DEFAULT_KEY_FIELD = "__dbz__physicalTableIdentifier"
_ARROW = "=>"
_PLACEHOLDER = re.compile(r"\{(prefix|database|table)\}")
_REFERENCE = re.compile(r"\\(.)|\$(\d)|\$\{(\w+)\}")


@dataclass(frozen=True)
class Rewrite:
    """Replaces a name that a regular expression matches as a whole. $1 and ${name} stand for its groups."""

    pattern: re.Pattern[str]
    replacement: str

    def __str__(self) -> str:
        return f"{self.pattern.pattern}{_ARROW}{self.replacement}"

    @classmethod
    def parse(cls, text: str) -> Self:
        pattern, arrow, replacement = (part.strip() for part in text.rpartition(_ARROW))
        if not (pattern and arrow and replacement):
            raise ValueError(rf"write it as 'REGEX{_ARROW}REPLACEMENT', such as 'cdc\.shop\.(.*){_ARROW}$1'.")
        try:
            compiled = re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern} is not a regular expression: {error}.") from None
        if "$" in _REFERENCE.sub("", replacement):
            raise ValueError("a $ names no group. Write $1 or ${name}.")
        for escaped, *group in _REFERENCE.findall(replacement):
            if escaped.isdigit():
                raise ValueError(f"write ${escaped} for a group, not \\{escaped}.")
            name = "".join(group)
            if name and not (int(name) <= compiled.groups if name.isdigit() else name in compiled.groupindex):
                raise ValueError(f"{pattern} has no group {name}.")
        return cls(compiled, replacement)

    def apply(self, name: str) -> str | None:
        """None if the name does not match."""
        if not self.pattern.fullmatch(name):
            return None

        def expand(match: re.Match[str]) -> str:
            def value(reference: re.Match[str]) -> str:
                group = reference[2] or reference[3]
                return (match[int(group) if group.isdigit() else group] or "") if group else reference[1]

            return _REFERENCE.sub(value, self.replacement)

        # Kafka Connect searches anew, and a lazy pattern then matches less than the whole name.
        return self.pattern.sub(expand, name, count=1)


@dataclass(frozen=True)
class TopicRouting:
    template: str = DEFAULT_TEMPLATE
    # "debezium" writes _ for each odd character, so that two tables may get one name.
    naming: Literal["escaped", "debezium"] = "escaped"
    # The first that matches applies.
    merges: tuple[Rewrite, ...] = ()
    # The field that a merge adds to each key, and what makes its value from the table's own topic.
    key_field: str | None = DEFAULT_KEY_FIELD
    key_value: Rewrite | None = None
    # Each takes the result of the one before.
    routes: tuple[Rewrite, ...] = ()

    def __post_init__(self) -> None:
        if not is_legal_topic(_PLACEHOLDER.sub("x", self.template)):
            raise BadInput(
                f"{self.template!r} cannot name topics. Give --table-topic-template only letters, digits, "
                "dots, dashes, underscores, {prefix}, {database} and {table}."
            )
        if not self.merges and (self.key_value or self.key_field != DEFAULT_KEY_FIELD):
            raise BadInput("--merge-key-field and --merge-key-value need a --merge.")
        if self.key_value and not self.key_field:
            raise BadInput("--merge-key-value needs a field in the key. Leave out --merge-key-field none.")

    @property
    def renames(self) -> bool:
        return bool(self.merges or self.routes) or self.template != DEFAULT_TEMPLATE

    def own_topic(self, prefix: str, name: TableName) -> str:
        """The table's topic before any merge or route."""
        spell = _escape if self.naming == "escaped" else _replace_odd_characters
        parts = {"prefix": prefix, "database": spell(name[0]), "table": spell(name[1])}
        topic = _PLACEHOLDER.sub(lambda match: parts[match[1]], self.template)
        if len(topic) <= LONGEST_TOPIC:
            return topic
        digest = hashlib.sha256(topic.encode()).hexdigest()[:16]
        return f"{topic[: LONGEST_TOPIC - len(digest) - 2]}--{digest}"

    def merged(self, own_topic: str) -> str | None:
        return next(filter(None, (merge.apply(own_topic) for merge in self.merges)), None)

    def added_to_key(self, own_topic: str) -> tuple[str, str] | None:
        """The field's name and value."""
        if not (self.key_field and self.merged(own_topic)):
            return None
        return self.key_field, (self.key_value and self.key_value.apply(own_topic)) or own_topic

    def destination(self, own_topic: str) -> str:
        topic = self.merged(own_topic) or own_topic
        for route in self.routes:
            routed = route.apply(topic)
            topic = topic if routed is None else routed
        is_renamed = topic != own_topic or self.template != DEFAULT_TEMPLATE
        if is_renamed and (not is_legal_topic(topic) or is_reserved_topic(topic)):
            raise Stop(
                f"The records of {own_topic} would go to {topic!r}. Correct --table-topic-template, "
                f"--merge or --route: a topic's name has at most {LONGEST_TOPIC} letters, digits, dots, "
                "dashes and underscores, and those that start with relay. or __ are reserved."
            )
        return topic

    def shared(self) -> dict[str, Any]:
        """By option name, those that do not have their default."""
        given = {
            "table-topic-template": self.template != DEFAULT_TEMPLATE and self.template,
            "topic-naming": self.naming != "escaped" and self.naming,
            "merge": list(map(str, self.merges)),
            "merge-key-field": self.key_field != DEFAULT_KEY_FIELD and (self.key_field or "none"),
            "merge-key-value": self.key_value and str(self.key_value),
            "route": list(map(str, self.routes)),
        }
        return {option: value for option, value in given.items() if value}


DEFAULT_ROUTING = TopicRouting()


def _escape(name: str) -> str:
    """Each byte of anything but a letter, a digit or an underscore becomes a dash and two hex digits."""
    return re.sub(r"[^A-Za-z0-9_]+", lambda match: "-" + match[0].encode().hex("-"), name)


def _replace_odd_characters(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", name)
