"""Which of the relays of one name publishes: the group member that holds the position topic's partition."""

import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import orjson
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import MemberDescription

from relay.core.errors import Retry, Stop
from relay.core.kafka_names import client_name, position_topic
from relay.kafka.errors import translate, translated
from relay.kafka.group_admin import group_members
from relay.kafka.topics import Admin
from relay.publish.position import read_position

# The shortest that a stock broker allows.
SESSION_TIMEOUT = 6.0
# The session counts from the last heartbeat, which is older than the last poll.
_SAFE_SILENCE = SESSION_TIMEOUT / 2


def members(admin: Admin, name: str) -> list[MemberDescription]:
    return group_members(admin, client_name(name))


def shared_settings(settings: Mapping[str, object], *, exactly_once: bool) -> dict[str, object]:
    """What all live relays of one name must agree on."""
    return {**settings, "delivery": exactly_once}


def member_id(settings: Mapping[str, object]) -> str:
    """Members can see each other's client ids, which makes that the place for a digest of the settings."""
    return "relay-" + hashlib.sha256(_text(settings)).hexdigest()[:16]


def _text(settings: object) -> bytes:
    return orjson.dumps(settings, option=orjson.OPT_SORT_KEYS)


class LeaderElection:
    """The group only decides who should try. Fencing, not this, keeps a stale leader from writing."""

    def __init__(self, admin: Admin, name: str, settings: Mapping[str, object]) -> None:
        self._admin = admin
        self._name = name
        self._settings = settings
        self._client_id = member_id(settings)
        self._place = f"{admin.cluster}, group {client_name(name)}"
        self.has_joined = False
        self.is_leader = False
        self._polled_at = time.monotonic()
        self._consumer = admin.cluster.consumer(
            {
                "group.id": client_name(name),
                "client.id": self._client_id,
                # The newer protocol leaves the session to the broker, whose default is 45 s.
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": int(SESSION_TIMEOUT * 1000),
                "heartbeat.interval.ms": 1000,
                "auto.offset.reset": "latest",
            }
        )
        self._consumer.subscribe(
            [position_topic(name)], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def poll(self, timeout: float = 0) -> None:
        with translated(self._place):
            message = self._consumer.poll(timeout)
        self._polled_at = time.monotonic()
        if message is not None and (error := message.error()):
            raise translate(error, self._place)

    def confirm(self, *, unfenced: bool) -> None:
        """Raises once another relay may lead. `unfenced`: nothing else would keep this one from writing."""
        overslept = time.monotonic() - self._polled_at > _SAFE_SILENCE
        self.poll()
        # Just after a pause the client does not know yet that it was dropped, so only the broker can tell.
        if self.is_leader and unfenced and overslept:
            self.is_leader = self._consumer.memberid() in {each.member_id for each in self._holders()}
        if not self.is_leader:
            raise Retry(f"{self._name}: this relay no longer leads.")

    def check_leader_agrees(self) -> bool:
        """Stops if the live leader has other settings. False while no leader can be seen."""
        leaders = self._holders()
        if leaders and leaders[0].client_id != self._client_id:
            options = ", ".join(f"--{option}" for option in self._differences(leaders[0]))
            raise Stop(
                f"A relay named {self._name} is running on {leaders[0].host.lstrip('/')} with other settings "
                f"({options}). Stop it first, use the same settings, or choose another --name."
            )
        return bool(leaders)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        # Leaving the group hands over at once, with no session to wait out.
        with suppress(KafkaException):
            self._consumer.close()

    def _differences(self, leader: MemberDescription) -> list[str]:
        """All of the settings, unless the position shows those of this leader."""
        stored = read_position(self._admin, self._name, None)
        theirs = shared_settings(stored.settings, exactly_once=stored.exactly_once) if stored else {}
        if member_id(theirs) != leader.client_id:
            return list(self._settings)
        return [name for name, ours in self._settings.items() if _text(ours) != _text(theirs.get(name))]

    def _holders(self) -> list[MemberDescription]:
        return [
            member
            for member in members(self._admin, self._name)
            if any(each.partition == 0 for each in member.assignment.topic_partitions)
        ]

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.has_joined = True
        consumer.incremental_assign(partitions)
        # The partition is only a token, so none of its records are fetched.
        consumer.pause(partitions)
        self.is_leader |= any(each.partition == 0 for each in partitions)

    def _revoked(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.is_leader &= all(each.partition != 0 for each in partitions)
