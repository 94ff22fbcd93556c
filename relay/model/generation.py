"""What a schema topic holds, and the header by which a data record points into it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, Self

import orjson

from relay.core import advice
from relay.core.errors import BadRecord, Stop
from relay.core.stored import Count, Damaged, parse, require, require_version, validate, versioned
from relay.model.definitions import TableDefinition, ViewDefinition
from relay.model.masks import Mask
from relay.model.schema import TableName, TableSchema

HEADER_VERSION = 1
# A message has version 2 only where a reader of version 1 would misread it.
FORMAT_VERSION = 2
HEADER = "cdc"
SCHEMA_TOPIC_PATTERN = "relay.*.schema"

# "rows": existing rows arrive as op "r". "empty": the table was created or truncated, so there are none.
# "never": rows that existed before the generation are not published.
Snapshot = Literal["rows", "empty", "never"]
# "dropped" also stands for a table that was renamed away.
Ending = Literal["dropped", "deselected"]
Message = tuple[bytes, bytes]


def schema_topic(relay_name: str) -> str:
    return SCHEMA_TOPIC_PATTERN.replace("*", relay_name)


def relay_of(topic: str) -> str:
    """The name of the relay that keeps this schema topic."""
    before, _, after = SCHEMA_TOPIC_PATTERN.partition("*")
    return topic.removeprefix(before).removesuffix(after)


def share_of(topic: str, table: str) -> str:
    """Names one table's share of a topic that several write to. No topic can have such a name."""
    return f"{topic}/{table}"


def data_topic(topic_or_share: str) -> str:
    return topic_or_share.partition("/")[0]


class Stamp(NamedTuple):
    """The value of every data record's first header."""

    format: str
    relay_name: str
    generation: int
    schema_id: str

    def encode(self) -> bytes:
        return " ".join(map(str, (HEADER_VERSION, *self))).encode()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        try:
            version, *words = (value or b"").decode().split(" ")
            require_version(int(version), HEADER_VERSION, f"A record's {HEADER} header")
            record_format, relay_name, generation, schema_id = words
            return cls(record_format, relay_name, int(generation), schema_id)
        except (ValueError, Damaged):
            raise BadRecord(f"The record has no {HEADER} header that `relay cdc` wrote.") from None


@dataclass(frozen=True)
class Generation:
    """A stretch of a topic whose records, folded by key from nothing, give the table."""

    # Or the table's share of it: see `share_of`. Either way, no other table's generation has the same.
    topic: str
    database: str
    table: str
    # Grows with time, also from one relay name to another. The highest replaces all others.
    number: int
    format: str
    snapshot: Snapshot
    # Why it began, for people.
    cause: str
    # By partition. None of its records is below these offsets.
    starts: tuple[Count, ...]
    # Kafka's id, which changes when the topic is deleted and created again.
    topic_id: str = ""
    # By partition. The records below these offsets make the table whole. None until that is known.
    whole_at: tuple[Count, ...] | None = None
    # Oldest first. `evolution` says how the rows of one become those of the last.
    schema_ids: tuple[str, ...] = ()
    # By identity, each added column's value in rows that were published without it, as in the json format.
    fills: dict[str, Any] = field(default_factory=dict)
    # The source's columns that the schemas and the records leave out.
    excluded: tuple[str, ...] = ()
    # By column. The schemas have the types that hold the masked values.
    masks: dict[str, Mask] = field(default_factory=dict)
    ended: Ending | None = None
    # By partition, and set with `ended`. All of its records are below these offsets.
    ends: tuple[Count, ...] | None = None
    # Why the table may differ from its records until the next generation, which is due.
    stale: str | None = None
    # Whether every one of its records has a `BatchMark`.
    numbered: bool = False
    # 2 once a column has changed or gone. Until then, each schema has the columns of the one before it.
    version: int = 1
    # False where it began under a release that could repeat or reorder the records of a table without a key.
    countable: bool = False
    # By name, the options of `relay cdc` that bear on its records and do not have their default.
    options: dict[str, Any] = field(default_factory=dict)
    # The relay's own state, which only its `GenerationState` reads and writes.
    notes: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    @property
    def data_topic(self) -> str:
        return data_topic(self.topic)

    def changed_options(self, options: dict[str, Any]) -> list[str]:
        """The names of those that differ from its own. They are compared as stored, in JSON."""
        ours, theirs = orjson.loads(orjson.dumps([self.options, options]))
        return sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))

    def message(self) -> Message:
        fields = {
            name: value for name, value in vars(self).items() if value or name not in ("options", "masks")
        }
        return _message(f"table {self.topic}", fields)

    @classmethod
    def from_json(cls, stored: object) -> Self:
        required = "topic_id whole_at schema_ids fills excluded ended ends stale notes"
        found = validate(cls, stored, required=required)
        given = [each for each in (found.starts, found.whole_at, found.ends) if each is not None]
        require(0 < len(found.starts) <= min(map(len, given)), "it lacks the offsets of a partition")
        require(found.whole_at is None or found.schema_ids, "it is whole, but has no schema")
        require((found.ended is None) == (found.ends is None), "it has ended only in part")
        return found


