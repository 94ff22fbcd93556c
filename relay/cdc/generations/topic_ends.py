"""Asks Kafka about many data topics at once: their identity, their partitions and where those end."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec, TopicDescription

from relay.core.errors import Retry
from relay.kafka.offsets import find_offsets
from relay.kafka.topic_ids import topic_id
from relay.kafka.topics import Admin
from relay.model.generation import Generation


class Extent(NamedTuple):
    topic_id: str
    # By partition, the offset that comes next.
    ends: tuple[int, ...]


def change_of_topic(generation: Generation, description: TopicDescription | None) -> str | None:
    """What has happened to the topic that breaks the generation's order or its offsets, if anything."""
    if description is None or topic_id(description) != generation.topic_id:
        return "its topic was deleted"
    return "its topic gained partitions" if len(description.partitions) != len(generation.starts) else None


def require_same_topics(generations: Collection[Generation], found: Mapping[str, TopicDescription]) -> None:
    # A producer learns of such a change when it likes. Only a new one is sure to know.
    for generation in generations:
        if change := change_of_topic(generation, found.get(generation.topic)):
            raise Retry(f"{generation} needs a new generation, because {change}.")


def extents(topics: Admin, found: Mapping[str, TopicDescription]) -> dict[str, Extent]:
    partitions = {name: range(len(each.partitions)) for name, each in found.items()}
    ends = find_offsets(topics, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
    return {
        name: Extent(topic_id(description), tuple(ends[name, each] for each in partitions[name]))
        for name, description in found.items()
    }
