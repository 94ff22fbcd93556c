"""How far --drain has to get. It does no I/O."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from relay.sink.applier import Partition, PartitionOffsets
from relay.sink.runtime.discovery import Topic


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
