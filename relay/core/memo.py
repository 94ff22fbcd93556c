"""Bounded caches for code that runs once a row."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """`memo[key]` is `compute(key)`. A hit is one dict lookup, and a full memo starts afresh."""

    __slots__ = ("_compute", "_limit")

    def __init__(self, compute: Callable[[K], V], limit: int) -> None:
        self._compute = compute
        self._limit = limit

    def __missing__(self, key: K) -> V:
        if len(self) >= self._limit:
            self.clear()
        value = self[key] = self._compute(key)
        return value


class Frequent:
    """Counts patterns, such as JSON shapes, and tells when one is common enough to generate code for it."""

    def __init__(self, often: int, limit: int) -> None:
        self._often = often
        self._counts: Memo[Hashable, int] = Memo(lambda _: 0, limit)

    def saw(self, thing: Hashable) -> bool:
        count = self._counts[thing] = self._counts[thing] + 1
        return count >= self._often
