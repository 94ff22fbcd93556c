"""When each of the loop's periodic tasks runs next."""

import time


class Schedule:
    """A task that has never run is due."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}

    def is_due(self, task: str, interval: float) -> bool:
        """If it is, it is next due after the interval."""
        if time.monotonic() < self._due.get(task, 0):
            return False
        self.postpone(task, interval)
        return True

    def postpone(self, task: str, seconds: float) -> None:
        self._due[task] = time.monotonic() + seconds

    def make_all_due(self) -> None:
        self._due.clear()
