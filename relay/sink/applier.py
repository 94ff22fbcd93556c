"""What the apply loop asks of a mirror, a projection or a handler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from confluent_kafka import Message

from relay.core import advice
from relay.core.errors import Stop

Partition = tuple[str, int]
# A batch's records. A run is those of one partition, in the order of their offsets.
Runs = Mapping[Partition, Sequence[Message]]
# Writes prepared records in the sink's open transaction, which it must not end. It is called at most once.
# If it raises BadRecord, the sink undoes its writes and bisects the records.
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
        """Says why reading cannot go on at the stored topic id and offset. None if it can."""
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
    """Turns records into writes. The sink around it owns the transaction, the offsets and the dead letters.

    A sink has two threads. The loop's thread fetches and calls `prepare`, while the writer's thread still
    commits the batch before. After `start`, all else runs in the writer's thread, one call at a time,
    and may block on MySQL. A batch takes these steps:

        prepare, sync_schema, begin, lock the offsets, the Write, move the offsets, commit

    Any method may raise Stop, which ends the sink, or Retry. After a Retry the sink rolls back, calls
    `clear_cache`, and reads again from the stored offsets. Only `prepare` and its Write raise BadRecord.
    A mirror may also raise Parked. That is like a Retry, except that the sink goes on without that topic, and
    calls `sync_schema` and `resume_at` for it about once a second, until neither raises.

    A large source transaction comes as several batches. Only the first has `sync_schema` and a begin, and
    only the last a commit.
    """

    # Stored with the offsets, as "mirror", "table NAME" or "handler NAME".
    description: str
    # Whether a record replaces the dead letter of its key. Otherwise it queues behind that dead letter.
    supersedes = False
    # How many offsets one delete takes up. A shorter gap in a compacted topic cannot hide a delete.
    records_per_delete = 1

    @abstractmethod
    def prepare(self, runs: Runs) -> Write:
        """Decodes the records, and returns the function that writes them. It must not use the database.

        It may block on Kafka, to read a schema. Its result may be dropped unused. After a BadRecord, the
        writer's thread calls it again with ever smaller parts of the batch, so it must change no state.
        """

    def check(self) -> None:  # noqa: B027
        """Called before `start`, and by `relay doctor`. It only reads, and raises Stop at an unfit table."""

    def start(self) -> None:  # noqa: B027
        """Called before the sink joins its group and before the writer's thread begins. It may run DDL."""

    def sync_schema(self, topics: Collection[str]) -> None:  # noqa: B027
        """Creates, alters or swaps the tables of these topics. It may run DDL, and may rewind offsets.

        Called outside any transaction: after partitions are claimed, before each batch, and ten times a
        second besides. So it must be cheap when nothing has changed.
        """

    def clear_cache(self) -> None:  # noqa: B027
        """Called after a Retry, since another member may have changed the tables. It must not raise."""

    def blocked(self) -> Mapping[str, str]:
        """By table or view, why DDL waits that holds up no record. It must be cheap."""
        return {}

    def ends_at(self, topic: str) -> tuple[int, ...] | None:
        """For a topic whose table has ended: by partition, the offset from which no record matters."""
        return None

    def empty_at(self, partition: Partition) -> int | None:
        """The offset at which the tables held no row of this partition. None if they came with rows."""
        return 0

    def on_missed_deletes(self, topic: str, cause: str) -> None:
        """Called in a batch's transaction if compaction may have removed tombstones that were never read.

        It raises Stop with the repair, or returns to accept the loss.
        """
        raise Stop(
            f"{cause}. To keep what they would have deleted, run {advice.again(start_over=[topic])}. "
            "For an exact result, read the topic from its start with a new --group, into empty tables."
        )

    def resume_at(self, held: PartitionOffsets, topic_id: str, offset: int | None) -> int:
        """Returns the offset to read from, or raises Stop if records that it needs are gone.

        Called for each partition after `sync_schema`, whenever the sink starts to read afresh. `held` is
        what Kafka holds now. `topic_id` and `offset` are what is stored; a new partition has no offset.
        """
        if offset is None:
            return held.first
        if loss := held.loss(topic_id, offset):
            raise Stop(
                f"{loss}. To go on from its earliest record, run {advice.again(start_over=[held.topic])}. "
                "`relay republish` can send lost events again."
            )
        return offset
