"""Asks a consumer group's coordinator about its members and offsets, and sets those offsets."""

from dataclasses import dataclass

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConsumerGroupDescription, MemberDescription

from relay.core.errors import Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import retrying, translated
from relay.kafka.offsets import Offsets

_STOP_THEM = "Stop them first."


@dataclass(frozen=True)
class Member:
    id: str
    client_id: str
    instance_id: str | None
    host: str


@dataclass(frozen=True)
class Group:
    state: str
    members: list[Member]
    # The id of the member that holds each partition, by topic and number.
    owners: dict[tuple[str, int], str]


def describe_group(admin: Admin, group: str) -> Group | None:
    """None if there is no such group."""
    if (description := _description(admin, group)) is None:
        return None
    members = [
        Member(each.member_id, each.client_id, each.group_instance_id, each.host.lstrip("/"))
        for each in description.members
    ]
    owners = {
        (each.topic, each.partition): member.member_id
        for member in description.members
        for each in member.assignment.topic_partitions
    }
    return Group(description.state.name.lower(), members, owners)


def committed_offsets(admin: Admin, group: str) -> dict[str, Offsets]:
    """By topic."""
    offsets: dict[str, Offsets] = {}
    for each in _committed(admin, group):
        offsets.setdefault(each.topic, {})[each.partition] = each.offset
    return offsets


def offset_notes(admin: Admin, group: str, topic: str) -> set[str]:
    """The metadata that was committed with the offsets."""
    return {each.metadata or "" for each in _committed(admin, group) if each.topic == topic}


def group_members(admin: Admin, group: str) -> list[MemberDescription]:
    description = retrying(lambda: _description(admin, group), REQUEST_TIMEOUT)
    return list(description.members) if description else []


def require_unused(admin: Admin, group: str, fix: str = _STOP_THEM) -> None:
    if group_members(admin, group):
        raise _in_use(group, fix)


def set_offsets(admin: Admin, group: str, offsets: dict[str, Offsets], note: str = "") -> None:
    """Kafka allows this only while the group has no members."""
    moves = [TopicPartition(topic, *move, note) for topic, each in offsets.items() for move in each.items()]
    with translated(_place(admin, group)):
        try:
            request = ConsumerGroupTopicPartitions(group, moves)
            for each in admin.ask_coordinator(
                AdminClient.alter_consumer_group_offsets, request
            ).topic_partitions:
                if each.error:
                    raise KafkaException(each.error)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID:
                raise _in_use(group) from None
            raise


def _in_use(group: str, fix: str = _STOP_THEM) -> Stop:
    return Stop(f"The group {group} has live members, so its offsets cannot be moved. {fix}")


def group_name(text: str) -> str:
    if not text.strip() or not text.isprintable() or text[0] in "'\"":
        raise ValueError(f"{text!r} cannot be a group's name. Use printable characters, without quotes.")
    return text


def _committed(admin: Admin, group: str) -> list[TopicPartition]:
    # librdkafka's admin client crashes the process if a broker answers a request for offsets with "not the
    # coordinator", as is common on a new cluster. A description fails safely, so wait until that succeeds.
    description = retrying(lambda: _description(admin, group), REQUEST_TIMEOUT)
    if description is None or description.state == ConsumerGroupState.DEAD:
        return []
    with translated(_place(admin, group)):
        question = ConsumerGroupTopicPartitions(group)
        found = admin.ask_coordinator(AdminClient.list_consumer_group_offsets, question).topic_partitions
        for each in found:
            if each.error:
                raise KafkaException(each.error)
    return [each for each in found if each.offset >= 0]


def _description(admin: Admin, group: str) -> ConsumerGroupDescription | None:
    with translated(_place(admin, group)):
        try:
            description: ConsumerGroupDescription = admin.ask_coordinator(
                AdminClient.describe_consumer_groups, group
            )
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            raise
    return description


def _place(admin: Admin, group: str) -> str:
    return f"{admin.cluster}, group {group}"
