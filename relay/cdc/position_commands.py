"""An operator's changes to the binlog position. They work while the relay runs, too."""

from dataclasses import replace

from relay.binlog.position import (
    FileOffset,
    StartAt,
    StreamPosition,
    current_position,
    position_at,
)
from relay.cdc.generations.schema_topics import read_schema_topic
from relay.cdc.position import CapturePosition
from relay.cdc.settings import KIND
from relay.cdc.unlogged import executed_gtids
from relay.core.errors import Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.publish.rewrite import rewrite_position, stored_position
from relay.publish.source import Position

_AS_TOLD = "Start the relay, and use the command that its error gives."


def stream_position(cluster: Cluster, name: str) -> StreamPosition:
    stored = stored_position(cluster, name, KIND)
    return _stream_of(stored.position if stored else None, name)


def set_position(
    database: Database, cluster: Cluster, name: str, start: StartAt | None, *, snapshot: bool
) -> StreamPosition:
    """`start` is None for the server's current end."""
    with database.connect() as session:
        target = StreamPosition.from_json(position_at(session, start) if start else current_position(session))
        accepted = executed_gtids(session)

    def move(stored: Position | None) -> Position:
        position = CapturePosition.decode(stored)
        # The schema topic still shows a relay whose position is gone.
        has_run = position.stream or read_schema_topic(Admin(cluster), name, settled=True).servers
        moved = replace(target, moved=snapshot and bool(has_run))
        return replace(position, stream=moved.to_json(), stopped_at=None, accepted_gtids=accepted).encode()

    return _stream_of(rewrite_position(cluster, name, KIND, move), name)


def skip(cluster: Cluster, name: str, at: FileOffset, table: str | None) -> None:
    def add(stored: Position | None) -> Position:
        stream, position = _stream_of(stored, name), CapturePosition.decode(stored)
        if position.stopped_at != str(at):
            state = f"stopped at {position.stopped_at}, not" if position.stopped_at else "has not stopped"
            raise Stop(f"{name} {state} at {at}. {_AS_TOLD}")
        skips = [each for each in stream.skips if each != [*at, table]] + [[*at, table]]
        return replace(position, stream=replace(stream, skips=skips).to_json()).encode()

    rewrite_position(cluster, name, KIND, add)


def skip_event(cluster: Cluster, name: str, event_id: str) -> None:
    def add(stored: Position | None) -> Position:
        position = CapturePosition.decode(stored)
        if not position.outboxes:
            raise Stop(f"{name} has not stopped at an outbox event. {_AS_TOLD}")
        return replace(position, skipped_events=sorted({*position.skipped_events, event_id})).encode()

    rewrite_position(cluster, name, KIND, add)


def accept_loss(cluster: Cluster, name: str, table: str) -> None:
    def accept(stored: Position | None) -> Position:
        position = CapturePosition.decode(stored)
        due = [sent for *each, sent in position.outboxes if ".".join(each) == table and sent.is_due]
        if not due:
            raise Stop(f"{name} has not stopped over lost events of {table}. {_AS_TOLD}")
        due[0].is_loss_accepted = True
        return position.encode()

    rewrite_position(cluster, name, KIND, accept)


def _stream_of(stored: Position | None, name: str) -> StreamPosition:
    if (stream := CapturePosition.decode(stored).stream) is None:
        raise Stop(f"No `relay cdc` named {name} has stored a position. `relay status` lists the names.")
    return StreamPosition.from_json(stream)
