"""Reads a topic as a member of a consumer group."""

import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition

from relay.core.errors import Retry, Stop
from relay.kafka.cluster import REQUEST_TIMEOUT, Properties
from relay.kafka.errors import translate, translated
from relay.kafka.offsets import Offsets, Partitions
from relay.kafka.range_reader import RangeReader
from relay.kafka.topics import Admin

_COMMIT_INTERVAL = 1.0
# The callbacks below give up and take over all partitions at once.
_REQUIRED = {
    "group.protocol": "classic",
    "partition.assignment.strategy": "range,roundrobin",
    "session.timeout.ms": 10_000,
}


class GroupReader(RangeReader):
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
        settings = {**settings, **_REQUIRED, "group.id": group}
        super().__init__(partitions.admin.cluster, partitions.topic, ends, settings)
        self._cluster = partitions.admin.cluster
        self._starts = starts
        self._forced = dict(starts) if forced else {}
        self._joined = False
        self._handled: Offsets = {}
        self._committed: Offsets = {}
        self._commit_at = 0.0
        self._consumer.subscribe(
            [self.topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )

    @property
    def done(self) -> bool:
        return self._joined and super().done

    @property
    def idle_seconds(self) -> float:
        return super().idle_seconds if self._joined else 0

    def acknowledge(self, *, last: bool = False) -> None:
        """All that was read has been dealt with, so the group may move past it."""
        self._handled = dict(self.offsets)
        if last or time.monotonic() > self._commit_at:
            self._commit(last=last)

    def _commit(self, *, last: bool = False) -> None:
        self._commit_at = time.monotonic() + _COMMIT_INTERVAL
        if not self._handled or self._handled == self._committed:
            return
        offsets = [TopicPartition(self.topic, *each) for each in self._handled.items()]
        with translated(self._place):
            try:
                self._consumer.commit(offsets=offsets, asynchronous=False)
            except KafkaException as exception:
                # A rebalance or an outage passes, and the next commit covers these offsets too.
                if last or isinstance(translate(exception.args[0], self._place), Stop):
                    raise
                return
        self._committed = self._handled

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        with Admin(self._cluster) as admin:
            end = Partitions(admin, self.topic, [each.partition for each in partitions]).end()
        for each in consumer.committed(partitions, timeout=REQUEST_TIMEOUT) if partitions else ():
            number = each.partition
            usual = each.offset if 0 <= each.offset <= end[number] else self._starts.get(number, 0)
            self.offsets[number] = self._forced.pop(number, usual)
        consumer.assign(self._begin(self.offsets))
        # A pause outlasts the assignment in which it was made.
        consumer.resume(consumer.assignment())
        self._joined = True
        self._heard_at = time.monotonic()

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # The next owner then repeats a few records, which a consumer group allows.
        with suppress(Retry):
            self._commit()
        self._lost(consumer, partitions)

    def _lost(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._joined = False
        self.offsets, self._handled, self._committed = {}, {}, {}
        self._unfinished.clear()
