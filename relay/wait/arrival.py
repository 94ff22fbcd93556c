"""The second half of a wait: a sink applies what has been published."""

from collections.abc import Collection, Mapping

from relay.core.kafka_names import client_name
from relay.kafka.admin import Admin
from relay.model.generation import Generation
from relay.model.sink_tables import DEAD_LETTERS, OFFSETS
from relay.mysql.session import Session
from relay.sink.runtime.discovery import describe, read_offsets
from relay.sink.state import Mirror, Published, read_identity, stored_mirrors
from relay.wait.publication import Obstacle

# By group, topic and topic id, and then by partition.
_Applied = dict[tuple[str, str, str], dict[int, int]]


class Arrival:
    """Making one notes where the tables' topics end. `advance` reads the target, and does not wait."""

    def __init__(self, admin: Admin, target: Session, tables: Collection[Published]) -> None:
        self._target = target
        self._pending = {each.generation.topic: each for each in tables}
        # By topic and partition. A topic that was deleted, or created again, has none.
        self._ends: dict[str, dict[int, int]] = {topic: {} for topic in self._pending}
        live = [topic for topic, each in self._pending.items() if not each.generation.ended]
        for (topic, partition), offsets in read_offsets(admin, describe(admin, live)).items():
            if offsets.topic_id == self._pending[topic].generation.topic_id:
                self._ends[topic][partition] = offsets.end

    def advance(self) -> Obstacle | None:
        """None once the mirror has it all."""
        target = self._target
        if not read_identity(target):
            return Obstacle(f"No sink has run in {target.place}.")
        # One view, since a mirror that is built again has its offsets turned back.
        with target.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"):
            mirrors = {mirror.topic: mirror for mirror in stored_mirrors(target)}
            applied = self._applied()
            dead = target.rows(
                f"SELECT group_id, topic, partition_id, record_offset FROM {DEAD_LETTERS} WHERE topic IN %s",
                [list(self._pending) or [""]],
            )
        blocked = {(group, topic) for group, topic, n, offset in dead if offset < self._ends[topic].get(n, 0)}
        # The likely keeper of a table that has no mirror yet.
        group = next((group for group, _, _ in applied), "")
        obstacles = {}
        for topic, wanted in self._pending.items():
            mirror = mirrors.get(topic)
            if cause := self._why_behind(wanted, mirror, applied, blocked):
                sink = (mirror.group if mirror else group).removeprefix(client_name(""))
                obstacles[topic] = Obstacle(cause, sink, topic)
        self._pending = {topic: self._pending[topic] for topic in obstacles}
        return next(iter(obstacles.values()), None)

    def _applied(self) -> _Applied:
        applied: _Applied = {}
        for group, topic, topic_id, partition, offset in self._target.rows(
            f"SELECT group_id, topic, topic_id, partition_id, next_offset FROM {OFFSETS}"
        ):
            applied.setdefault((group, topic, topic_id), {})[partition] = offset
        return applied

    def _why_behind(
        self, wanted: Published, mirror: Mirror | None, applied: _Applied, blocked: set[tuple[str, str]]
    ) -> str | None:
        table = wanted.generation
        if mirror is None:
            if table.ended or not wanted.schemas:
                return None
            return f"{self._target.place} has no mirror of {table} yet."
        generation, is_later = mirror.generation, mirror.generation.number > table.number
        if mirror.filling:
            return f"The sink is loading a snapshot of {table}, because {generation.cause}."
        if mirror.published.progress < wanted.progress or (generation.ended and mirror.phase != "ended"):
            return f"The sink has not followed the latest change to the table {table}."
        if mirror.phase == "ended":
            return None
        # A generation that began after the goal holds it as soon as it is whole.
        ends = dict(enumerate(generation.whole_at or ())) if is_later else self._ends[table.topic]
        if not ends:
            return f"{table} waits for a snapshot." if is_later else f"{table.topic} has been deleted."
        if _is_short_of(generation, applied.get((mirror.group, mirror.topic, generation.topic_id), {}), ends):
            return f"The sink has not applied the latest changes to {table}."
        if (mirror.group, mirror.topic) in blocked:
            return f"A change to {table} is a dead letter, which is not applied until it is retried."
        return None


def _is_short_of(generation: Generation, reached: Mapping[int, int], ends: Mapping[int, int]) -> bool:
    starts = dict(enumerate(generation.starts))
    return any(max(reached.get(each, 0), starts.get(each, 0)) < end for each, end in ends.items())