def schema_message(schema: TableSchema) -> Message:
    return _message(f"schema {schema.id}", {"version": schema.version, "schema": schema.to_json()})


def server_message(server_uuid: str) -> Message:
    return _message(f"server {server_uuid}", {})


def span_end_message(batch: int) -> Message:
    return _message("span end", {"batch": batch})


def definition_message(topic: str, definition: TableDefinition) -> Message:
    return _message(f"definition {topic}", {"definition": asdict(definition)})


def view_message(name: TableName, view: ViewDefinition | None) -> Message:
    return _message(f"view {orjson.dumps(name).decode()}", {"view": view})


def private_message(key: str, body: dict[str, Any]) -> Message:
    return _message(f"private {key}", body)


@dataclass
class SchemaTopic:
    """The messages of one schema topic, folded."""

    topic: str
    # The `server_uuid` of every server that the relay has read from.
    servers: set[str] = field(default_factory=set)
    schemas: dict[str, TableSchema] = field(default_factory=dict)
    # The latest generation of each data topic.
    generations: dict[str, Generation] = field(default_factory=dict)
    # The last batch that ended a span. Every span that began at or before it is over. See `BatchMark`.
    span_end: int = 0
    # By data topic.
    definitions: dict[str, TableDefinition] = field(default_factory=dict)
    views: dict[TableName, ViewDefinition] = field(default_factory=dict)
    # What the relay stores for itself, by key. Readers ignore it.
    private: dict[str, dict[str, Any]] = field(default_factory=dict)

    def apply(self, key: bytes | None, value: bytes | None) -> None:
        kind, _, name = (key or b"").decode(errors="replace").partition(" ")
        try:
            stored = versioned(parse(value), FORMAT_VERSION, f"A record in {self.topic}")
            if kind == "table":
                self._add_generation(name, Generation.from_json(stored))
            elif kind == "schema":
                self.schemas[name] = TableSchema.from_json(stored.get("schema"))
            elif kind == "server":
                self.servers.add(name)
            elif kind == "span":
                self.span_end = validate(int, stored.get("batch"))
            elif kind == "definition":
                self.definitions[name] = validate(TableDefinition, stored.get("definition"))
            elif kind == "view" and stored.get("view") is None:
                self.views.pop(validate(tuple[str, str], parse(name.encode())), None)
            elif kind == "view":
                self.views[validate(tuple[str, str], parse(name.encode()))] = validate(
                    ViewDefinition, stored["view"]
                )
            elif kind == "private":
                self.private[name] = stored
        except Damaged as damage:
            raise self.foreign_record(damage) from None

    def foreign_record(self, damage: Damaged) -> Stop:
        return Stop(
            f"{self.topic} holds a record that `relay cdc` did not write: {damage}. "
            f"Keep other producers off that topic. {self._repair()}"
        )

    def _add_generation(self, topic: str, generation: Generation) -> None:
        require(generation.topic == topic, "its key names another topic")
        # A server's record is the topic's first, and a schema comes before every generation that has it.
        if not self.servers or not self.schemas.keys() >= set(generation.schema_ids):
            raise Stop(f"{self.topic} has lost some of its records. {self._repair()}")
        self.generations[topic] = generation

    def _repair(self) -> str:
        delete = advice.command("topics delete", self.topic)
        resnapshot = advice.command("resnapshot", name=relay_of(self.topic), all=True)
        return f"Stop the relay, run {delete} and then {resnapshot}, and start it again."


def _message(key: str, body: dict[str, Any]) -> Message:
    return key.encode(), orjson.dumps({"version": 1, **body})
