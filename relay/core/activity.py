"""What a long-running command is doing. The command updates it, and progress, metrics and status read it."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from relay.core.errors import RelayError
from relay.core.redact import for_status

Role = Literal["starting", "standby", "leader", "member", "waiting"]

# A loop that is silent for this long is stuck. No single attempt during an outage takes as long.
STUCK_SECONDS = 180


@dataclass
class Activity:
    kind: str
    name: str
    role: Role = "starting"
    # Committed since this process started.
    records: int = 0
    transactions: int = 0
    retries: int = 0
    position: dict[str, Any] | None = None
    # What is left to do, in `backlog_unit`. None where it is not known.
    backlog: int | None = None
    backlog_unit: str = "records"
    # When the oldest change that is not done yet was written, in seconds since 1970. None when caught up.
    oldest_pending_at: float | None = None
    open_gaps: int = 0
    pruned: int = 0
    dead_letters: int = 0
    # Table name to rows done and rows expected, for snapshots that are running or due.
    snapshots: dict[str, tuple[int, int]] = field(default_factory=dict)
    # What an operator should know although nothing has stopped, by subject.
    notices: dict[str, str] = field(default_factory=dict)
    # A mirror's tables that do not follow their source, by topic: since when, and the cause with its fix.
    parked: dict[str, tuple[float, str]] = field(default_factory=dict)
    # The same for a mirror's indexes and views that cannot be changed yet, by table or view.
    blocked: dict[str, tuple[float, str]] = field(default_factory=dict)
    last_error: str | None = None
    last_error_at: float | None = None
    # When the work last went round its loop, by the monotonic clock.
    beat_at: float = field(default_factory=time.monotonic)

    def beat(self) -> None:
        """Call it on every turn of the loop, idle or not. A process that stops calling it is stuck."""
        self.beat_at = time.monotonic()

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self.beat_at > STUCK_SECONDS

    @property
    def is_ready(self) -> bool:
        return self.role in ("standby", "leader", "member") and not self.is_stuck

    def stand_by(self) -> None:
        """Also clears the figures from its time as leader, which another relay now changes."""
        self.role = "standby"
        self.position = self.backlog = self.oldest_pending_at = None
        self.open_gaps, self.snapshots, self.notices, self.parked, self.blocked = 0, {}, {}, {}, {}

    def note_outage(self, error: Exception) -> None:
        self.beat()
        self.role = "waiting"
        self.retries += 1
        self.note_error(error)

    def note_error(self, error: Exception) -> None:
        # A library's message may quote a secret or a record, so only our own go into the status.
        text = str(error) if isinstance(error, RelayError) else f"An unexpected {type(error).__name__}."
        self.last_error = for_status(text)
        self.last_error_at = time.time()
