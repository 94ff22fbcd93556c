"""What a schema topic holds, and the header by which a data record points into it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, Self

import orjson

from relay.errors import BadRecord, Stop
from relay.records.schema import TableSchema

FORMAT_VERSION = 1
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


class Stamp(NamedTuple):
    """The value of every data record's one header."""

    format: str
    relay_name: str
    generation: int
    schema_id: str

    def encode(self) -> bytes:
        return " ".join(map(str, (FORMAT_VERSION, *self))).encode()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        try:
            version, *words = (value or b"").decode().split(" ")
            _refuse_newer(int(version), f"A record's {HEADER} header")
            record_format, relay_name, generation, schema_id = words
            return cls(record_format, relay_name, int(generation), schema_id)
        except ValueError:
            raise BadRecord(f"The record has no {HEADER} header that `relay cdc` wrote.") from None


@dataclass(frozen=True)
class Generation:
    """A stretch of a topic whose records, folded by key from nothing, give the table."""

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
    starts: tuple[int, ...]
    # Kafka's id, which changes when the topic is deleted and created again.
    topic_id: str = ""
    # By partition. The records below these offsets make the table whole. None until that is known.
    whole_at: tuple[int, ...] | None = None
    # Oldest first. Each has the columns of the one before it, and more.
    schema_ids: tuple[str, ...] = ()
    # For each added column, its value in rows that were published without it, spelt as in the json format.
    fills: dict[str, Any] = field(default_factory=dict)
    # The source's columns that the schemas and the records leave out.
    excluded: tuple[str, ...] = ()
    ended: Ending | None = None
    # By partition, and set with `ended`. All of its records are below these offsets.
    ends: tuple[int, ...] | None = None
    # Why the table may differ from its records until the next generation, which is due.
    stale: str | None = None
    # The relay's own notes. Readers ignore them.
    notes: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    def message(self) -> Message:
        return _message(f"table {self.topic}", vars(self))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in known.items()
        }
        return cls(**values)


def schema_message(schema: TableSchema) -> Message:
    return _message(f"schema {schema.id}", {"schema": schema.to_json()})


def server_message(server_uuid: str) -> Message:
    return _message(f"server {server_uuid}", {})


@dataclass
class Registry:
    """The messages of one schema topic, folded."""

    topic: str
    # The `server_uuid` of every server that the relay has read from.
    servers: set[str] = field(default_factory=set)
    schemas: dict[str, TableSchema] = field(default_factory=dict)
    # The latest generation of each data topic.
    generations: dict[str, Generation] = field(default_factory=dict)

    def apply(self, key: bytes | None, value: bytes | None) -> None:
        try:
            kind, _, name = (key or b"").decode().partition(" ")
            stored = orjson.loads(value or b"")
            _refuse_newer(stored["version"], f"A record in {self.topic}")
            if kind == "table":
                self.generations[name] = Generation.from_json(stored)
            elif kind == "schema":
                self.schemas[name] = TableSchema.from_json(stored["schema"])
            elif kind == "server":
                self.servers.add(name)
        except (ValueError, KeyError, TypeError):
            raise Stop(
                f"{self.topic} holds a record that `relay cdc` did not write. Keep other producers off that "
                "topic, delete it, and run `relay resnapshot --all`."
            ) from None


def _message(key: str, body: dict[str, Any]) -> Message:
    return key.encode(), orjson.dumps({"version": FORMAT_VERSION, **body})


def _refuse_newer(version: int, subject: str) -> None:
    if version > FORMAT_VERSION:
        raise Stop(f"{subject} has format {version}, from a later release. Upgrade outbox-relay.")
