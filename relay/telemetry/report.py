"""What one process tells the others about itself, through the status topic."""

import time
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, Self

import orjson

from relay.core import advice
from relay.core.activity import Activity, Role
from relay.core.redact import redact
from relay.core.stored import Damaged, LaterRelease, parse, require, validate, versioned

STATUS_TOPIC = "relay.status"
FORMAT_VERSION = 1
_MOST_ENTRIES = 50
_LONGEST_POSITION_PART = 1000
_LONGEST_ERROR = 2000
_REQUIRED = (
    "ending stuck records records_per_second position backlog backlog_unit oldest_pending_at open_gaps "
    "dead_letters snapshots_due snapshots notices last_error last_error_at"
)
# These hold keys of rows or a statement's values, and everyone may read the status topic.
_PRIVATE_PARTS = ("cursors", "repairs", "online_changes")

# "finished" is the end of --drain. "refused" is a failure before any work, which may be just a typo.
Ending = Literal["finished", "stopped", "failed", "refused"]


@dataclass(frozen=True)
class StatusReport:
    kind: str
    name: str
    process: str
    at: float
    role: Role
    ending: Ending | None = None
    stuck: bool = False
    records: int = 0
    records_per_second: float = 0
    position: dict[str, Any] | None = None
    backlog: int | None = None
    backlog_unit: str = "records"
    oldest_pending_at: float | None = None
    open_gaps: int = 0
    dead_letters: int = 0
    snapshots_due: int = 0
    snapshots: dict[str, tuple[int, int]] | None = None
    notices: tuple[str, ...] = ()
    last_error: str | None = None
    last_error_at: float | None = None
    parked: dict[str, tuple[float, str]] | None = None
    blocked: dict[str, tuple[float, str]] | None = None

    @classmethod
    def of(cls, activity: Activity, process: str, ending: Ending | None = None) -> Self:
        # Copied in one step each, because the working thread changes them meanwhile.
        snapshots, notices = dict(activity.snapshots), dict(activity.notices)
        return cls(
            kind=activity.kind,
            name=activity.name,
            process=process,
            at=time.time(),
            role=activity.role,
            ending=ending,
            stuck=activity.is_stuck,
            records=activity.records,
            position=activity.position and _abridged(activity.position),
            backlog=activity.backlog,
            backlog_unit=activity.backlog_unit,
            oldest_pending_at=activity.oldest_pending_at,
            open_gaps=activity.open_gaps,
            dead_letters=activity.dead_letters,
            snapshots_due=len(snapshots),
            snapshots=dict(islice(sorted(snapshots.items(), key=lambda each: -each[1][0]), _MOST_ENTRIES)),
            notices=tuple(map(redact, islice(notices.values(), _MOST_ENTRIES))),
            last_error=activity.last_error and activity.last_error[:_LONGEST_ERROR],
            last_error_at=activity.last_error_at,
            parked=_first_troubles(activity.parked),
            blocked=_first_troubles(activity.blocked),
        )

    @property
    def key(self) -> bytes:
        # Processes that have ended share keys, so that a restart loop does not make the topic grow.
        return orjson.dumps([self.kind, self.name, self.ending or self.process])

    def encode(self) -> bytes:
        return orjson.dumps({"version": FORMAT_VERSION, **vars(self)})

    @classmethod
    def decode(cls, value: bytes) -> Self:
        return validate(cls, versioned(parse(value), FORMAT_VERSION, "Its last report"), required=_REQUIRED)


@dataclass(frozen=True)
class UnreadableReport(StatusReport):
    """Stands in for a report, so that its process shows as unhealthy and hides no other."""

    stored_key: bytes = b""

    @property
    def key(self) -> bytes:
        return self.stored_key


def read_report(key: bytes | None, value: bytes | None, written_at: float) -> StatusReport | None:
    """None for a report that was forgotten, and for a record that names no process."""
    if key is None or value is None:
        return None
    try:
        kind, name, process = validate(tuple[str, str, str], parse(key))
    except Damaged:
        return None
    try:
        report = StatusReport.decode(value)
        require(report.key == key, "it is about another process")
        return report
    except LaterRelease as later:
        problem = str(later)
    except Damaged as damage:
        forget = advice.command("status", name, forget=True)
        problem = f"Its last report in {STATUS_TOPIC} is damaged: {damage}. To remove it, run {forget}."
    return UnreadableReport(
        kind,
        name,
        process,
        written_at,
        "starting",
        "failed",
        last_error=problem,
        last_error_at=written_at,
        stored_key=key,
    )


def _first_troubles(troubles: dict[str, tuple[float, str]]) -> dict[str, tuple[float, str]]:
    first = islice(troubles.items(), _MOST_ENTRIES)
    return {name: (since, cause[:_LONGEST_ERROR]) for name, (since, cause) in first}


def _abridged(position: dict[Any, Any]) -> dict[str, Any]:
    def part(value: object) -> object:
        if isinstance(value, dict):
            return _abridged(value)
        size = len(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))
        return value if size <= _LONGEST_POSITION_PART else f"({size} bytes)"

    # A sink's has an entry for each partition.
    items = [(name, value) for name, value in position.items() if name not in _PRIVATE_PARTS]
    rest = {"…": f"{len(items) - _MOST_ENTRIES:,} more"} if len(items) > _MOST_ENTRIES else {}
    return {str(name): part(value) for name, value in items[:_MOST_ENTRIES]} | rest
