"""Decides whether a row that differed is damaged, or whether a change was only on its way."""

from dataclasses import dataclass
from typing import Literal

from relay.verify.digest import CELL_DIGEST_SIZE
from relay.verify.report import Kind

Verdict = Kind | Literal["equal"]
# A row's cell digests, end to end.
Version = bytes

ABSENT: Version = b""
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
            self.moving_columns |= _differing(self.version, version)
            self.version, self.changed_at = version, now

    def changed_since(self, time: float) -> bool:
        return self.changed_at is not None and self.changed_at >= time


class Suspect:
    """It is equal only once the target shows a version that the source was seen to have."""

    __slots__ = ("_always_differing", "_first_seen_at", "_seen", "_source", "_target")

    def __init__(self, source: Version, target: Version, now: float) -> None:
        self._first_seen_at = now
        self._source, self._target = _Track(source), _Track(target)
        # Hashes of the source's versions, since a hot row has thousands.
        self._seen = {hash(source)}
        self._always_differing = _differing(source, target)

    def is_hot(self, since: float) -> bool:
        return self._source.changed_since(since)

    def judge(self, source: Version, target: Version, now: float, wait: float) -> Verdict | None:
        """None while it is too early to say. `wait` is how far the target may be behind."""
        self._seen.add(hash(source))
        if hash(target) in self._seen:
            return "equal"
        if (source, target) != (self._source.version, self._target.version):
            self._source.see(source, now)
            self._target.see(target, now)
            self._always_differing &= _differing(source, target)
        age = now - self._first_seen_at
        if age < wait:
            return None
        if self._target.changed_at is not None and self.is_hot(now - wait):
            # We see only some of a hot row's versions, so it may take the target many to show one of them.
            if age < _LONGEST_WATCH * wait:
                return None
            if not self._damaged_columns():
                return "unproved"
        return "missing" if target == ABSENT else "extra" if source == ABSENT else "different"

    def differing_columns(self) -> list[int]:
        return sorted(self._damaged_columns() or _differing(self._source.version, self._target.version))

    def _damaged_columns(self) -> frozenset[int]:
        return self._always_differing - (self._source.moving_columns & self._target.moving_columns)


def _differing(one: Version, other: Version) -> frozenset[int]:
    size = CELL_DIGEST_SIZE
    starts = range(0, max(len(one), len(other)), size)
    return frozenset(at // size for at in starts if one[at : at + size] != other[at : at + size])
