"""Deliberate waits: between records, and between transactions."""

import time

# Time lost to a stall or to an idle topic is not made up for, beyond this.
_LONGEST_BURST = 0.1
# A transaction that starts while the broker still ends the last one costs a 20 ms back-off.
PAUSE_AFTER_COMMIT = 0.001


class Pace:
    def __init__(self, interval: float) -> None:
        """`interval` is the seconds between two records, and 0 for no limit."""
        self._interval = interval
        self._due_at: float | None = None

    def allowance(self, most: int, timeout: float) -> int:
        """How many records may go now. Waits for the first of them, but no longer than `timeout`."""
        if not self._interval:
            return most
        if self._due_at is None:
            return 1
        _sleep_until(min(self._due_at, time.monotonic() + timeout))
        late = min(time.monotonic() - self._due_at, _LONGEST_BURST)
        return 0 if late < 0 else min(1 + int(late / self._interval), most)

    def spend(self, records: int) -> None:
        if self._interval and records:
            now = time.monotonic()
            due_at = now if self._due_at is None else max(self._due_at, now - _LONGEST_BURST)
            self._due_at = due_at + records * self._interval


class Pause:
    """Keeps two transactions apart. The source reads during its end, so that the next batch is fresh."""

    def __init__(self) -> None:
        self._ends_at = 0.0
        self._reading_since: float | None = None
        self._reading_takes = 0.0

    def start(self) -> None:
        self._ends_at = time.monotonic() + PAUSE_AFTER_COMMIT
        _sleep_until(self._ends_at - self._reading_takes)
        self._reading_since = time.monotonic()

    def finish(self) -> None:
        if self._reading_since is not None:
            self._reading_takes, self._reading_since = time.monotonic() - self._reading_since, None
            _sleep_until(self._ends_at)


def _sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)
