"""The topic that a replay writes to, and the form in which records go there."""

import logging
from operator import itemgetter

from confluent_kafka import Message

from relay.core.errors import Stop
from relay.core.kafka_names import client_name, position_topic
from relay.kafka.admin import BROKER_DEFAULT, DATA_CONFIG, Admin
from relay.kafka.headers import headers_of
from relay.kafka.offsets import partitions_of, require_topic
from relay.kafka.reader import partition_of
from relay.kafka.records import Run
from relay.kafka.topic_admin import visible_config
from relay.kafka.topic_ids import topic_id
from relay.tools.replay.plan import Plan

log = logging.getLogger(__name__)

# Copies keep their timestamps, so under a shorter retention than the source's they would expire at once.
_INHERITED = ("cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms")
_TIMESTAMP_TYPE = "message.timestamp.type"
_BY_KEY = -1


class TargetTopic:
    """Making one creates the topic if it is missing."""

    def __init__(self, plan: Plan, source: Admin, admin: Admin, keep_partitions: bool) -> None:
        self._topic = topic = plan.job.to_topic
        self._plan = plan
        self._keep_partitions = keep_partitions
        if admin.describe(topic) is None:
            config = visible_config(source, plan.job.from_topic)
            inherited = {key: config[key] for key in _INHERITED if key in config}
            partitions = plan.source_partitions if admin.shape.partitions == BROKER_DEFAULT else None
            admin.ensure(topic, partitions, DATA_CONFIG | inherited | {_TIMESTAMP_TYPE: "CreateTime"})
        elif not plan.onto_itself and visible_config(admin, topic).get(_TIMESTAMP_TYPE) == "LogAppendTime":
            log.warning(
                "The topic %s has %s=LogAppendTime, so Kafka replaces the timestamps.", topic, _TIMESTAMP_TYPE
            )
        description = require_topic(admin, topic)
        self.id = topic_id(description)
        self._partitions = len(description.partitions)

    def run(self, messages: list[Message]) -> Run:
        keys = list(map(Message.key, messages))
        timestamps = list(map(itemgetter(1), map(Message.timestamp, messages)))
        if 0 in timestamps:
            # The client takes 0 to mean now. One millisecond later is the nearest that it can write.
            timestamps = [timestamp or 1 for timestamp in timestamps]
        values = list(map(Message.value, messages))
        return Run(self._topic, keys, values, headers_of(messages), self._place(messages, keys), timestamps)

    def _place(self, messages: list[Message], keys: list[bytes | None]) -> list[int] | None:
        count = self._partitions
        if self._keep_partitions:
            origins = list(map(partition_of, messages))
            if max(origins) >= count:
                needed = max(self._plan.source_partitions, max(origins) + 1)
                alter = self._plan.job.target.command("topics alter", self._topic, partitions=needed)
                raise Stop(
                    f"The topic {self._topic} has no partition {max(origins)}. "
                    f"Add partitions with {alter}, or leave out --keep-partitions."
                )
            return origins
        if None not in keys:
            return None
        # Records without a key stay with the others of their partition, and so keep their order too.
        return [
            origin % count if key is None else _BY_KEY
            for key, origin in zip(keys, map(partition_of, messages), strict=True)
        ]


def note_start(plan: Plan, admin: Admin) -> None:
    """Creates an empty topic beside the position's, which tells a lost position from a first start."""
    admin.ensure(_marker_topic(plan), 1, {})


def require_first_start(plan: Plan, admin: Admin) -> None:
    """For a replay without a position. A target that holds nothing has nothing to repeat."""
    target = plan.job.to_topic
    has_run = len(admin.describe_all([_marker_topic(plan), target])) == 2
    if has_run and any(partitions_of(admin, target).end().values()):
        raise Stop(
            f"This replay has run before, but its position in {position_topic(plan.name)} is gone, "
            f"so it would repeat what {target} holds. Add --restart to copy everything again."
        )


def _marker_topic(plan: Plan) -> str:
    return f"{client_name(plan.name)}.started"
