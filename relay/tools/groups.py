"""`relay groups`: lists consumer groups, shows their lag, and moves their offsets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from relay.core.errors import BadInput
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import translate, translated
from relay.kafka.group_admin import (
    Member,
    committed_offsets,
    describe_group,
    require_unused,
    set_offsets,
)
from relay.kafka.offsets import Offsets, Partitions, partitions_of


@dataclass(frozen=True)
class GroupSummary:
    name: str
    state: str
    protocol: str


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
class OffsetReset:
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


def list_groups(admin: Admin) -> list[GroupSummary]:
    with translated(str(admin.cluster)):
        answer = admin.client.list_consumer_groups(request_timeout=REQUEST_TIMEOUT).result()
    # A broker that did not answer would otherwise just look as if it had no groups.
    for error in answer.errors:
        raise translate(error, str(admin.cluster))
    groups = [
        GroupSummary(each.group_id, each.state.name.lower(), each.type.name.lower()) for each in answer.valid
    ]
    return sorted(groups, key=lambda group: group.name)


def group_details(admin: Admin, name: str) -> GroupDetails | None:
    """None if there is no such group."""
    group = describe_group(admin, name)
    committed = committed_offsets(admin, name)
    if group is None or (group.state == "dead" and not committed):
        return None
    owners: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for (topic, number), member in group.owners.items():
        owners[topic][number] = member
    partitions = [
        lag
        for topic in sorted(committed.keys() | owners.keys())
        for lag in _lags(admin, topic, committed.get(topic, {}), owners[topic])
    ]
    lag = sum(each.lag or 0 for each in partitions)
    return GroupDetails(name, group.state, lag, group.members, partitions)


def plan_reset(
    admin: Admin, group: str, topic_names: Sequence[str], partition: int | None, destination: OffsetReset
) -> list[Move]:
    """Without `topic_names`, for every topic in which the group has offsets."""
    require_unused(admin, group)
    committed = committed_offsets(admin, group)
    if not topic_names and not committed:
        raise BadInput(f"The group {group} has no offsets. Check its name, or name a topic with --topic.")
    return [
        Move(topic, number, committed.get(topic, {}).get(number), offset)
        for topic in sorted(set(topic_names) or committed)
        for number, offset in destination.find(
            partitions_of(admin, topic, partition), committed.get(topic, {})
        ).items()
    ]


def apply_moves(admin: Admin, group: str, moves: Sequence[Move]) -> None:
    offsets: dict[str, Offsets] = {}
    for move in moves:
        offsets.setdefault(move.topic, {})[move.partition] = move.new_offset
    set_offsets(admin, group, offsets)


def _lags(admin: Admin, topic: str, committed: Offsets, owners: dict[int, str]) -> list[PartitionLag]:
    description = admin.describe(topic)
    led = [each.id for each in description.partitions if each.leader] if description else []
    ends = Partitions(admin, topic, led).end() if led else {}
    lags = []
    for partition in sorted(committed.keys() | owners.keys()):
        offset, end = committed.get(partition), ends.get(partition)
        lag = None if offset is None or end is None else max(end - offset, 0)
        lags.append(PartitionLag(topic, partition, offset, end, lag, owners.get(partition)))
    return lags
