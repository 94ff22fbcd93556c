"""`relay topics`: lists, describes, creates, alters and deletes topics."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from relay.core.errors import BadInput
from relay.core.kafka_names import check_topic_name
from relay.kafka.admin import Admin, TopicShape
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import translated
from relay.kafka.offsets import Offsets, Partitions, require_topic
from relay.kafka.topic_admin import (
    CLEANUP_POLICY,
    config_entries,
    visible_config,
)

_RETENTION = ("retention.ms", "retention.bytes")


@dataclass(frozen=True)
class TopicSummary:
    name: str
    partitions: int
    replication_factor: int


@dataclass(frozen=True)
class PartitionDetails:
    partition: int
    leader: int | None
    replicas: list[int]
    in_sync: list[int]
    # None while the partition has no leader.
    first_offset: int | None
    end_offset: int | None


@dataclass(frozen=True)
class TopicDetails:
    name: str
    id: str
    partitions: list[PartitionDetails]
    config: dict[str, str | None]


def list_topics(cluster: Cluster, *, internal: bool = False) -> list[TopicSummary]:
    return [
        TopicSummary(
            name,
            len(topic.partitions),
            max((len(each.replicas) for each in topic.partitions.values()), default=0),
        )
        for name, topic in sorted(cluster.reach().topics.items())
        if internal or not name.startswith("__")
    ]


def describe_topic(admin: Admin, name: str, *, defaults: bool = False) -> TopicDetails:
    """The config is what was set on the topic itself, unless `defaults` are asked for."""
    description = require_topic(admin, name)
    led = Partitions(admin, name, [each.id for each in description.partitions if each.leader])
    first, end = (led.first(), led.end()) if led.numbers else ({}, {})
    partitions = [
        PartitionDetails(
            each.id,
            each.leader.id if each.leader else None,
            [node.id for node in each.replicas],
            [node.id for node in each.isr],
            first.get(each.id),
            end.get(each.id),
        )
        for each in sorted(description.partitions, key=lambda each: each.id)
    ]
    config = {
        key: entry.value
        for key, entry in sorted(config_entries(admin, [name])[name].items())
        if defaults or ConfigSource(entry.source) is ConfigSource.DYNAMIC_TOPIC_CONFIG
    }
    # Kafka's own tools and logs write ids in the URL-safe alphabet.
    topic_id = str(description.topic_id).replace("+", "-").replace("/", "_")
    return TopicDetails(name, topic_id, partitions, config)


def create_topic(admin: Admin, name: str, shape: TopicShape, config: Mapping[str, str]) -> bool:
    """False if it exists already."""
    check_topic_name(name)
    topic = NewTopic(name, shape.partitions, shape.replication, config=dict(config))
    with translated(admin.place(name)):
        try:
            admin.client.create_topics([topic], request_timeout=REQUEST_TIMEOUT)[name].result()
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return False
            raise
    admin.await_leaders(name)
    return True


def settings_that_delete(
    admin: Admin, name: str, config: Mapping[str, str], unset: Sequence[str]
) -> list[str]:
    """Which of these changes may make Kafka drop records that it keeps now."""
    present = config_entries(admin, [name])[name]

    def limit(text: str | None) -> float:
        return int(text) if text and re.fullmatch(r"\s*(\+?\d{1,30}|-0+)\s*", text) else math.inf

    def policies(text: str | None) -> set[str]:
        return set(re.findall(r"\w+", text or ""))

    risks = [key for key in unset if key in (*_RETENTION, CLEANUP_POLICY)]
    for key, value in config.items():
        if key in _RETENTION and limit(value) < limit(present[key].value):
            risks.append(key)
        if key == CLEANUP_POLICY and policies(value) - policies(present[key].value):
            risks.append(key)
    return risks


def alter_topic(
    admin: Admin, name: str, partitions: int | None, config: Mapping[str, str], unset: Sequence[str]
) -> None:
    present = len(require_topic(admin, name).partitions)
    if partitions is not None and partitions < present:
        fewer = {"from": name, "to": f"{name}-copy", "partitions": partitions}
        raise BadInput(
            f"The topic {name} has {present} partitions, and Kafka cannot remove any. "
            f"Copy it to a new topic, as with {admin.cluster.command('replay', **fewer)}."
        )
    if unset and (unknown := set(unset) - config_entries(admin, [name])[name].keys()):
        describe = admin.cluster.command("topics describe", name, all=True)
        raise BadInput(f"A topic has no setting {min(unknown)!r}. {describe} lists them.")
    changes = [ConfigEntry(key, config[key], incremental_operation=AlterConfigOpType.SET) for key in config]
    changes += [ConfigEntry(key, "", incremental_operation=AlterConfigOpType.DELETE) for key in unset]
    with translated(admin.place(name)):
        # The config goes first: it is the likelier to be refused, and partitions cannot be taken back.
        if changes:
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=changes)
            answers = admin.client.incremental_alter_configs([resource], request_timeout=REQUEST_TIMEOUT)
            answers[resource].result()
        if partitions is not None and partitions > present:
            more = NewPartitions(name, partitions)
            admin.client.create_partitions([more], request_timeout=REQUEST_TIMEOUT)[name].result()


def delete_topic(admin: Admin, name: str) -> None:
    with translated(admin.place(name)):
        admin.client.delete_topics([name], request_timeout=REQUEST_TIMEOUT)[name].result()


def delete_records(admin: Admin, name: str, before: Offsets) -> Offsets:
    """Returns where the partitions now begin."""
    if visible_config(admin, name).get(CLEANUP_POLICY) == "compact":
        raise BadInput(
            f"Kafka deletes no records of {name}, which is only compacted. "
            f"Write tombstones, or set {CLEANUP_POLICY}=compact,delete."
        )
    cuts = [TopicPartition(name, partition, offset) for partition, offset in before.items()]
    with translated(admin.place(name)):
        answers = admin.client.delete_records(cuts, request_timeout=REQUEST_TIMEOUT)
        return dict(
            sorted((each.partition, answer.result().low_watermark) for each, answer in answers.items())
        )
