"""Shows an activity: a bar on a terminal, and a log line now and then elsewhere."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relay.core.activity import Activity
from relay.core.counts import counted

log = logging.getLogger(__name__)

_BAR_INTERVAL = 0.25
_LOG_INTERVAL = 30.0


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeats the action in the background, and runs it once more at the end."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        action()


@contextmanager
def show_progress(activity: Activity, *, bar: bool = True) -> Iterator[None]:
    with _bar(activity) if bar and sys.stderr.isatty() else _log_lines(activity):
        yield


def _summary(activity: Activity) -> str:
    parts = [counted(activity.records, "record")]
    if activity.backlog:
        parts.append(f"{activity.backlog:,} {activity.backlog_unit} to go")
    if activity.snapshots:
        parts.append(f"{counted(len(activity.snapshots), 'table')} to snapshot")
    return ", ".join(parts)


def _done_and_total(activity: Activity) -> tuple[int, int]:
    if snapshots := list(activity.snapshots.values()):
        return sum(done for done, _ in snapshots), sum(max(each) for each in snapshots)
    left = activity.backlog if activity.backlog_unit == "records" else 0
    return activity.records, activity.records + (left or 0)


@contextmanager
def _log_lines(activity: Activity) -> Iterator[None]:
    logged = 0

    def report() -> None:
        nonlocal logged
        if activity.records != logged:
            logged = activity.records
            log.info("%s: %s", activity.name, _summary(activity))

    with every(_LOG_INTERVAL, report):
        yield


@contextmanager
def _bar(activity: Activity) -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[summary]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = progress.add_task(activity.name, summary="")
    drawn: object = None

    def draw() -> None:
        nonlocal drawn
        done, total = _done_and_total(activity)
        summary = _summary(activity)
        if drawn != (drawn := (activity.role, done, total, summary)):
            title = f"{activity.name} ({activity.role})"
            progress.update(task, description=title, completed=done, total=total or 1, summary=summary)
            progress.refresh()

    with progress, every(_BAR_INTERVAL, draw):
        yield
