"""How far a replay has come: its position."""

from dataclasses import dataclass, replace
from typing import Self

from relay.core.stored import Count, require, validate, versioned
from relay.kafka.offsets import Offsets
from relay.publish.position import DECODERS_BY_KIND
from relay.publish.source import Position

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
    copied: Count = 0
    # The id of the topic that holds the copies.
    target_id: str | None = None

    @classmethod
    def decode(cls, position: Position) -> Self:
        fields = versioned(position, _VERSION, "The replay's position")
        found = validate(cls, fields, required="copied target_id")
        require(found.ends, "it has no partitions")
        require(found.starts.keys() == found.ends.keys() <= found.offsets.keys(), "it lacks a partition")
        require(min(found.offsets.values()) >= 0, "it has a negative offset")
        return found

    def encode(self) -> Position:
        position: Position = {"version": _VERSION, **vars(self)}
        for name in _OFFSET_FIELDS:
            position[name] = {str(partition): offset for partition, offset in position[name].items()}
        return position

    def advanced(self, offsets: Offsets, records: int) -> Self:
        return replace(self, offsets=dict(offsets), copied=self.copied + records)


DECODERS_BY_KIND["replay"] = Progress.decode


def distance(offsets: Offsets, ends: Offsets) -> int:
    """At least the number of records in between. Transaction markers and compacted records count too."""
    return sum(max(end - offsets.get(partition, 0), 0) for partition, end in ends.items())
