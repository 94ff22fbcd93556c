"""Limits how many records go out in a second."""

import time

from relay.core.shutdown import sleep_until

# Time lost to a stall or to an idle topic is not made up for, beyond this.
_LONGEST_BURST = 0.1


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
        sleep_until(min(self._due_at, time.monotonic() + timeout))
        late = min(time.monotonic() - self._due_at, _LONGEST_BURST)
        return 0 if late < 0 else min(1 + int(late / self._interval), most)

    def spend(self, records: int) -> None:
        if self._interval and records:
            now = time.monotonic()
            due_at = now if self._due_at is None else max(self._due_at, now - _LONGEST_BURST)
            self._due_at = due_at + records * self._interval
