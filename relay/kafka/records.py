"""Records on their way to Kafka."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from relay.core.counts import counted
from relay.core.errors import BadRecord

Headers = list[tuple[str, bytes | None]] | dict[str, bytes]


@dataclass(slots=True)
class Run:
    """Records for one topic, in order. They come as columns so that no Python code runs for each one."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    # One item a record; `itertools.repeat` shares one among all.
    headers: Iterable[Headers | None] | None = None
    partitions: Iterable[int] | None = None
    timestamps: Iterable[int] | None = None
    # The relay's own bookkeeping, which progress and metrics leave out.
    is_internal: bool = False


class Rejected(BadRecord):
    """The broker will never take this record."""

    def __init__(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        size: int,
        reason: str,
        *,
        over_topic_limit: bool = False,
    ) -> None:
        super().__init__(
            f"Kafka rejects a record of {counted(size, 'byte')} for the topic {topic}: {reason}."
        )
        self.topic = topic
        self.key = key
        self.value = value
        self.over_topic_limit = over_topic_limit
