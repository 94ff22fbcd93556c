"""Lists consumer groups, shows their lag, and moves their offsets."""

from collections import defaultdict
from dataclasses import dataclass

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ConsumerGroupDescription

from relay.errors import BadInput, Stop
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import translate, translated
from relay.kafka.offsets import Offsets, Partitions
from relay.kafka.topics import Topics


@dataclass(frozen=True)
class GroupSummary:
    name: str
    state: str
    protocol: str


@dataclass(frozen=True)
class Member:
    id: str
    client_id: str
    instance_id: str | None
    host: str


@dataclass(frozen=True)
class PartitionLag:
    topic: str
    partition: int
    # None where the group has committed nothing.
    offset: int | None
    # None where the partition is gone or has no leader.
    end_offset: int | None
    # In offsets, as Kafka counts it: transaction markers are included.
    lag: int | None
    member: str | None


@dataclass(frozen=True)
class GroupDetails:
    name: str
    state: str
    lag: int
    members: list[Member]
    partitions: list[PartitionLag]


def list_groups(topics: Topics) -> list[GroupSummary]:
    with translated(str(topics.cluster)):
        answer = topics.admin.list_consumer_groups(request_timeout=REQUEST_TIMEOUT).result()
    # A broker that did not answer would otherwise just look as if it had no groups.
    for error in answer.errors:
        raise translate(error, str(topics.cluster))
    groups = [
        GroupSummary(each.group_id, each.state.name.lower(), each.type.name.lower()) for each in answer.valid
    ]
    return sorted(groups, key=lambda group: group.name)


def describe_group(topics: Topics, group: str) -> GroupDetails | None:
    """None if there is no such group."""
    description = _description(topics, group)
    committed = committed_offsets(topics, group)
    if description is None or (description.state.name == "DEAD" and not committed):
        return None
    owners: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for member in description.members:
        for each in member.assignment.topic_partitions:
            owners[each.topic][each.partition] = member.member_id
    partitions = [
        lag
        for topic in sorted(committed.keys() | owners.keys())
        for lag in _lags(topics, topic, committed.get(topic, {}), owners[topic])
    ]
    members = [
        Member(each.member_id, each.client_id, each.group_instance_id, each.host.lstrip("/"))
        for each in description.members
    ]
    lag = sum(each.lag or 0 for each in partitions)
    return GroupDetails(group, description.state.name.lower(), lag, members, partitions)


def committed_offsets(topics: Topics, group: str) -> dict[str, Offsets]:
    """By topic."""
    with translated(_place(topics, group)):
        question = ConsumerGroupTopicPartitions(group)
        answers = topics.admin.list_consumer_group_offsets([question], request_timeout=REQUEST_TIMEOUT)
        found = answers[group].result().topic_partitions
    offsets: dict[str, Offsets] = {}
    for each in found:
        if each.error:
            raise translate(each.error, _place(topics, group))
        if each.offset >= 0:
            offsets.setdefault(each.topic, {})[each.partition] = each.offset
    return offsets


def set_offsets(topics: Topics, group: str, offsets: dict[str, Offsets]) -> None:
    """Kafka allows this only while the group has no members."""
    moves = [TopicPartition(topic, *move) for topic, each in offsets.items() for move in each.items()]
    with translated(_place(topics, group)):
        try:
            request = ConsumerGroupTopicPartitions(group, moves)
            answers = topics.admin.alter_consumer_group_offsets([request], request_timeout=REQUEST_TIMEOUT)
            for each in answers[group].result().topic_partitions:
                if each.error:
                    raise KafkaException(each.error)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID:
                raise Stop(f"The group {group} has live members. Stop them, then move its offsets.") from None
            raise


def group_name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise BadInput(f"{text!r} cannot be a group's name. Use printable characters.")
    return text


def _description(topics: Topics, group: str) -> ConsumerGroupDescription | None:
    with translated(_place(topics, group)):
        try:
            answers = topics.admin.describe_consumer_groups([group], request_timeout=REQUEST_TIMEOUT)
            description: ConsumerGroupDescription = answers[group].result()
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            raise
    return description


def _lags(topics: Topics, topic: str, committed: Offsets, owners: dict[int, str]) -> list[PartitionLag]:
    description = topics.describe(topic)
    led = [each.id for each in description.partitions if each.leader] if description else []
    ends = Partitions(topics, topic, led).end() if led else {}
    lags = []
    for partition in sorted(committed.keys() | owners.keys()):
        offset, end = committed.get(partition), ends.get(partition)
        lag = None if offset is None or end is None else max(end - offset, 0)
        lags.append(PartitionLag(topic, partition, offset, end, lag, owners.get(partition)))
    return lags


def _place(topics: Topics, group: str) -> str:
    return f"{topics.cluster}, group {group}"
