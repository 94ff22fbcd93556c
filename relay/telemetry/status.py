"""Judges each relay and sink by the reports of its processes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from relay.core import advice, counts
from relay.core.activity import STUCK_SECONDS
from relay.telemetry.report import StatusReport

# A name whose every start was refused may be a typo, so it is shown for only this many seconds.
_REFUSAL_SHOWN = 600


@dataclass(frozen=True)
class HealthLimits:
    silence: float = 30
    age: float = 300


@dataclass(frozen=True)
class ServiceStatus:
    kind: str
    name: str
    healthy: bool
    state: str
    # Why it is not healthy.
    problem: str | None
    # The leader, or a sink's members.
    working: list[str]
    standbys: list[str]
    reported_at: float
    records_per_second: float
    position: dict[str, Any] | None
    backlog: int | None
    backlog_unit: str
    oldest_pending_seconds: float
    open_gaps: int
    dead_letters: int
    snapshots_due: int
    # Table name to rows done and rows expected.
    snapshots: dict[str, tuple[int, int]]
    notices: list[str]
    # By topic: since when its table has been parked, and why.
    parked: dict[str, tuple[float, str]]
    # The same for indexes and views that wait, by table or view.
    blocked: dict[str, tuple[float, str]]
    last_error: str | None
    last_error_at: float | None


def assess(reports: Iterable[StatusReport], now: float, limits: HealthLimits) -> list[ServiceStatus]:
    by_name: defaultdict[tuple[str, str], list[StatusReport]] = defaultdict(list)
    for report in sorted(reports, key=lambda report: report.at, reverse=True):
        by_name[report.kind, report.name].append(report)
    return [
        _status(own, now, limits)
        for _, own in sorted(by_name.items())
        if now - own[0].at < _REFUSAL_SHOWN or any(report.ending != "refused" for report in own)
    ]


def _status(reports: list[StatusReport], now: float, limits: HealthLimits) -> ServiceStatus:
    """The reports are one name's, newest first."""
    live = [each for each in reports if each.ending is None and now - each.at <= limits.silence]
    # A killed leader's last report still says that it leads, so only the newest such report counts.
    working = [each for each in live if each.role == "member"] or [
        each for each in live if each.role == "leader"
    ][:1]
    # The figures come from whoever worked last.
    counted = working or [next((each for each in reports if each.position), reports[0])]
    first = counted[0]
    backlogs = [each.backlog for each in counted if each.backlog is not None]
    # A working process may have caught up since its report. If none works, the change goes on ageing.
    ages = [(each.at if working else now) - since for each in counted if (since := each.oldest_pending_at)]
    age = max([0, *ages])
    erred = max(reports, key=lambda each: each.last_error_at or 0)
    state, problem = _state_if_live(live, working) if live else _state_if_ended(reports[0], now)
    parked = {topic: why for each in working for topic, why in (each.parked or {}).items()}
    blocked = {name: why for each in working for name, why in (each.blocked or {}).items()}
    if problem is None and parked:
        state, problem = "parked", describe_parked(parked, now)[0]
    elif problem is None and age > limits.age and live:
        state, problem = "behind", f"Its oldest pending change has waited {span(age)}."
    elif problem is None and first.dead_letters:
        # A report does not say where a sink's database is.
        records = counts.counted(first.dead_letters, "record")
        state = "dead letters"
        problem = f"{records} not applied: give this sink's --db to `relay dead-letters list`."
    elif problem is None and blocked:
        state, problem = "blocked", describe_blocked(blocked, now)[0]
    return ServiceStatus(
        kind=first.kind,
        name=first.name,
        healthy=problem is None,
        state=state,
        problem=problem,
        working=sorted(each.process for each in working),
        standbys=sorted(each.process for each in live if each.role == "standby"),
        reported_at=reports[0].at,
        records_per_second=sum(each.records_per_second for each in working),
        position={key: value for each in counted for key, value in (each.position or {}).items()} or None,
        backlog=sum(backlogs) if backlogs else None,
        backlog_unit=first.backlog_unit,
        oldest_pending_seconds=round(age, 3),
        open_gaps=first.open_gaps,
        dead_letters=first.dead_letters,
        snapshots_due=max(each.snapshots_due for each in counted),
        snapshots={table: rows for each in counted for table, rows in (each.snapshots or {}).items()},
        notices=sorted({notice for each in counted for notice in each.notices}),
        parked=parked,
        blocked=blocked,
        last_error=erred.last_error,
        last_error_at=erred.last_error_at,
    )


def describe_parked(parked: dict[str, tuple[float, str]], now: float) -> list[str]:
    """The oldest first."""
    return [
        f"{topic} has been parked for {span(now - since)}. {cause}"
        for topic, (since, cause) in sorted(parked.items(), key=lambda each: each[1])
    ]


def describe_blocked(blocked: dict[str, tuple[float, str]], now: float) -> list[str]:
    """The oldest first."""
    return [f"For {span(now - since)}, {cause}" for since, cause in sorted(blocked.values())]


def _state_if_live(live: list[StatusReport], working: list[StatusReport]) -> tuple[str, str | None]:
    if stuck := [each for each in live if each.stuck]:
        return "stuck", f"{stuck[0].process} has done nothing for over {span(STUCK_SECONDS)}. Restart it."
    waiting = [each for each in live if each.role == "waiting"]
    # A standby's outage holds nothing up, but a sink's member has partitions of its own.
    if waiting and not any(each.role == "leader" for each in working):
        return "waiting", waiting[0].last_error or "It waits for an outage to pass."
    if not working:
        return "starting", "No process has taken up the work yet."
    return "running", None


def _state_if_ended(last: StatusReport, now: float) -> tuple[str, str | None]:
    ago = span(now - last.at)
    match last.ending:
        case "finished":
            return "finished", None
        case "stopped":
            forget = advice.command("status", last.name, forget=True)
            return "stopped", f"It was stopped {ago} ago. Start it, or run {forget}."
        case None:
            return "silent", f"{last.process} last reported {ago} ago. It is dead, frozen or cut off."
    return "failed", last.last_error or "It ended unexpectedly. See its log."


def span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
