"""Looks up offsets: where partitions begin and end, and where a time falls."""

import re
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from confluent_kafka import OFFSET_INVALID, IsolationLevel, TopicPartition
from confluent_kafka.admin import ListOffsetsResultInfo, OffsetSpec, TopicDescription

from relay.core.errors import BadInput, Retry
from relay.core.kafka_names import check_topic_name
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT
from relay.kafka.errors import translated

# By partition.
Offsets = dict[int, int]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LARGEST_OFFSET = 2**63 - 1
LARGEST_PARTITION = 2**31 - 1
_LEADER_WAIT = 0.05


def whole_number(text: str, least: int, most: int) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or not least <= int(text) <= most:
        raise ValueError(f"{text!r} is not a whole number from {least} to {most}. Write digits only.")
    return int(text)


def timestamp_of(moment: datetime) -> int:
    """The first millisecond that is not before it."""
    return -((EPOCH - moment) // timedelta(milliseconds=1))


def require_topic(admin: Admin, topic: str) -> TopicDescription:
    check_topic_name(topic)
    if (description := admin.describe(topic)) is None:
        listing = admin.cluster.command("topics list")
        raise BadInput(f"{admin.cluster} has no topic {topic}. {listing} shows those that it has.")
    return description


def choose_partitions(description: TopicDescription, only: int | None = None) -> list[int]:
    count = len(description.partitions)
    if only is not None and only >= count:
        raise BadInput(f"The topic {description.name} has no partition {only}. Choose 0 to {count - 1}.")
    return list(range(count)) if only is None else [only]


@dataclass(frozen=True)
class Partitions:
    """Some partitions of one topic. Every method asks the cluster anew."""

    admin: Admin
    topic: str
    numbers: Collection[int]

    def first(self) -> Offsets:
        return self._find(OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def end(self, *, settled: bool = False) -> Offsets:
        """The offsets that come next. `settled` leaves out all from the first open transaction on."""
        return self._find(OffsetSpec.latest(), settled)  # type: ignore[no-untyped-call]

    def at_time(self, moment: datetime) -> Offsets:
        """The first record at or after the time, or else the end."""
        # Taken first, so that a record which arrives between the two questions is not passed over.
        end = self.end()
        found = self._find(OffsetSpec.for_timestamp(max(timestamp_of(moment), 0)))
        return {partition: end[partition] if offset < 0 else offset for partition, offset in found.items()}

    def at_offset(self, offset: int) -> Offsets:
        """Refuses an offset that the partition does not hold."""
        first, end = self.first(), self.end()
        partition = self.only()
        if not first[partition] <= offset <= end[partition]:
            raise BadInput(
                f"Partition {partition} of {self.topic} has no offset {offset}. "
                f"Choose one from {first[partition]} to {end[partition]}."
            )
        return {partition: offset}

    def only(self) -> int:
        partition, *others = self.numbers
        if others:
            raise BadInput(
                f"An offset belongs to one partition, and {self.topic} has {len(others) + 1}. "
                "Add --partition."
            )
        return partition

    def _find(self, spec: OffsetSpec, settled: bool = False) -> Offsets:
        found = find_offsets(self.admin, {self.topic: self.numbers}, spec, settled)
        return {number: offset for (_, number), offset in sorted(found.items())}


def find_offsets(
    admin: Admin, partitions: Mapping[str, Collection[int]], spec: OffsetSpec, settled: bool = False
) -> dict[tuple[str, int], int]:
    """One request for any number of topics."""
    isolation = IsolationLevel.READ_COMMITTED if settled else IsolationLevel.READ_UNCOMMITTED
    unanswered = [(topic, each) for topic, numbers in partitions.items() for each in numbers]
    found: dict[tuple[str, int], int] = {}
    deadline = time.monotonic() + REQUEST_TIMEOUT
    while unanswered:
        with translated(str(admin.cluster)):
            answers = admin.client.list_offsets(
                {TopicPartition(*each): spec for each in unanswered},
                isolation_level=isolation,
                request_timeout=REQUEST_TIMEOUT,
            )
        for each, answer in answers.items():
            try:
                found[each.topic, each.partition] = _offset(answer, f"{admin.cluster}, topic {each.topic}")
            except Retry:
                # A partition's new leader is named a moment before it serves.
                if time.monotonic() > deadline:
                    raise
        if unanswered := [each for each in unanswered if each not in found]:
            time.sleep(_LEADER_WAIT)
    return found


def _offset(answer: "Future[ListOffsetsResultInfo]", place: str) -> int:
    with translated(place):
        offset = answer.result().offset
    # When one of several brokers fails, the client reports no error for its partitions, only this.
    if offset == OFFSET_INVALID:
        raise Retry(f"{place}: a partition's leader does not answer. Check that all brokers are running.")
    return offset


def partitions_of(admin: Admin, topic: str, only: int | None = None) -> Partitions:
    return Partitions(admin, topic, choose_partitions(require_topic(admin, topic), only))
