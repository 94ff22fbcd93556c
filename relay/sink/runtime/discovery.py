"""Which topics a sink's patterns match, and what Kafka holds of them."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec

from relay.core.kafka_names import is_reserved_topic
from relay.kafka.admin import Admin
from relay.kafka.offsets import find_offsets
from relay.kafka.topic_ids import topic_id
from relay.sink.applier import Partition, PartitionOffsets
from relay.sink.settings import SinkSettings


class Topic(NamedTuple):
    id: str
    partitions: int


def matches(topic: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(topic, pattern) for pattern in patterns)


def wanted(topic: str, settings: SinkSettings) -> bool:
    """Kafka's and the relays' own topics are read only when they are named in full."""
    if topic == settings.dead_letter_topic_name or matches(topic, settings.excluded):
        return False
    return topic in settings.patterns or (not is_reserved_topic(topic) and matches(topic, settings.patterns))


def describe(admin: Admin, names: Collection[str]) -> dict[str, Topic]:
    """Leaves out those that have been deleted."""
    found = admin.describe_all(names)
    return {name: Topic(topic_id(each), len(each.partitions)) for name, each in found.items()}


def read_offsets(admin: Admin, known: Mapping[str, Topic]) -> dict[Partition, PartitionOffsets]:
    if not known:
        return {}
    partitions = {name: range(topic.partitions) for name, topic in known.items()}
    firsts = find_offsets(admin, partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
    ends = find_offsets(admin, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
    return {
        each: PartitionOffsets(*each, known[each[0]].id, first, ends[each]) for each, first in firsts.items()
    }
