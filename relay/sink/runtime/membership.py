"""The consumer group, which shares the partitions out. Records come through another client.

Kept apart, the group can be polled through any outage or slow batch without taking a record.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import BARE_ERROR, translate, translated
from relay.kafka.group_admin import group_members
from relay.kafka.topics import Admin
from relay.sink.applier import Partition
from relay.sink.errors import Fenced, InstanceFenced
from relay.sink.runtime.discovery import wanted
from relay.sink.settings import SinkSettings

_METADATA_REFRESH_MS = 5000
# Discovery and the feed deal with these.
_NOT_THE_GROUPS = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


class Membership:
    def __init__(
        self,
        cluster: Cluster,
        settings: SinkSettings,
        client_id: str,
        release: Callable[[set[Partition]], None],
    ) -> None:
        self._place = f"{cluster}, group {settings.group}"
        self._release = release
        self._regexes = sorted(set(map(_regex, settings.patterns)))
        self._is_subscribed = False
        self._followed: Mapping[str, object] = {}
        self._settings = settings
        self.held: set[Partition] = set()
        self.has_joined = False
        # A static member that comes back gets its old share, even if there are more partitions now.
        self.may_have_stale_share = bool(settings.instance_id)
        # Set when `held` changes. The owner clears it.
        self.changed = False
        # The client reports it once, perhaps during a back-off, and is of no use afterwards.
        self._fence: Fenced | None = None
        session_ms = int(settings.session_timeout * 1000)
        self._consumer = cluster.consumer(
            {
                "group.id": settings.group,
                "client.id": client_id,
                # The newer protocol leaves the session timeout to the broker.
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(session_ms // 3, 500),
                "max.poll.interval.ms": max(session_ms, 300_000),
                "topic.metadata.refresh.interval.ms": _METADATA_REFRESH_MS,
                "auto.offset.reset": "latest",
            }
            | ({"group.instance.id": settings.instance_id} if settings.instance_id else {})
        )

    def follow(self, topics: Mapping[str, object]) -> None:
        """Joins once there are topics, and has the group notice when they change."""
        with translated(self._place):
            if topics and not self._is_subscribed and not self.held:
                # The subscription never changes: that can abort the client during a rebalance.
                self._consumer.subscribe(
                    self._regexes, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
                )
                self._is_subscribed = True
            elif topics != self._followed:
                self._consumer.list_topics(timeout=REQUEST_TIMEOUT)
        self._followed = topics

    def rebalance_unless_shared(self, admin: Admin, partitions: set[Partition]) -> None:
        shares = (member.assignment.topic_partitions for member in group_members(admin, self._settings.group))
        self.may_have_stale_share = False
        if partitions - {(each.topic, each.partition) for share in shares for each in share}:
            # The next subscription is that of a known member, which the broker answers with a rebalance.
            self._is_subscribed = False
            with translated(self._place):
                self._consumer.unsubscribe()

    def poll(self, timeout: float = 0) -> None:
        if self._fence:
            raise self._fence.with_traceback(None)
        try:
            message = self._consumer.poll(timeout)
            error = None if message is None else message.error()
        except KafkaException as exception:
            error = exception.args[0]
        except BARE_ERROR as bare:
            error = bare
        if error is None or error.code() in _NOT_THE_GROUPS:
            return
        if error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced" in error.str().lower():
            self._fence = InstanceFenced(f"{self._place}: this member was fenced.")
        elif error.fatal() or error.code() == KafkaError._FATAL:
            self._fence = Fenced(f"{self._place}: {error.str()}.")
        raise self._fence or translate(error, self._place)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Only for lag tools: the sink never reads these, so a failure is left to the next commit."""
        if ours := [TopicPartition(*each, offset) for each, offset in offsets.items() if each in self.held]:
            with suppress(KafkaException):
                self._consumer.commit(offsets=ours, asynchronous=True)

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        consumer.pause(partitions)
        self.held |= {
            (each.topic, each.partition) for each in partitions if wanted(each.topic, self._settings)
        }
        self.changed |= bool(partitions) or not self.has_joined
        self.has_joined = True

    def _revoked(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        gone = {(each.topic, each.partition) for each in partitions}
        self._release(gone)
        self.held -= gone
        self.changed = True


def _regex(glob: str) -> str:
    """In the syntax that all of the client's regex engines share, which `fnmatch.translate` is not."""

    def translate_part(match: re.Match[str]) -> str:
        if match[1] is not None:
            return f"[{'^' * len(match[1])}{match[2]}]"
        # No topic has any other special character.
        return {"*": ".*", "?": ".", ".": "[.]"}.get(match[0], "@")

    return "^" + re.sub(r"\[(!?)([\w.-]+)\]|[^\w-]", translate_part, glob, flags=re.ASCII) + "$"
