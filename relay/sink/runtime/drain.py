"""How far --drain has to get."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from relay.core.errors import RelayError
from relay.kafka.admin import Admin
from relay.sink.applier import Partition, PartitionOffsets
from relay.sink.errors import Parked
from relay.sink.runtime.discovery import Topic
from relay.sink.runtime.parking import CATCHING_UP
from relay.telemetry.status import HealthLimits, assess
from relay.telemetry.status_store import StatusStore


@dataclass(frozen=True)
class DrainGoal:
    # What Kafka held at the start.
    ends: Mapping[Partition, PartitionOffsets]

    def attainable(
        self, known: Mapping[str, Topic], parked: Collection[str], unfinished: Collection[Partition]
    ) -> "DrainGoal":
        """Leaves out deleted and parked topics, and partitions that wait for the rest of a transaction."""
        ids = {name: topic.id for name, topic in known.items() if name not in parked}
        return DrainGoal(
            {
                partition: found
                for partition, found in self.ends.items()
                if ids.get(found.topic) == found.topic_id and partition not in unfinished
            }
        )

    def is_ahead_of(self, offsets: Mapping[Partition, int]) -> bool:
        return any(each in self.ends and at < self.ends[each].end for each, at in offsets.items())


class ParkedElsewhere:
    """The tables that the group's other members have parked. Only their status shows those."""

    def __init__(self, admin: Admin, name: str) -> None:
        self._admin = admin
        self._name = name
        self._statuses = StatusStore()
        self.errors: list[Parked] = []

    def refresh(self, topics: Collection[str]) -> None:
        """`topics` are those of the other members."""
        self.errors = []
        # A sink need not be allowed to read the status topic.
        with suppress(RelayError):
            statuses = assess(self._statuses.read(self._admin), time.time(), HealthLimits()) if topics else []
            self.errors = [
                Parked(topic, cause)
                for status in statuses
                if status.name == self._name
                for topic, (_, cause) in status.parked.items()
                if topic in topics and cause != CATCHING_UP
            ]
