"""The position of `relay cdc`. What it knows of each table is in the schema topic, so this stays small."""

from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from relay.binlog.position import StreamPosition
from relay.kafka.position import DECODERS_BY_KIND
from relay.kafka.source import Position
from relay.stored import validate, versioned

_VERSION = 1


class Cursor(TypedDict):
    """How far a table's snapshot has come."""

    generation: int
    after: list[Any]
    rows: int


@dataclass(frozen=True)
class CapturePosition:
    # None until a relay has chosen where to start.
    stream: dict[str, Any] | None = None
    database: str | None = None
    # Counts the writes to the schema topic that belong before this position.
    revision: int | None = None
    # By topic, for snapshots that are partly published.
    cursors: dict[str, Cursor] = field(default_factory=dict)
    # How many tables wait for a snapshot or for a look at their columns. None where it is not known yet.
    due: int | None = None
    # What `relay resnapshot` has asked for: these topics, or all.
    requested: list[str] = field(default_factory=list)
    requested_all: bool = False

    def encode(self) -> Position:
        return {"version": _VERSION, **vars(self)}

    @classmethod
    def decode(cls, stored: Position | None) -> Self:
        if stored is None:
            return cls()
        fields = versioned(stored, _VERSION, "The position")
        found = validate(cls, fields, required="stream database revision cursors due requested requested_all")
        if found.stream is not None:
            StreamPosition.from_json(found.stream)
        return found


DECODERS_BY_KIND["cdc"] = CapturePosition.decode
