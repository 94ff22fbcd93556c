"""What generations need from Kafka: each data topic's identity, its partitions and where those end."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec, TopicDescription

from relay.cdc.generations.schema_topics import require_sole_writer
from relay.cdc.generations.state import GenerationState, Offsets
from relay.core.errors import Retry
from relay.kafka.admin import Admin
from relay.kafka.offsets import find_offsets
from relay.kafka.topic_ids import topic_id
from relay.model.generation import Generation, data_topic

# Wait this long, so that a rival relay's claim on the same topic is committed and visible.
_RIVAL_SECONDS = 5.0


class Extent(NamedTuple):
    topic_id: str
    # By partition, the offset that comes next.
    ends: Offsets


class DataTopics:
    """Each method blocks on Kafka, and asks about all its topics at once.

    It raises `Retry` if a topic was deleted or gained partitions under a live generation, and `Stop` if
    another relay writes the topic. Topics are given as generations name them, so they may be shares.
    """

    def __init__(self, admin: Admin, relay_name: str) -> None:
        self._admin = admin
        self._relay_name = relay_name
        # When this relay last claimed a topic. None once it has looked for rivals since.
        self._claimed_at: float | None = time.monotonic()

    def open(self, topics: list[str], claimed: list[str], written: list[Generation]) -> dict[str, Extent]:
        """Creates the `topics` that are missing, and says where new generations start in them.

        `claimed` are those that this relay did not have until now. `written` are the earlier generations
        that its producer has written to, and so may still know the topic as it was then.
        """
        if claimed:
            require_sole_writer(self._admin, self._relay_name, self._describe(claimed))
            self._claimed_at = time.monotonic()
        found = _by_share(topics, self._admin.ensure_all(_whole(topics)))
        _require_same_topics(written, found)
        return self._extents(found)

    def extents(self, generations: list[GenerationState]) -> dict[str, Extent]:
        """Leaves out the deleted topic of a generation that is ending."""
        found = self._describe([each.topic for each in generations])
        _require_same_topics([each for each in generations if each.is_live], found)
        return self._extents(found)

    def check(self, generations: Collection[Generation]) -> None:
        topics = [each.topic for each in generations]
        _require_same_topics(generations, self._describe(topics))
        if self._claimed_at is not None and time.monotonic() - self._claimed_at > _RIVAL_SECONDS:
            require_sole_writer(self._admin, self._relay_name, topics)
            self._claimed_at = None

    def _describe(self, topics: list[str]) -> dict[str, TopicDescription]:
        return _by_share(topics, self._admin.describe_all(_whole(topics)))

    def _extents(self, found: Mapping[str, TopicDescription]) -> dict[str, Extent]:
        partitions = {data_topic(name): range(len(each.partitions)) for name, each in found.items()}
        ends = find_offsets(self._admin, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return {
            name: Extent(topic_id(description), tuple(ends[topic, each] for each in partitions[topic]))
            for name, description in found.items()
            for topic in [data_topic(name)]
        }


def _whole(topics: list[str]) -> list[str]:
    return list(dict.fromkeys(map(data_topic, topics)))


def _by_share(topics: list[str], found: Mapping[str, TopicDescription]) -> dict[str, TopicDescription]:
    return {each: found[data_topic(each)] for each in topics if data_topic(each) in found}


def change_of_topic(generation: Generation, description: TopicDescription | None) -> str | None:
    """What has happened to the topic that breaks the generation's order or its offsets, if anything."""
    if description is None or topic_id(description) != generation.topic_id:
        return "its topic was deleted"
    return "its topic gained partitions" if len(description.partitions) != len(generation.starts) else None


def _require_same_topics(generations: Collection[Generation], found: Mapping[str, TopicDescription]) -> None:
    # A running producer may learn of such a change late. The retry makes a new one, which knows at once.
    for generation in generations:
        if change := change_of_topic(generation, found.get(generation.topic)):
            raise Retry(f"{generation} needs a new generation, because {change}.")
