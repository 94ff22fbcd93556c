"""Which rows of an outbox table have been published, so that the others can be sent from the table."""

from array import array
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

# Every rollback leaves a gap for good, and the ranges travel in every position.
_MOST_RANGES = 100


@dataclass
class IdRanges:
    """A set of ids that keeps only its highest ranges."""

    # The first and last id of each, in order.
    ranges: list[list[int]] = field(default_factory=list)
    # Nothing is known of the ids up to here.
    floor: int = 0
    has_forgotten_gaps: bool = False

    @property
    def highest(self) -> int:
        return self.ranges[-1][1] if self.ranges else self.floor

    def __contains__(self, number: int) -> bool:
        index = bisect_right(self.ranges, number, key=itemgetter(0))
        return index > 0 and number <= self.ranges[index - 1][1]

    def add(self, number: int) -> list[int] | None:
        """Returns the range that it forgot to make room, if any."""
        ranges = self.ranges
        if ranges and number == ranges[-1][1] + 1:
            ranges[-1][1] = number
            return None
        if number <= self.floor or number in self:
            return None
        index = bisect_right(ranges, number, key=itemgetter(0))
        ranges.insert(index, [number, number])
        for left in (index, index - 1):
            if 0 <= left < len(ranges) - 1 and ranges[left][1] + 1 == ranges[left + 1][0]:
                ranges[left][1] = ranges.pop(left + 1)[1]
        if len(ranges) > _MOST_RANGES:
            first, last = ranges.pop(0)
            self.has_forgotten_gaps |= first > self.floor + 1
            self.floor = last
            return [first, last]
        return None

    def copy(self) -> "IdRanges":
        return replace(self, ranges=list(map(list, self.ranges)))

    def gaps(self, below: int) -> list[tuple[int, int]]:
        """The first and last id of each range between the floor and `below` that the set lacks."""
        firsts = [self.floor + 1, *(last + 1 for _, last in self.ranges)]
        lasts = [*(first - 1 for first, _ in self.ranges), below - 1]
        return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


class ForgottenIds:
    """The ranges that an `IdRanges` has forgotten. They are in memory only, and not in the position."""

    def __init__(self) -> None:
        # Each range's first id and the id after its last, in order.
        self._bounds = array("Q")

    def __contains__(self, number: int) -> bool:
        return bisect_right(self._bounds, number) % 2 == 1

    def add(self, first: int, last: int) -> None:
        self._bounds.extend((first, last + 1))

    def clear(self) -> None:
        del self._bounds[:]


@dataclass
class SentEvents:
    """One outbox table's part of the position. Only a table with an integer key has ids here."""

    ids: IdRanges = field(default_factory=IdRanges)
    # The event in the row with the highest id. Another one there shows that ids were handed out again.
    last_event: str | None = None
    # `ids` includes the rows from before the relay's first start, which are not to be published.
    has_baseline: bool = False
    # The stream has passed over binlog, so the table has to be read.
    is_due: bool = False
    is_loss_accepted: bool = False
    # How far a table without AUTO_INCREMENT has been read.
    after: list[Any] | None = None
    # Sent from the table, while the stream may still bring them.
    from_table: IdRanges = field(default_factory=IdRanges)

    @property
    def is_recovering(self) -> bool:
        return self.is_due or bool(self.from_table.ranges)

    def note(self, number: int, event_id: bytes) -> None:
        if number > self.ids.highest:
            self.last_event = event_id.decode(errors="replace")
        self.ids.add(number)

    def copy(self) -> "SentEvents":
        return replace(self, ids=self.ids.copy(), from_table=self.from_table.copy())
