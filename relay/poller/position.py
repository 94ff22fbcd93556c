"""How far an outbox has been published."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from relay.core.stored import require, validate, versioned
from relay.publish.position import DECODERS_BY_KIND
from relay.publish.source import Position

FORMAT_VERSION = 1

# The first and the last of a stretch of ids.
Span = tuple[int, int]


@dataclass(frozen=True)
class OutboxPosition:
    """A row is published exactly when its id is at or below the cursor and in no gap."""

    # Which outbox: the token in its owner row.
    token: str
    cursor: int = 0
    # Of the cursor's row. Another value there means that ids have started again.
    event_id: str | None = None
    # The database's clock when that row was read, which tells restored rows from newer ones.
    read_at: str | None = None
    # Ascending. Their ids were handed out, and may yet commit.
    gaps: Sequence[Span] = ()

    @classmethod
    def decode(cls, position: Position) -> Self:
        fields = versioned(position, FORMAT_VERSION, "The outbox position")
        found = validate(cls, fields, required="cursor event_id read_at gaps")
        require(found.cursor == 0 or (found.event_id and found.read_at), "its cursor has no event")
        bounds = [0, *(bound for gap in found.gaps for bound in gap), found.cursor]
        require(bounds == sorted(bounds), "its gaps and its cursor are out of order")
        return found

    def encode(self) -> Position:
        return {"version": FORMAT_VERSION, **vars(self)}

    def is_published(self, row_id: int) -> bool:
        return row_id <= self.cursor and span_holding(self.gaps, row_id) is None

    def after(self, ids: Sequence[int], last_event_id: str, read_at: str) -> Self:
        """The position once these unpublished ids, in ascending order, are published."""
        gaps = [part for gap in self.gaps for part in _without(gap, ids)]
        if ids[-1] < self.cursor:
            return replace(self, gaps=gaps)
        gaps += _without((self.cursor + 1, ids[-1]), ids)
        return replace(self, cursor=ids[-1], event_id=last_event_id, read_at=read_at, gaps=gaps)


DECODERS_BY_KIND["outbox"] = OutboxPosition.decode


def span_holding(spans: Sequence[Span], row_id: int) -> Span | None:
    index = bisect_right(spans, row_id, key=lambda span: span[0]) - 1
    return spans[index] if index >= 0 and row_id <= spans[index][1] else None


def clipped(spans: Sequence[Span], highest: int) -> list[Span]:
    return [(first, min(last, highest)) for first, last in spans if first <= highest]


def _without(span: Span, ids: Sequence[int]) -> Iterator[Span]:
    first, last = span
    inside = ids[bisect_left(ids, first) : bisect_right(ids, last)]
    if len(inside) == last - first + 1:
        return
    for row_id in inside:
        if row_id > first:
            yield first, row_id - 1
        first = row_id + 1
    if first <= last:
        yield first, last
