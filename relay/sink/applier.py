"""What the apply loop asks of a mirror, a projection or a handler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from confluent_kafka import Message

from relay.core import advice
from relay.core.errors import Stop

Partition = tuple[str, int]
# Each partition's records, in order.
Runs = Mapping[Partition, Sequence[Message]]
# Runs in the open transaction. After a BadRecord it is rolled back, and its records are tried apart.
Write = Callable[[], None]


@dataclass(frozen=True)
class PartitionOffsets:
    """What Kafka holds of one partition."""

    topic: str
    partition: int
    topic_id: str
    first: int
    end: int

    def loss(self, topic_id: str, offset: int) -> str | None:
        """Why reading cannot go on at the offset."""
        if topic_id != self.topic_id:
            return f"The topic {self.topic} was deleted and created again"
        place = f"{self.topic}, partition {self.partition}"
        if offset < self.first:
            return (
                f"Kafka has deleted offsets {offset} to {self.first - 1} of {place} before they were applied"
            )
        if offset > self.end:
            return f"The sink has applied {place} up to offset {offset}, but it now ends at {self.end}"
        return None


class Applier(ABC):
    # Stored with the offsets, as "mirror", "table NAME" or "handler NAME".
    description: str
    # Whether a record replaces the dead letter of its key. Otherwise it waits behind that letter.
    supersedes = False
    # A shorter gap in the offsets cannot hide a delete.
    records_per_delete = 1

    @abstractmethod
    def prepare(self, runs: Runs) -> Write:
        """Does all that needs no database, while the last batch is still written. May raise BadRecord."""

    def start(self) -> None:  # noqa: B027
        """Runs once, before the sink joins its group."""

    def arrange(self, topics: Collection[str]) -> None:  # noqa: B027
        """Brings the tables for these topics up to date. Runs between transactions, and often."""

    def forget(self) -> None:  # noqa: B027
        """Drops what it remembers of the database."""

    def origin(self, partition: Partition) -> int | None:
        """The offset at which it held nothing of the partition. None if it began with rows from elsewhere."""
        return 0

    def miss_deletes(self, topic: str, cause: str) -> None:
        """Called when compaction may have taken tombstones that it has not read."""
        raise Stop(
            f"{cause}. To keep what they would have deleted, run {advice.again(start_over=[topic])}. "
            "For an exact result, read the topic from its start with a new --group, into empty tables."
        )

    def resume_at(self, log: PartitionOffsets, topic_id: str, offset: int | None) -> int:
        """Where to read on from the stored offset, which is None for a new partition."""
        if offset is None:
            return log.first
        if loss := log.loss(topic_id, offset):
            raise Stop(
                f"{loss}. To go on from its earliest record, run {advice.again(start_over=[log.topic])}. "
                "`relay republish` can send lost events again."
            )
        return offset
