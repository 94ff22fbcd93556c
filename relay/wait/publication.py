"""The first half of a wait: a relay publishes the source's commits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from relay.binlog.position import End, has_gtids, has_reached, server_end
from relay.binlog.protocol.gtid import GtidSet
from relay.cdc.generations.schema_topics import read_schema_topic
from relay.cdc.generations.state import GenerationState, stored_states
from relay.cdc.position import CapturePosition
from relay.cdc.settings import KIND
from relay.cdc.unlogged import executed_gtids
from relay.core.kafka_names import position_topic
from relay.kafka.admin import Admin
from relay.kafka.offsets import Partitions
from relay.model.generation import Generation, schema_topic
from relay.mysql.session import Session
from relay.publish.position import read_position
from relay.sink.state import Published


class Obstacle(NamedTuple):
    cause: str
    # The relay or the sink whose status may say more.
    service: str | None = None
    # The topic on which a sink is behind.
    topic: str = ""


@dataclass(frozen=True)
class Goal:
    """What the source had committed."""

    end: End
    gtids: GtidSet | None

    @classmethod
    def of(cls, source: Session) -> Self:
        gtids = GtidSet.parse(executed_gtids(source) or "") if has_gtids(source) else None
        return cls(server_end(source), gtids)

    def is_within(self, stream: dict[str, Any]) -> bool:
        if stream["server"] == self.end.server:
            return has_reached(stream, self.end)
        # The relay may read a replica of the server that the application writes to.
        return bool(self.gtids and stream["gtids"] and not self.gtids - GtidSet.parse(stream["gtids"]))


class Publication:
    """Follows one relay. `advance` asks Kafka, but does not wait for anything to happen there."""

    def __init__(self, admin: Admin, name: str, goal: Goal, is_wanted: Callable[[Generation], bool]) -> None:
        self._admin = admin
        self._name = name
        self._goal = goal
        self._is_wanted = is_wanted
        # By topic: the generations whose committed records hold all that the goal asks for.
        self.tables: dict[str, Published] = {}
        # Where the schema topic ended once the position had reached the goal.
        self._schema_end: int | None = None
        # By topic: the lowest generation that can hold the goal. None until the schema topic has been read.
        self._least: dict[str, int] | None = None
        # By topic: its end when it was last read, and what stood in the way then.
        self._last_look: dict[str, tuple[int, Obstacle | None]] = {}

    def advance(self) -> Obstacle | None:
        """None once `tables` is complete."""
        if self._schema_end is None:
            if obstacle := self._look(position_topic(self._name), 1):
                return obstacle
            # Kafka shows a commit on each partition at its own moment, so this end counts open transactions.
            self._schema_end = self._end(schema_topic(self._name), settled=False)
        return self._look(schema_topic(self._name), self._schema_end)

    def _look(self, topic: str, least_end: int) -> Obstacle | None:
        """Reads the topic again only if it has grown."""
        is_position = topic == position_topic(self._name)
        end = self._end(topic, settled=True)
        if end < least_end:
            doing = "stored no position" if is_position else "not finished a commit"
            return self._obstacle(f"The relay {self._name} has {doing} in {self._admin.cluster}.")
        if topic not in self._last_look or self._last_look[topic][0] != end:
            self._last_look[topic] = end, self._check_position() if is_position else self._check_tables()
        return self._last_look[topic][1]

    def _end(self, topic: str, *, settled: bool) -> int:
        exists = topic in self._last_look or self._admin.describe(topic)
        return Partitions(self._admin, topic, [0]).end(settled=settled)[0] if exists else 0

    def _check_position(self) -> Obstacle | None:
        stored = read_position(self._admin, self._name, KIND)
        position, end = CapturePosition.decode(stored.position if stored else None), self._goal.end
        relay, stream = f"The relay {self._name}", position.stream
        if position.requested or position.requested_all:
            return self._obstacle(f"{relay} has not begun the snapshots that were asked for.")
        if stream is None or stream.get("moved") or (position.due is None and self._goal.is_within(stream)):
            return self._obstacle(f"{relay} has not finished starting.")
        if self._goal.is_within(stream):
            return None
        if stream["server"] != end.server:
            lack = "lacks some of its GTIDs" if self._goal.gtids else "the two compare only by GTIDs"
            return self._obstacle(f"{relay} reads the server {stream['server']}, not the source, and {lack}.")
        return self._obstacle(
            f"{relay} has come to {stream['file']}:{stream['offset']}, "
            f"and the source was at {end.file}:{end.offset}."
        )

    def _check_tables(self) -> Obstacle | None:
        contents = read_schema_topic(self._admin, self._name, settled=True)
        generations = list(filter(self._is_wanted, stored_states(contents)))
        if self._least is None:
            # A stale generation lacks changes, which only the next one's snapshot brings.
            self._least = {
                each.topic: each.number + bool(each.stale and each.is_live) for each in generations
            }
        obstacles = []
        for generation in generations:
            if generation.topic in self.tables or generation.topic not in self._least:
                continue
            if cause := _why_incomplete(generation, self._least[generation.topic]):
                obstacles.append(self._obstacle(cause))
            else:
                schemas = tuple(contents.schemas[each] for each in generation.schema_ids)
                self.tables[generation.topic] = Published(self._name, generation, schemas)
        return next(iter(obstacles), None)

    def _obstacle(self, cause: str) -> Obstacle:
        return Obstacle(cause, self._name)


def _why_incomplete(generation: GenerationState, least: int) -> str | None:
    if generation.ended:
        return None
    if generation.number < least:
        return f"{generation} waits for a new snapshot, because {generation.stale}."
    if generation.needs_rows:
        return f"A snapshot of {generation} is in progress, because {generation.cause}."
    if generation.needs_columns or generation.needs_seal:
        return f"The relay has not finished describing {generation}."
    return None
