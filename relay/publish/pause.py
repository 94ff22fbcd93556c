"""The wait between two Kafka transactions."""

import time

from relay.core.shutdown import sleep_until

# A transaction that starts while the broker still ends the last one costs a 20 ms back-off.
PAUSE_AFTER_COMMIT = 0.001


class Pause:
    """Keeps two transactions apart. The source reads in the last part of the pause, for a fresh batch."""

    def __init__(self) -> None:
        self._ends_at = 0.0
        self._reading_since: float | None = None
        self._reading_takes = 0.0

    def start(self) -> None:
        self._ends_at = time.monotonic() + PAUSE_AFTER_COMMIT
        sleep_until(self._ends_at - self._reading_takes)
        self._reading_since = time.monotonic()

    def finish(self) -> None:
        if self._reading_since is not None:
            self._reading_takes, self._reading_since = time.monotonic() - self._reading_since, None
            sleep_until(self._ends_at)
