"""Lists consumer groups, shows their lag, and moves their offsets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConsumerGroupDescription, MemberDescription

from relay.core.errors import BadInput, Stop
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import patiently, translate, translated
from relay.kafka.offsets import Offsets, Partitions, partitions_of
from relay.kafka.topics import Admin

_STOP_THEM = "Stop them first."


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


@dataclass(frozen=True)
class Move:
    topic: str
    partition: int
    offset: int | None
    new_offset: int


@dataclass(frozen=True)
class Destination:
    to_earliest: bool
    to_latest: bool
    to_offset: int | None
    to_time: datetime | None
    shift_by: int | None

    def __post_init__(self) -> None:
        if sum(value is not None and value is not False for value in vars(self).values()) != 1:
            raise BadInput("Give one of --to-earliest, --to-latest, --to-offset, --to-time and --shift-by.")

    def find(self, partitions: Partitions, committed: Offsets) -> Offsets:
        if self.to_offset is not None:
            return partitions.at_offset(self.to_offset)
        if self.to_time is not None:
            return partitions.at_time(self.to_time)
        first, end = partitions.first(), partitions.end()
        if self.shift_by is None:
            return first if self.to_earliest else end
        if unknown := sorted(first.keys() - committed.keys()):
            raise BadInput(
                f"The group has no offset to shift in partition {unknown[0]} of {partitions.topic}. "
                "Choose another with --partition."
            )
        return {each: min(max(committed[each] + self.shift_by, first[each]), end[each]) for each in first}


def list_groups(topics: Admin) -> list[GroupSummary]:
    with translated(str(topics.cluster)):
        answer = topics.admin.list_consumer_groups(request_timeout=REQUEST_TIMEOUT).result()
    # A broker that did not answer would otherwise just look as if it had no groups.
    for error in answer.errors:
        raise translate(error, str(topics.cluster))
    groups = [
        GroupSummary(each.group_id, each.state.name.lower(), each.type.name.lower()) for each in answer.valid
    ]
    return sorted(groups, key=lambda group: group.name)


def describe_group(topics: Admin, group: str) -> GroupDetails | None:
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


def committed_offsets(topics: Admin, group: str) -> dict[str, Offsets]:
    """By topic."""
    offsets: dict[str, Offsets] = {}
    for each in _committed(topics, group):
        offsets.setdefault(each.topic, {})[each.partition] = each.offset
    return offsets


def offset_notes(topics: Admin, group: str, topic: str) -> set[str]:
    """The metadata that was committed with the offsets."""
    return {each.metadata or "" for each in _committed(topics, group) if each.topic == topic}


def group_members(topics: Admin, group: str) -> list[MemberDescription]:
    description = patiently(lambda: _description(topics, group), REQUEST_TIMEOUT)
    return list(description.members) if description else []


def require_unused(topics: Admin, group: str, fix: str = _STOP_THEM) -> None:
    if group_members(topics, group):
        raise _in_use(group, fix)


def set_offsets(topics: Admin, group: str, offsets: dict[str, Offsets], note: str = "") -> None:
    """Kafka allows this only while the group has no members."""
    moves = [TopicPartition(topic, *move, note) for topic, each in offsets.items() for move in each.items()]
    with translated(_place(topics, group)):
        try:
            request = ConsumerGroupTopicPartitions(group, moves)
            for each in topics.ask_coordinator(
                AdminClient.alter_consumer_group_offsets, request
            ).topic_partitions:
                if each.error:
                    raise KafkaException(each.error)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID:
                raise _in_use(group) from None
            raise


def plan_reset(
    topics: Admin, group: str, topic_names: Sequence[str], partition: int | None, destination: Destination
) -> list[Move]:
    """Without `topic_names`, for every topic in which the group has offsets."""
    require_unused(topics, group)
    committed = committed_offsets(topics, group)
    if not topic_names and not committed:
        raise BadInput(f"The group {group} has no offsets. Check its name, or name a topic with --topic.")
    return [
        Move(topic, number, committed.get(topic, {}).get(number), offset)
        for topic in sorted(set(topic_names) or committed)
        for number, offset in destination.find(
            partitions_of(topics, topic, partition), committed.get(topic, {})
        ).items()
    ]


def apply_moves(topics: Admin, group: str, moves: Sequence[Move]) -> None:
    offsets: dict[str, Offsets] = {}
    for move in moves:
        offsets.setdefault(move.topic, {})[move.partition] = move.new_offset
    set_offsets(topics, group, offsets)


def _in_use(group: str, fix: str = _STOP_THEM) -> Stop:
    return Stop(f"The group {group} has live members, so its offsets cannot be moved. {fix}")


def group_name(text: str) -> str:
    if not text.strip() or not text.isprintable() or text[0] in "'\"":
        raise ValueError(f"{text!r} cannot be a group's name. Use printable characters, without quotes.")
    return text


def _committed(topics: Admin, group: str) -> list[TopicPartition]:
    with translated(_place(topics, group)):
        question = ConsumerGroupTopicPartitions(group)
        found = topics.ask_coordinator(AdminClient.list_consumer_group_offsets, question).topic_partitions
        for each in found:
            if each.error:
                raise KafkaException(each.error)
    return [each for each in found if each.offset >= 0]


def _description(topics: Admin, group: str) -> ConsumerGroupDescription | None:
    with translated(_place(topics, group)):
        try:
            description: ConsumerGroupDescription = topics.ask_coordinator(
                AdminClient.describe_consumer_groups, group
            )
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            raise
    return description


def _lags(topics: Admin, topic: str, committed: Offsets, owners: dict[int, str]) -> list[PartitionLag]:
    description = topics.describe(topic)
    led = [each.id for each in description.partitions if each.leader] if description else []
    ends = Partitions(topics, topic, led).end() if led else {}
    lags = []
    for partition in sorted(committed.keys() | owners.keys()):
        offset, end = committed.get(partition), ends.get(partition)
        lag = None if offset is None or end is None else max(end - offset, 0)
        lags.append(PartitionLag(topic, partition, offset, end, lag, owners.get(partition)))
    return lags


def _place(topics: Admin, group: str) -> str:
    return f"{topics.cluster}, group {group}"
