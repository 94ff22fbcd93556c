"""A sink's share of its topics' partitions, as its consumer group hands them out."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from confluent_kafka import KafkaError, TopicPartition

from relay.core.errors import RelayError
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.errors import translate
from relay.kafka.group_admin import group_members
from relay.kafka.membership import GroupMember
from relay.sink.applier import Partition
from relay.sink.errors import Fenced, InstanceFenced
from relay.sink.runtime.discovery import matches
from relay.sink.settings import SinkSettings

_METADATA_REFRESH_MS = 5000
# Discovery and the fetcher deal with these.
_NOT_THE_GROUPS = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


class Membership:
    """`release` runs inside `poll` and `close`, before another member may get those partitions."""

    def __init__(
        self,
        cluster: Cluster,
        settings: SinkSettings,
        client_id: str,
        release: Callable[[set[Partition]], None],
    ) -> None:
        self._release = release
        # What it has subscribed to.
        self.patterns: tuple[str, ...] = ()
        self._committed: dict[Partition, int] = {}
        self._followed: Mapping[str, object] = {}
        self._settings = settings
        # A static member that comes back gets its old share, even if there are more partitions now.
        self.may_have_stale_share = bool(settings.instance_id)
        # Set when `held` changes. The owner clears it.
        self.changed = False
        # The client reports it once, perhaps during a back-off, and is of no use afterwards.
        self._fence: Fenced | None = None
        session_ms = int(settings.session_timeout * 1000)
        self._member = GroupMember(
            cluster,
            settings.group,
            settings.session_timeout,
            {
                "client.id": client_id,
                "on_commit": self._on_commit,
                "heartbeat.interval.ms": min(session_ms // 3, 500),
                "max.poll.interval.ms": max(session_ms, 300_000),
                "topic.metadata.refresh.interval.ms": _METADATA_REFRESH_MS,
            }
            | ({"group.instance.id": settings.instance_id} if settings.instance_id else {}),
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._revoked,
        )

    @property
    def has_joined(self) -> bool:
        return self._member.has_joined

    @property
    def held(self) -> set[Partition]:
        return set(self._member.held)

    def follow(self, topics: Mapping[str, object], patterns: tuple[str, ...]) -> None:
        """Joins once there are topics, and has the group notice when they change."""
        if topics and not self.patterns and not self.held:
            self._member.subscribe(sorted(set(map(_regex, patterns))))
            self.patterns = patterns
        elif topics != self._followed:
            self._member.refresh_topics()
        self._followed = topics

    def rebalance_unless_shared(self, admin: Admin, partitions: set[Partition]) -> None:
        """Also if its own share has a topic that it no longer subscribes to, which would stall the writer."""
        members = group_members(admin, self._settings.group)
        self.may_have_stale_share = False
        shared = {(each.topic, each.partition) for one in members for each in one.assignment.topic_partitions}
        ours = (one for one in members if one.group_instance_id == self._settings.instance_id)
        our_topics = {each.topic for one in ours for each in one.assignment.topic_partitions}
        if partitions - shared or not all(matches(topic, self.patterns) for topic in our_topics):
            # The next subscription is that of a known member, which the broker answers with a rebalance.
            self.patterns = ()
            self._member.unsubscribe()

    def poll(self, timeout: float = 0) -> None:
        if self._fence:
            raise self._fence.with_traceback(None)
        error = self._member.poll_for_error(timeout)
        if error is None or error.code() in _NOT_THE_GROUPS:
            return
        if error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced" in error.str().lower():
            self._fence = InstanceFenced(f"{self._member.place}: this member was fenced.")
        elif error.fatal() or error.code() == KafkaError._FATAL:
            self._fence = Fenced(f"{self._member.place}: {error.str()}.")
        raise self._fence or translate(error, self._member.place)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Commits those that have moved. They are only for lag tools, so a failure is left to the next."""
        with suppress(RelayError):
            self._member.commit(dict(offsets.items() - self._committed.items()), wait=False, only_held=False)
            self._committed = dict(offsets)

    def close(self) -> None:
        self._member.close()

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            if error or each.error:
                self._committed.pop((each.topic, each.partition), None)

    def _assigned(self, partitions: set[Partition]) -> None:
        self.changed |= bool(partitions) or not self.has_joined

    def _revoked(self, partitions: set[Partition]) -> None:
        self._release(partitions)
        self.changed = True


def _regex(glob: str) -> str:
    """In the syntax that all of the client's regex engines share, which `fnmatch.translate` is not."""

    def translate_part(match: re.Match[str]) -> str:
        if match[1] is not None:
            return f"[{'^' * len(match[1])}{match[2]}]"
        # No topic has any other special character.
        return {"*": ".*", "?": ".", ".": "[.]"}.get(match[0], "@")

    return "^" + re.sub(r"\[(!?)([\w.-]+)\]|[^\w-]", translate_part, glob, flags=re.ASCII) + "$"
