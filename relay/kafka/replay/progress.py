"""How far a replay has come: its position."""

from dataclasses import dataclass, replace
from typing import Self

from relay.errors import Stop
from relay.kafka.offsets import Offsets
from relay.kafka.source import Position

_VERSION = 1
_OFFSET_FIELDS = ("starts", "offsets", "ends")


@dataclass(frozen=True)
class Progress:
    # The digest of source, target and range.
    identity: str
    topic_id: str
    starts: Offsets
    offsets: Offsets
    # Fixed when the replay first starts, so that a resumed one copies no more than an unbroken one.
    ends: Offsets
    copied: int = 0
    # The id of the topic that holds the copies.
    target_id: str | None = None

    @classmethod
    def decode(cls, position: Position) -> Self:
        fields = dict(position)
        if (version := fields.pop("version", None)) != _VERSION:
            raise Stop(
                f"The replay's position has format {version}, from a later release. Upgrade this relay."
            )
        for name in _OFFSET_FIELDS:
            fields[name] = {int(partition): offset for partition, offset in fields[name].items()}
        return cls(**fields)

    def encode(self) -> Position:
        position: Position = {"version": _VERSION, **vars(self)}
        for name in _OFFSET_FIELDS:
            position[name] = {str(partition): offset for partition, offset in position[name].items()}
        return position

    def advanced(self, offsets: Offsets, records: int) -> Self:
        return replace(self, offsets=dict(offsets), copied=self.copied + records)


def distance(offsets: Offsets, ends: Offsets) -> int:
    """At least the number of records in between. Transaction markers and compacted records count too."""
    return sum(max(end - offsets.get(partition, 0), 0) for partition, end in ends.items())
