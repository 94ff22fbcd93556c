"""Which of a mirror's tables are set aside, why, and when to try each again. It does no I/O."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.core.redact import for_status
from relay.sink.applier import Partition
from relay.sink.errors import Parked
from relay.telemetry.status import span

log = logging.getLogger(__name__)

_LOOK_INTERVAL = 1.0
# A failed write costs the other tables a moment, so the tries come further and further apart, up to this.
LONGEST_DELAY = 15.0
_REMINDER_INTERVAL = 300.0
CATCHING_UP = "It is catching up with the other tables, and needs no action."


@dataclass
class _Entry:
    since: float
    # None for a table that is only behind.
    error: Parked | None = None
    failed_at: float = 0
    logged_at: float = 0
    look_at: float = 0
    delay: float = _LOOK_INTERVAL / 2
    # While it is being read again: the offsets at which it is out of trouble.
    goal: dict[Partition, int] | None = field(default_factory=dict)


class ParkedTables:
    """By topic. A table is parked, then catches up, and is unhealthy until it is level with the others."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._entries: dict[str, _Entry] = {}

    @property
    def waiting(self) -> set[str]:
        """The topics that are not being read."""
        return {topic for topic, each in self._entries.items() if each.goal is None}

    def park(self, error: Parked) -> None:
        now = time.monotonic()
        entry = self._entries.setdefault(error.topic, _Entry(time.time()))
        is_news = entry.error is None or entry.error.cause != error.cause
        if entry.goal is None:
            entry.look_at = now + _LOOK_INTERVAL
        else:
            entry.delay = min(2 * entry.delay, LONGEST_DELAY)
            entry.look_at, entry.failed_at = now + entry.delay, now
        if is_news or now > entry.logged_at + _REMINDER_INTERVAL:
            age = "" if entry.error is None else f" for {span(time.time() - entry.since)} now"
            log.warning("%s is parked%s, and the other tables go on. %s", error.topic, age, error.cause)
            entry.logged_at = now
        entry.error, entry.goal = error, None
        self._show()

    def due(self) -> list[tuple[Parked, float]]:
        """The failures to look into now, each with the seconds since it last ended a try."""
        now = time.monotonic()
        return [
            (each.error, now - each.failed_at)
            for each in self._entries.values()
            if each.error and each.goal is None and each.look_at <= now
        ]

    def try_again(self, topic: str, ends: Mapping[Partition, int]) -> None:
        self._entries[topic].goal = dict(ends)

    def keep_only(self, topics: Collection[str]) -> None:
        self._entries = {topic: each for topic, each in self._entries.items() if topic in topics}
        self._show()

    def note_progress(self, applied: Mapping[Partition, int], late: Collection[str]) -> None:
        """`late` are the topics that are being applied apart from the others."""
        for topic in late:
            self._entries.setdefault(topic, _Entry(time.time()))
        for topic, entry in list(self._entries.items()):
            if entry.goal is None or topic in late:
                continue
            if all(applied.get(partition, end) >= end for partition, end in entry.goal.items()):
                log.info("%s has caught up with the other tables.", topic)
                del self._entries[topic]
        self._show()

    def note_written(self, topics: Collection[str]) -> None:
        for topic in self._entries.keys() & topics:
            if self._entries[topic].goal is not None:
                self._entries[topic].error = None

    def require_none(self, elsewhere: Collection[Parked]) -> None:
        """For the end of --drain."""
        errors = [each.error for each in self._entries.values() if each.error and each.goal is None]
        errors += elsewhere
        if len(errors) > 1:
            others = ", ".join(sorted(each.topic for each in errors[1:]))
            raise Stop(f"Also parked: {others}. {errors[0]}")
        if errors:
            raise errors[0]

    def _show(self) -> None:
        self._activity.parked = {
            topic: (each.since, for_status(each.error.cause) if each.error else CATCHING_UP)
            for topic, each in self._entries.items()
        }
