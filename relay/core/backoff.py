"""How long to wait after a failure that may pass."""

import logging
from dataclasses import dataclass

from relay.core.activity import Activity
from relay.core.counts import counted
from relay.core.errors import Retry, Stop

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backoff:
    exponential: bool = True
    first: float = 0.1
    longest: float = 5.0
    max_retries: int | None = None

    def delay(self, failures: int) -> float:
        if not self.exponential:
            return self.first
        return min(self.first * 2.0 ** min(failures - 1, 60), max(self.longest, self.first))

    def report(self, error: Retry, failures: int, activity: Activity) -> float:
        """Returns the delay before the next attempt, or stops if there is to be none."""
        if self.max_retries is not None and failures > self.max_retries:
            raise Stop(
                f"{error} Giving up after {counted(self.max_retries, 'retry', 'retries')} (--max-retries)."
            )
        activity.note_outage(error)
        delay = self.delay(failures)
        log.warning("%s Trying again in %g s.", error, delay)
        return delay
