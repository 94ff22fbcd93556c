"""An operator's changes to the binlog position. They work while the relay runs, too."""

from dataclasses import replace

from relay.binlog.position import (
    FileOffset,
    StartAt,
    StreamPosition,
    current_position,
    order,
    position_at,
)
from relay.cdc.position import CapturePosition
from relay.cdc.settings import KIND
from relay.errors import Stop
from relay.kafka.cluster import Cluster
from relay.kafka.rewrite import rewrite_position, stored_position
from relay.kafka.source import Position
from relay.mysql.database import Database


def stream_position(cluster: Cluster, name: str) -> StreamPosition:
    stored = stored_position(cluster, name, KIND)
    return _stream_of(stored.position if stored else None, name)


def set_position(
    database: Database, cluster: Cluster, name: str, start: StartAt | None, *, snapshot: bool
) -> StreamPosition:
    """`start` is None for the server's current end."""
    with database.connect() as session:
        target = StreamPosition.from_json(position_at(session, start) if start else current_position(session))

    def move(stored: Position | None) -> Position:
        position = CapturePosition.decode(stored)
        moved = replace(target, moved=snapshot and position.stream is not None)
        return replace(position, stream=moved.to_json()).encode()

    return _stream_of(rewrite_position(cluster, name, KIND, move), name)


def skip(cluster: Cluster, name: str, at: FileOffset, table: str | None) -> None:
    def add(stored: Position | None) -> Position:
        stream = _stream_of(stored, name)
        if at.file.rpartition(".")[0] != stream.file.rpartition(".")[0] or order(*at) < order(
            stream.file, stream.offset
        ):
            raise Stop(
                f"{name} stands at {stream.file}:{stream.offset}, so {at} is not ahead of it. "
                "Start the relay, and use the command that its error gives."
            )
        skips = [each for each in stream.skips if each != [*at, table]] + [[*at, table]]
        return replace(CapturePosition.decode(stored), stream=replace(stream, skips=skips).to_json()).encode()

    rewrite_position(cluster, name, KIND, add)


def _stream_of(stored: Position | None, name: str) -> StreamPosition:
    if (stream := CapturePosition.decode(stored).stream) is None:
        raise Stop(f"No `relay cdc` named {name} has stored a position. `relay status` lists the names.")
    return StreamPosition.from_json(stream)
