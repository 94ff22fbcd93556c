"""The position of `relay cdc`. What it knows of each table is in the schema topic, so this stays small."""

from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import msgspec

from relay.binlog.position import StreamPosition
from relay.cdc.ddl.online_change import OnlineChange
from relay.cdc.outbox.sent_events import SentEvents
from relay.core.stored import Count, validate, versioned
from relay.formats.transaction_metadata import OpenTransaction
from relay.publish.position import DECODERS_BY_KIND
from relay.publish.source import Position

# 2 is written only while events are sent from an outbox table, which a reader of 1 would leave undone.
# 3 is written while batches are numbered. A reader of 2 would add records without numbers to a generation
# that promises them.
_VERSION = 3
_REQUIRED = ("stream", "database", "revision", "cursors", "due", "requested", "requested_all")


class Cursor(TypedDict):
    """How far a table's snapshot has come."""

    generation: int
    after: list[Any]
    rows: int


class Repair(TypedDict):
    """The keys of a table's rows that are still to be published again, in `json` values."""

    topic: str
    generation: int
    keys: list[list[Any]]


class CascadeProgress(TypedDict):
    """How far the cascade of the stream's next event is published."""

    # The event's place in the binlog, and the CRC-32 of its rows.
    place: int
    checksum: int
    # For each table: its database, its name and a number of rows.
    rows: list[tuple[str, str, Count]]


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
    # What `relay verify --repair` has asked for.
    repairs: list[Repair] = field(default_factory=list)
    # The runs of gh-ost and pt-online-schema-change that are under way.
    online_changes: list[OnlineChange] = field(default_factory=list)
    # The server's GTIDs when the relay took it as it was, which need not come through the binlog.
    accepted_gtids: str | None = None
    # The transaction at which the stream has stopped, as FILE:OFFSET. `relay skip` takes no other.
    stopped_at: str | None = None
    # For each outbox table: its database, its name and what has been published of it.
    outboxes: list[tuple[str, str, SentEvents]] = field(default_factory=list)
    # The ids of the outbox events that `relay skip` has asked to leave out.
    skipped_events: list[str] = field(default_factory=list)
    # No batch so far has a higher number. None where batches are not numbered.
    batch: Count | None = None
    # The first batch of the span that has not ended yet. See `BatchMark`.
    span_start: Count | None = None
    cascade: CascadeProgress | None = None
    # The checksum of the schema topic's foreign keys, if they include all that are in force here.
    foreign_keys: int | None = None
    # With --transaction-metadata, the counts of a transaction that is published in part. `Reshaping` sets it.
    transaction: OpenTransaction | None = None

    @property
    def is_inside_transaction(self) -> bool:
        return bool(self.cascade or (self.stream and self.stream.get("partial")))

    def encode(self) -> Position:
        outboxes = [[database, table, msgspec.to_builtins(sent)] for database, table, sent in self.outboxes]
        is_recovering = any(sent.is_recovering for *_, sent in self.outboxes)
        fields = vars(self) | {
            "online_changes": msgspec.to_builtins(self.online_changes),
            "outboxes": outboxes,
            "transaction": msgspec.to_builtins(self.transaction),
        }
        # It is written with every batch, so a field that is rarely set is left out until it is.
        kept = {name: value for name, value in fields.items() if name in _REQUIRED or value not in (None, [])}
        return {"version": 3 if self.batch else 2 if is_recovering else 1, **kept}

    @classmethod
    def decode(cls, stored: Position | None) -> Self:
        if stored is None:
            return cls()
        fields = versioned(stored, _VERSION, "The position")
        found = validate(cls, fields, required=" ".join(_REQUIRED))
        if found.stream is not None:
            StreamPosition.from_json(found.stream)
        return found


DECODERS_BY_KIND["cdc"] = CapturePosition.decode
