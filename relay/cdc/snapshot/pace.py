"""Holds all snapshots together to --snapshot-rate. No I/O."""

from collections.abc import Callable

# Small chunks spread the rows over each second.
_CHUNKS_A_SECOND = 5


class SnapshotPace:
    def __init__(self, rows_per_second: int | None, clock: Callable[[], float]) -> None:
        self._rate = rows_per_second
        self._clock = clock
        self._resumes_at = 0.0

    @property
    def is_paused(self) -> bool:
        return self._clock() < self._resumes_at

    def limited(self, rows: int) -> int:
        """How many of so many rows may be read at once."""
        return min(rows, max(self._rate // _CHUNKS_A_SECOND, 1)) if self._rate else rows

    def note_read(self, rows: int, started_at: float) -> None:
        if self._rate:
            self._resumes_at = max(self._resumes_at, started_at) + rows / self._rate
