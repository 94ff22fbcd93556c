"""Reads a topic as a member of a consumer group."""

import time

from confluent_kafka import Message

from relay.core.errors import Retry
from relay.kafka.admin import Admin
from relay.kafka.cluster import Properties
from relay.kafka.membership import GroupMember
from relay.kafka.offsets import Offsets, Partitions
from relay.kafka.reader import Reader

_COMMIT_INTERVAL = 1.0
_SESSION_TIMEOUT = 10.0


class GroupReader(Reader):
    """`starts` apply where the group has no offset, or everywhere if they are `forced`."""

    def __init__(
        self,
        partitions: Partitions,
        group: str,
        starts: Offsets,
        ends: Offsets | None,
        settings: Properties,
        *,
        forced: bool,
    ) -> None:
        cluster, self._topic = partitions.admin.cluster, partitions.topic
        super().__init__(cluster, {**settings, "group.id": group})
        self.add(self._topic, {}, ends)
        self._starts = starts
        self._forced = dict(starts) if forced else {}
        self._is_assigned = False
        self._handled: Offsets = {}
        self._committed: Offsets = {}
        self._commit_at = 0.0
        self._member = GroupMember(
            cluster,
            group,
            _SESSION_TIMEOUT,
            {},
            # The callbacks give up and take over all partitions at once.
            cooperative=False,
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._lost,
        )
        self._member.subscribe([self._topic])

    @property
    def done(self) -> bool:
        return self._is_assigned and super().done

    @property
    def idle_seconds(self) -> float:
        return super().idle_seconds if self._is_assigned else 0

    def read(self, limit: int, timeout: float) -> list[Message]:
        self._member.poll(0 if self._is_assigned else timeout)
        return super().read(limit, timeout if self._is_assigned else 0)

    def acknowledge(self, *, last: bool = False) -> None:
        """All that was read has been dealt with, so the group may move past it."""
        self._handled = dict(self.offsets[self._topic])
        if last or time.monotonic() > self._commit_at:
            self._commit(last=last)

    def close(self) -> None:
        try:
            self._member.close()
        finally:
            super().close()

    def _commit(self, *, last: bool = False) -> None:
        self._commit_at = time.monotonic() + _COMMIT_INTERVAL
        if self._handled == self._committed:
            return
        try:
            self._member.commit({(self._topic, n): offset for n, offset in self._handled.items()}, wait=True)
            self._committed = self._handled
        except Retry:
            # A rebalance or an outage passes, and the next commit covers these offsets too.
            if last:
                raise

    def _assigned(self, partitions: set[tuple[str, int]]) -> None:
        with Admin(self._cluster) as admin:
            end = Partitions(admin, self._topic, [number for _, number in partitions]).end()
        starts = {}
        for (_, number), offset in self._member.committed(partitions).items():
            usual = offset if 0 <= offset <= end[number] else self._starts.get(number, 0)
            starts[number] = self._forced.pop(number, usual)
        self.add(self._topic, starts)
        # A pause outlasts the assignment in which it was made.
        self._consumer.resume(self._consumer.assignment())
        self._is_assigned = True
        self._heard_at = time.monotonic()

    def _revoked(self, partitions: set[tuple[str, int]]) -> None:
        # If this fails, the next owner repeats a few records, which a consumer group allows.
        self._commit()
        self._lost(partitions)

    def _lost(self, _partitions: set[tuple[str, int]]) -> None:
        self._is_assigned = False
        self._consumer.incremental_unassign(self._consumer.assignment())
        self.offsets[self._topic], self._handled, self._committed = {}, {}, {}
        self._unfinished[self._topic].clear()
