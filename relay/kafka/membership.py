"""The one member of a consumer group, for relays that elect a leader, for sinks and for `relay consume`.

A member only holds partitions, and fetches none of their records. Those come through another client,
so that the group can be polled through any outage or slow batch without taking a record.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster, Properties
from relay.kafka.errors import BARE_ERROR, translate, translated
from relay.kafka.group_admin import group_members

# A topic and a partition's number.
_Partition = tuple[str, int]
_Callback = Callable[[set[_Partition]], None]


def _ignore(_partitions: set[_Partition]) -> None:
    pass


class GroupMember:
    """The group tells who should work on a partition, but keeps nobody from it. Only fencing does that.

    The callbacks run inside `poll` and `close`, before `held` and `has_joined` change, and the group waits
    for them. `on_lost` is called instead of `on_revoke` where another member may already hold the partitions.
    In a rebalance, a `cooperative` member keeps those that do not move. Any other gives up all of them.
    """

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        session_timeout: float,
        settings: Properties,
        *,
        cooperative: bool = True,
        on_assign: _Callback = _ignore,
        on_revoke: _Callback = _ignore,
        on_lost: _Callback = _ignore,
    ) -> None:
        self.place = f"{cluster}, group {group}"
        self.held: set[_Partition] = set()
        self.has_joined = False
        self._group = group
        self._session_timeout = session_timeout
        self._cooperative = cooperative
        self._on_assign, self._on_revoke, self._on_lost = on_assign, on_revoke, on_lost
        self._polled_at = time.monotonic()
        self._consumer = cluster.consumer(
            {
                "group.id": group,
                # The newer protocol leaves the session timeout to the broker, whose default is 45 s.
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky" if cooperative else "range,roundrobin",
                "session.timeout.ms": int(session_timeout * 1000),
                "auto.offset.reset": "latest",
                **settings,
            }
        )

    @property
    def may_have_expired(self) -> bool:
        """Whether the process has paused for so long that the group may have dropped it unnoticed."""
        # The session counts from the last heartbeat, which is older than the last poll.
        return time.monotonic() - self._polled_at > self._session_timeout / 2

    def subscribe(self, topics: Sequence[str]) -> None:
        """Returns at once, and joins during later polls. A name that starts with ^ is a regular expression.

        Never change a subscription without `unsubscribe`: during a rebalance, that can abort the process.
        """
        with translated(self.place):
            self._consumer.subscribe(
                list(topics),
                on_assign=self._assigned,
                on_revoke=lambda _, partitions: self._give_up(partitions, self._on_revoke),
                on_lost=lambda _, partitions: self._give_up(partitions, self._on_lost),
            )

    def unsubscribe(self) -> None:
        with translated(self.place):
            self._consumer.unsubscribe()

    def refresh_topics(self) -> None:
        """Has the client notice new topics and partitions now. Blocks until the cluster answers."""
        with translated(self.place):
            self._consumer.list_topics(timeout=REQUEST_TIMEOUT)

    def poll(self, timeout: float = 0) -> None:
        """Takes part in rebalances for up to `timeout` seconds. Raises Retry or Stop for any error."""
        if error := self.poll_for_error(timeout):
            raise translate(error, self.place)

    def poll_for_error(self, timeout: float) -> KafkaError | None:
        """Like `poll`, for a caller that treats some errors in its own way."""
        error: KafkaError | None
        try:
            message = self._consumer.poll(timeout)
            error = None if message is None else message.error()
        except KafkaException as exception:
            error = exception.args[0]
        except BARE_ERROR as bare:
            error = bare
        self._polled_at = time.monotonic()
        return error

    def is_confirmed_holder(self, admin: Admin, partition: _Partition) -> bool:
        """Asks the broker, and blocks. Just after a pause, the client does not know that it was dropped."""
        return any(
            member.member_id == self._consumer.memberid()
            and partition in _as_set(member.assignment.topic_partitions)
            for member in group_members(admin, self._group)
        )

    def committed(self, partitions: Collection[_Partition]) -> dict[_Partition, int]:
        """The group's offsets, which are negative where it has none. Blocks until the broker answers."""
        wanted = [TopicPartition(*each) for each in sorted(partitions)]
        with translated(self.place):
            found = self._consumer.committed(wanted, timeout=REQUEST_TIMEOUT) if wanted else []
        return {(each.topic, each.partition): each.offset for each in found}

    def commit(self, offsets: Mapping[_Partition, int], *, wait: bool, only_held: bool = True) -> None:
        """Commits the offsets of the partitions that it holds. With `wait`, it blocks for the answer."""
        partitions = offsets.keys() & self.held if only_held else offsets.keys()
        if ours := [TopicPartition(*each, offsets[each]) for each in partitions]:
            with translated(self.place):
                self._consumer.commit(offsets=ours, asynchronous=not wait)  # type: ignore[call-overload]

    def close(self) -> None:
        """Leaves the group, so that the others take over at once, with no session to wait out."""
        with suppress(KafkaException):
            self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        assign = consumer.incremental_assign if self._cooperative else consumer.assign
        assign([TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions])
        consumer.pause(partitions)
        self._on_assign(_as_set(partitions))
        self.held |= _as_set(partitions)
        self.has_joined = True

    def _give_up(self, partitions: list[TopicPartition], callback: _Callback) -> None:
        callback(_as_set(partitions))
        self.held -= _as_set(partitions)


def _as_set(partitions: list[TopicPartition]) -> set[_Partition]:
    return {(each.topic, each.partition) for each in partitions}
