"""Which of the relays of one name publishes: the group member that holds the position topic's partition."""

import hashlib
from collections.abc import Mapping

import orjson
from confluent_kafka.admin import MemberDescription

from relay.core.errors import Retry, Stop
from relay.core.kafka_names import client_name, position_topic
from relay.kafka.admin import Admin
from relay.kafka.group_admin import group_members
from relay.kafka.membership import GroupMember
from relay.publish.position import read_position

# The shortest that a stock broker allows.
SESSION_TIMEOUT = 6.0


def members(admin: Admin, name: str) -> list[MemberDescription]:
    return group_members(admin, client_name(name))


def shared_settings(settings: Mapping[str, object], *, exactly_once: bool) -> dict[str, object]:
    """What all live relays of one name must agree on."""
    return {**settings, "delivery": exactly_once}


def member_id(settings: Mapping[str, object]) -> str:
    """Members can see each other's client ids, which makes that the place for a digest of the settings."""
    return "relay-" + hashlib.sha256(_canonical_json(settings)).hexdigest()[:16]


def _canonical_json(settings: object) -> bytes:
    return orjson.dumps(settings, option=orjson.OPT_SORT_KEYS)


class LeaderElection(GroupMember):
    """Making one joins the group, which decides who should lead. Only fencing stops a stale leader."""

    def __init__(self, admin: Admin, name: str, settings: Mapping[str, object]) -> None:
        self._admin = admin
        self._name = name
        self._settings = settings
        self._client_id = member_id(settings)
        self._token = (position_topic(name), 0)
        client = {"client.id": self._client_id, "heartbeat.interval.ms": 1000}
        super().__init__(admin.cluster, client_name(name), SESSION_TIMEOUT, client)
        self.subscribe([position_topic(name)])

    @property
    def is_leader(self) -> bool:
        return self._token in self.held

    def confirm(self, *, unfenced: bool) -> None:
        """Raises Retry once another relay may lead. `unfenced` means that nothing else stops our writes."""
        must_ask_broker = unfenced and self.may_have_expired
        self.poll()
        if not self.is_leader or (must_ask_broker and not self.is_confirmed_holder(self._admin, self._token)):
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

    def _differences(self, leader: MemberDescription) -> list[str]:
        """The settings that differ from the leader's. All of them, unless the position shows the leader's."""
        stored = read_position(self._admin, self._name, None)
        theirs = shared_settings(stored.settings, exactly_once=stored.exactly_once) if stored else {}
        if member_id(theirs) != leader.client_id:
            return list(self._settings)
        return [
            name
            for name in {**self._settings, **theirs}
            if _canonical_json(self._settings.get(name)) != _canonical_json(theirs.get(name))
        ]

    def _holders(self) -> list[MemberDescription]:
        return [
            member
            for member in members(self._admin, self._name)
            if any(each.partition == 0 for each in member.assignment.topic_partitions)
        ]
