"""What a member says of itself in its status and its log."""

import logging
import time
from collections.abc import Mapping

from relay.core.activity import Activity
from relay.core.counts import counted
from relay.sink.applier import Partition

log = logging.getLogger(__name__)


def show_member(
    activity: Activity, applied: Mapping[Partition, int], before: Mapping[Partition, int]
) -> None:
    if applied.keys() != before.keys() or activity.role == "starting":
        log.info("%s: applying %s.", activity.name, counted(len(applied), "partition"))
    activity.role = "member"


def show_standby(activity: Activity) -> None:
    log.info("%s: standing by, because another member writes the mirror.", activity.name)
    activity.stand_by()


def show_progress(activity: Activity, applied: Mapping[Partition, int], backlog: int, is_idle: bool) -> None:
    activity.position = {f"{name}:{n}": at for (name, n), at in applied.items()}
    activity.backlog = backlog
    if is_idle:
        # During an outage nothing is read, so a record's age is known only from when it was noticed.
        activity.oldest_pending_at = (activity.oldest_pending_at or time.time()) if backlog else None
