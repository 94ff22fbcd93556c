"""What a replay was asked to do."""

from dataclasses import dataclass
from datetime import datetime

from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster


@dataclass(frozen=True)
class RecordRange:
    """Which records. Starts are included, and ends are not."""

    partition: int | None = None
    start_offset: int | None = None
    start_time: datetime | None = None
    end_offset: int | None = None
    end_time: datetime | None = None
    count: int | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if self.start_offset is not None and self.start_time:
            raise BadInput("--start-offset and --start-time both say where to start. Give one of them.")
        if self.start_time and self.end_time and self.end_time <= self.start_time:
            raise BadInput("--end-time is not after --start-time, so nothing would be copied. Correct one.")
        if self.end_offset is not None and self.end_offset <= (self.start_offset or 0):
            raise BadInput("--end-offset is not after the start. Give the first offset that is not copied.")


@dataclass(frozen=True)
class Job:
    source: Cluster
    from_topic: str
    target: Cluster
    to_topic: str
    selection: RecordRange
    follow: bool = False
    # In seconds, as is the interval between two records.
    idle_timeout: float | None = None
    interval: float = 0

    def __post_init__(self) -> None:
        if self.follow and (self.selection.end_offset is not None or self.selection.end_time):
            raise BadInput(
                "A replay that follows its topic has no end offset or time. Leave out one or the other."
            )


@dataclass(frozen=True)
class Handling:
    """What may change from one run of a replay to the next."""

    keep_partitions: bool = False
    skip_deleted: bool = False
    # Partition and offset.
    skip: tuple[tuple[int, int], ...] = ()
