"""Goes through a table in chunks, and finds the keys whose rows differ at first sight."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from relay.verify.report import Kind
from relay.verify.side import Key, Range, Side, Sides

_Result = TypeVar("_Result")

_SMALLEST_CHUNK = 500
_LARGEST_CHUNK = 50_000
_CHUNK_SECONDS = 0.5


@dataclass(frozen=True)
class WalkStep:
    # The source's rows that are now behind us, beyond those of earlier steps.
    rows: int = 0
    suspects: dict[Key, Kind] = field(default_factory=dict)


def walk(sides: Sides, *, same_order: bool) -> Iterator[WalkStep]:
    if sides.source.index_walk or sides.target.index_walk:
        return _by_lookups(sides.source, sides.target)
    return _in_step(sides) if same_order else _apart(sides)


def _chunks(side: Side, work: Callable[[Range], _Result], other: Side | None = None) -> Iterator[_Result]:
    """Works on ranges of keys that together cover all keys, and that are small on both given sides."""
    rows, after = _SMALLEST_CHUNK, None
    while True:
        up_to = side.chunk_end((after, None), rows)
        if other:
            up_to = other.chunk_end((after, up_to), 2 * rows) or up_to
        started_at = time.monotonic()
        result = work((after, up_to))
        # Rows differ in width and servers in speed, so the size that keeps a statement short is learned.
        fitting = int(rows * _CHUNK_SECONDS / (time.monotonic() - started_at))
        rows = max(min(fitting, 4 * rows, _LARGEST_CHUNK), _SMALLEST_CHUNK)
        yield result
        if (after := up_to) is None:
            return


def _in_step(sides: Sides) -> Iterator[WalkStep]:
    """Both sides hash the same range of keys. Only a range that differs is read row by row."""

    def compare(keys: Range) -> WalkStep:
        our_total, their_total = sides.ask(lambda side: side.total(keys))
        if our_total == their_total:
            return WalkStep(our_total[0])
        ours, theirs = sides.ask(lambda side: side.row_hashes(keys))
        suspects: dict[Key, Kind] = {
            sides.source.decode(ours[each]): "missing" for each in ours if each not in theirs
        }
        for key in (sides.target.decode(theirs[each]) for each in theirs if each not in ours):
            suspects[key] = "different" if key in suspects else "extra"
        return WalkStep(len(ours), suspects)

    return _chunks(sides.source, compare, sides.target)


def _apart(sides: Sides) -> Iterator[WalkStep]:
    """The sides order their keys differently, so no range of one is a range of the other.

    Each adds up all its hashes in its own order. Only if the totals differ are rows looked up by key.
    """
    totals = {side: _chunks(side, side.total) for side in (sides.source, sides.target)}
    count_gap = hash_gap = rows = 0
    while (answers := sides.ask(lambda side: next(totals[side], None))) != (None, None):
        ours, theirs = (answer or (0, 0) for answer in answers)
        count_gap += ours[0] - theirs[0]
        hash_gap ^= ours[1] ^ theirs[1]
        rows += ours[0]
        yield WalkStep(ours[0])
    if count_gap or hash_gap:
        yield WalkStep(-rows)
        yield from _by_lookups(sides.source, sides.target)


def _by_lookups(source: Side, target: Side) -> Iterator[WalkStep]:
    """Looks up each side's keys on the other side."""

    def find_in_target(ours: dict[Key, bytes]) -> WalkStep:
        theirs = target.row_hashes_of(list(ours))
        differing = (key for key in ours if ours[key] != theirs.get(key))
        return WalkStep(len(ours), {key: "different" if key in theirs else "missing" for key in differing})

    def find_in_source(theirs: list[Key]) -> WalkStep:
        ours = source.present(theirs)
        return WalkStep(0, {key: "extra" for key in theirs if key not in ours})

    def hashes_in(keys: Range) -> dict[Key, bytes]:
        return {source.decode(key): each for each, key in source.row_hashes(keys).items()}

    if source.index_walk:
        for listed in source.key_lists(source.index_walk, _SMALLEST_CHUNK):
            # A lookup may also find rows of other lists, whose keys the collation takes for equal.
            found = source.row_hashes_of(listed)
            yield find_in_target({key: found[key] for key in listed if key in found})
    else:
        yield from _chunks(source, lambda keys: find_in_target(hashes_in(keys)))
    if target.index_walk:
        yield from map(find_in_source, target.key_lists(target.index_walk, _SMALLEST_CHUNK))
    else:
        yield from _chunks(target, lambda keys: find_in_source(target.keys(keys)))
