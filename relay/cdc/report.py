"""Tells the activity how far the stream and the snapshots are."""

import time

from relay.binlog.stream import BinlogStream
from relay.cdc.generations.store import GenerationStore
from relay.cdc.inventory import estimated_rows
from relay.cdc.snapshot.rounds import Snapshots
from relay.core.activity import Activity
from relay.model.schema import TableName
from relay.mysql.session import Session

_NAMES_SHOWN = 5


class Reporter:
    def __init__(self, activity: Activity, session: Session, store: GenerationStore) -> None:
        self._activity = activity
        self._session = session
        self._store = store
        # Rows expected, by table, for every snapshot since the last moment without any.
        self._expected: dict[TableName, int] = {}
        self._caught_up_at = 0.0
        activity.backlog_unit = "bytes"

    def report(self, stream: BinlogStream, snapshots: Snapshots) -> None:
        activity, store, scheduler = self._activity, self._store, snapshots.scheduler
        activity.backlog = stream.backlog(self._session) if stream.more else 0
        if activity.backlog:
            # While a large transaction is being read, the last one handled may be hours old.
            activity.oldest_pending_at = max(stream.commit_time or 0, self._caught_up_at) or None
        else:
            activity.oldest_pending_at, self._caught_up_at = None, time.time()
        running = [name for name in store.due if store.live[name].needs_rows]
        waiting = {*running, *store.stale}
        self._expected = {name: rows for name, rows in self._expected.items() if name in waiting}
        if unknown := waiting - self._expected.keys():
            self._expected |= estimated_rows(self._session, unknown)
        activity.snapshots = {
            ".".join(name): (snapshots.rows_published(store.live[name]), rows)
            for name, rows in self._expected.items()
        }
        notices = {
            key: text
            for key, text in activity.notices.items()
            if key not in ("excluded", "cascades", "locked")
        }
        if store.stale:
            notices["cascades"] = f"Waiting for a snapshot after a cascade: {_listed(list(store.stale))}."
        if scheduler.blocked:
            first, blocked = next(iter(scheduler.blocked.items()))
            notices["locked"] = (
                f"Waiting to read {_listed(list(scheduler.blocked))}. {first[1]}: {blocked.cause}"
            )
        if left_out := store.exclusions.notice(store.live):
            notices["excluded"] = left_out
        activity.notices = notices

    def finish(self) -> None:
        self._activity.backlog, self._activity.snapshots = 0, {}


def _listed(names: list[TableName]) -> str:
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(".".join(name) for name in names[:_NAMES_SHOWN]) + rest
