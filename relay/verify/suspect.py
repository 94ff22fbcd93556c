"""Decides whether a row that differed is damaged, or whether a change was only on its way."""

from dataclasses import dataclass
from typing import Literal

from relay.verify.digest import CELL_DIGEST_SIZE
from relay.verify.report import Kind

Verdict = Kind | Literal["equal", "changing"]
# A row's cell digests, end to end.
Version = bytes

ABSENT: Version = b""
# The target is behind, so it is the oldest versions that it may still show.
_KEPT_VERSIONS = 16
_LONGEST_WATCH = 3


@dataclass(slots=True)
class _Track:
    """One side's row, as it has been seen."""

    version: Version
    changed_at: float | None = None
    # Those that have had more than one value.
    moving_columns: frozenset[int] = frozenset()

    def see(self, version: Version, now: float) -> None:
        if version != self.version:
            self.moving_columns |= frozenset(_differing(self.version, version))
            self.version, self.changed_at = version, now

    def changed_since(self, time: float) -> bool:
        return self.changed_at is not None and self.changed_at >= time


class Suspect:
    __slots__ = ("_first_seen_at", "_history", "_source", "_target")

    def __init__(self, source: Version, target: Version, now: float) -> None:
        self._first_seen_at = now
        self._source, self._target = _Track(source), _Track(target)
        self._history = [source]

    def judge(self, source: Version, target: Version, now: float, wait: float) -> Verdict | None:
        """None while it is too early to say. `wait` is how far the target may be behind."""
        self._source.see(source, now)
        self._target.see(target, now)
        if target == source or target in self._history:
            return "equal"
        if source not in self._history and len(self._history) < _KEPT_VERSIONS:
            self._history.append(source)
        age = now - self._first_seen_at
        if age < wait:
            return None
        if self._target.changed_at is not None and self._source.changed_since(now - wait):
            # Under constant writes, the target may never show a version that we saw in the source.
            out_of_time = age >= _LONGEST_WATCH * wait
            both_moving = all(each.changed_since(now - wait / 2) for each in (self._source, self._target))
            if (both_moving or out_of_time) and not self.unexplained_columns():
                return "changing"
            if not out_of_time:
                return None
        return "missing" if target == ABSENT else "extra" if source == ABSENT else "different"

    def unexplained_columns(self) -> list[int]:
        """Those whose value in the target the source was never seen with, and that are not moving on both."""
        target = self._target.version
        wrong = set(_differing(self._source.version, target))
        for version in self._history:
            wrong.intersection_update(_differing(version, target))
        return sorted(wrong - (self._source.moving_columns & self._target.moving_columns))

    def differing_columns(self) -> list[int]:
        return self.unexplained_columns() or _differing(self._source.version, self._target.version)


def _differing(one: Version, other: Version) -> list[int]:
    size = CELL_DIGEST_SIZE
    starts = range(0, max(len(one), len(other)), size)
    return [start // size for start in starts if one[start : start + size] != other[start : start + size]]
