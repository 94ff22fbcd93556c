"""Sets of global transaction identifiers, tagged ones included."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple, Self

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TAG = re.compile(r"[a-z_][a-z0-9_]{0,31}")
_INTERVAL = re.compile(r"([0-9]{1,19})(?:-([0-9]{1,19}))?")


class Gtid(NamedTuple):
    # A server's UUID, followed by ":tag" where there is one.
    source: str
    number: int

    def __str__(self) -> str:
        return f"{self.source}:{self.number}"


class GtidSet:
    def __init__(self) -> None:
        # Sorted [first, one past the last] pairs that do not touch.
        self._intervals: dict[str, list[list[int]]] = {}

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError. Line breaks are taken also as the `\\n` that the mysql client prints."""
        gtids = cls()
        for member in filter(None, re.sub(r"\s|\\n", "", text).lower().split(",")):
            server, *parts = member.split(":")
            if not _UUID.fullmatch(server) or not parts or _TAG.fullmatch(parts[-1]):
                raise ValueError(f"{member!r} is not a server's UUID with intervals")
            source = server
            for part in parts:
                if _TAG.fullmatch(part):
                    source = f"{server}:{part}"
                elif (match := _INTERVAL.fullmatch(part)) and 0 < int(match[1]) <= int(match[2] or match[1]):
                    gtids.add_interval(source, int(match[1]), int(match[2] or match[1]) + 1)
                else:
                    raise ValueError(f"{part!r} is neither an interval nor a tag")
        return gtids

    def __str__(self) -> str:
        return ",".join(
            ":".join([source, *(f"{a}-{b - 1}" if b - a > 1 else str(a) for a, b in intervals)])
            for source, intervals in sorted(self._intervals.items())
        )

    def __bool__(self) -> bool:
        return bool(self._intervals)

    def __contains__(self, gtid: Gtid) -> bool:
        return self.next_missing(gtid) > gtid.number

    def next_missing(self, gtid: Gtid) -> int:
        """The lowest number from this one on that the set lacks."""
        intervals = self._intervals.get(gtid.source, [])
        index = bisect_right(intervals, gtid.number, key=itemgetter(0))
        return max(gtid.number, intervals[index - 1][1] if index else 0)

    def __sub__(self, other: "GtidSet") -> "GtidSet":
        rest = GtidSet()
        for source, start, stop in self._each():
            for other_start, other_stop in other._intervals.get(source, []):
                if other_start < stop and other_stop > start:
                    rest.add_interval(source, start, other_start)
                    start = other_stop
            rest.add_interval(source, start, stop)
        return rest

    def shares_a_source_with(self, other: "GtidSet") -> bool:
        return not self._intervals.keys().isdisjoint(other._intervals)

    def add(self, gtid: Gtid) -> None:
        self.add_interval(gtid.source, gtid.number, gtid.number + 1)

    def update(self, other: "GtidSet") -> None:
        for interval in other._each():
            self.add_interval(*interval)

    def add_interval(self, source: str, start: int, stop: int) -> None:
        if start >= stop:
            return
        intervals = self._intervals.setdefault(source, [])
        first = bisect_right(intervals, start - 1, key=itemgetter(1))
        last = bisect_right(intervals, stop, key=itemgetter(0))
        if first < last:
            start, stop = min(start, intervals[first][0]), max(stop, intervals[last - 1][1])
        intervals[first:last] = [[start, stop]]

    def next_number(self, source: str) -> int:
        """One past the source's highest number."""
        return self._intervals[source][-1][1] if source in self._intervals else 1

    def _each(self) -> Iterator[tuple[str, int, int]]:
        return ((source, a, b) for source, intervals in self._intervals.items() for a, b in intervals)
