"""Asks Kafka about many data topics at once: their identity, their partitions and where those end."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec, TopicDescription

from relay.errors import Retry
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import translate
from relay.kafka.topics import Topics
from relay.records.generation import Generation


class Extent(NamedTuple):
    topic_id: str
    # By partition, the offset that comes next.
    ends: tuple[int, ...]


def change_of_topic(generation: Generation, description: TopicDescription | None) -> str | None:
    """What has happened to the topic that breaks the generation's order or its offsets, if anything."""
    if description is None or str(description.topic_id) != generation.topic_id:
        return "its topic was deleted"
    return "its topic gained partitions" if len(description.partitions) != len(generation.starts) else None


def require_same_topics(generations: Collection[Generation], found: Mapping[str, TopicDescription]) -> None:
    # A producer learns of such a change when it likes. Only a new one is sure to know.
    for generation in generations:
        if change := change_of_topic(generation, found.get(generation.topic)):
            raise Retry(f"{generation} needs a new generation, because {change}.")


def extents(topics: Topics, found: Mapping[str, TopicDescription]) -> dict[str, Extent]:
    partitions = {name: range(len(each.partitions)) for name, each in found.items()}
    ends = _ends(topics, [TopicPartition(name, each) for name in found for each in partitions[name]])
    return {
        name: Extent(str(description.topic_id), tuple(ends[name, each] for each in partitions[name]))
        for name, description in found.items()
    }


def _ends(topics: Topics, partitions: list[TopicPartition]) -> dict[tuple[str, int], int]:
    ends = {}
    latest: OffsetSpec = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    deadline = time.monotonic() + REQUEST_TIMEOUT
    while partitions:
        answers = topics.admin.list_offsets(
            dict.fromkeys(partitions, latest),
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_TIMEOUT,
        )
        partitions = []
        for each, answer in answers.items():
            try:
                ends[each.topic, each.partition] = answer.result().offset
            except KafkaException as exception:
                # A new partition's leader is named a moment before it serves.
                failure = translate(exception.args[0], f"{topics.cluster}, topic {each.topic}")
                if not isinstance(failure, Retry) or time.monotonic() > deadline:
                    raise failure from None
                partitions.append(each)
        if partitions:
            time.sleep(0.02)
    return ends
