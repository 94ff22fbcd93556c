"""Runs a replay, or shows what it would do."""

import time
from dataclasses import dataclass

from relay.core.activity import Activity
from relay.core.shutdown import Shutdown
from relay.kafka.topic_admin import connect
from relay.publish.loop import Publisher, Publishing
from relay.publish.rewrite import rewrite_position, stored_position
from relay.publish.source import Position
from relay.tools.replay.job import Handling
from relay.tools.replay.plan import KIND, Plan
from relay.tools.replay.progress import Progress
from relay.tools.replay.source import ReplaySource
from relay.tools.replay.target import require_first_start


@dataclass(frozen=True)
class ReplayResult:
    name: str
    records: int
    # Up to the last record, so that an idle timeout does not lower the rate.
    seconds: float
    records_per_second: int
    # With those of earlier runs.
    total: int
    finished: bool


@dataclass(frozen=True)
class PartitionRange:
    partition: int
    start: int
    end: int


@dataclass(frozen=True)
class Preview:
    name: str
    partitions: list[PartitionRange]
    at_most: int
    copied_earlier: int
    finished: bool
    creates_target: bool


def run(
    plan: Plan,
    handling: Handling,
    publishing: Publishing,
    activity: Activity,
    shutdown: Shutdown,
    *,
    restart: bool,
) -> ReplayResult:
    started_at = time.monotonic()
    if restart and stored_position(plan.job.target, plan.name, KIND):
        plan.check_group(first_run=False)

        def again(position: Position | None) -> Position:
            return plan.begin(Progress.decode(position) if position else None).encode()

        rewrite_position(plan.job.target, plan.name, KIND, again)
    source = ReplaySource(plan, handling, activity, restart=restart)
    Publisher(source, plan.job.target, publishing, activity, shutdown, drain=True).run()
    seconds = (source.last_copy_at if activity.records else time.monotonic()) - started_at
    progress = source.committed
    return ReplayResult(
        plan.name,
        activity.records,
        round(seconds, 3),
        round(activity.records / seconds),
        progress.copied if progress else 0,
        progress is not None and plan.is_finished(progress),
    )


def preview(plan: Plan, *, restart: bool) -> Preview:
    """Writes nothing, and joins no group."""
    stored = stored_position(plan.job.target, plan.name, KIND)
    earlier = Progress.decode(stored.position) if stored else None
    admin = connect(plan.job.target)
    plan.check_group(first_run=earlier is None)
    if earlier is None and not restart:
        require_first_start(plan, admin)
    progress = earlier if earlier and not restart else plan.begin(earlier)
    plan.check(progress)
    plan.check_target(progress, admin)
    ends = plan.look_at_source().end() if plan.job.follow else progress.ends
    return Preview(
        plan.name,
        [PartitionRange(each, progress.offsets.get(each, 0), end) for each, end in ends.items()],
        plan.at_most(progress, ends),
        progress.copied,
        progress is earlier and plan.is_finished(progress),
        admin.describe(plan.job.to_topic) is None,
    )
