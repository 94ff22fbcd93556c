"""Creates the topics that a relay writes to."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import TopicDescription
from confluent_kafka.cimpl import NewTopic

from relay.errors import Retry, Stop
from relay.kafka.cluster import LARGEST_RECORD, REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import translate

BROKER_DEFAULT = -1
DATA_CONFIG = {"max.message.bytes": str(LARGEST_RECORD)}
# Only closed segments are compacted, so small ones keep the topic short.
COMPACTED_CONFIG = DATA_CONFIG | {"cleanup.policy": "compact", "segment.bytes": str(4 * 1024 * 1024)}

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
}


@dataclass(frozen=True)
class TopicShape:
    partitions: int = BROKER_DEFAULT
    replication: int = BROKER_DEFAULT


class Topics:
    """Make a new one after an outage: an admin client can stay broken after a broker's restart."""

    def __init__(self, cluster: Cluster, shape: TopicShape) -> None:
        self.cluster = cluster
        self.admin = cluster.admin()
        self.shape = shape
        self._known: set[str] = set()

    def describe(self, name: str) -> TopicDescription | None:
        """Asks the cluster now. None if there is no such topic."""
        answers = self.admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_TIMEOUT)
        try:
            description: TopicDescription = answers[name].result()
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise translate(exception.args[0], f"{self.cluster}, topic {name}") from None
        return description

    def ensure(
        self, name: str, partitions: int | None = None, config: Mapping[str, str] = DATA_CONFIG
    ) -> None:
        if name not in self._known and self.describe(name) is None:
            self._create(name, partitions or self.shape.partitions, config)
        self._known.add(name)

    def _create(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        topic = NewTopic(name, partitions, self.shape.replication, config=dict(config))
        try:
            self.admin.create_topics([topic], request_timeout=REQUEST_TIMEOUT)[name].result()
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            if error.code() in _DENIED:
                options = [f"--config {key}={value}" for key, value in config.items()]
                if partitions != BROKER_DEFAULT:
                    options.append(f"--partitions {partitions}")
                raise Stop(
                    f"{self.cluster} has no topic {name}, and does not let us create it: {error.str()} "
                    f"Have an operator run `relay topics create {name} {' '.join(options)}`."
                ) from None
            if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise translate(error, f"{self.cluster}, creating the topic {name}") from None
        self.await_leaders(name)

    def await_leaders(self, name: str) -> None:
        # The controller answers before the brokers know of the topic.
        deadline = time.monotonic() + REQUEST_TIMEOUT
        while not ((topic := self.describe(name)) and all(each.leader for each in topic.partitions)):
            if time.monotonic() > deadline:
                raise Retry(f"{self.cluster}: the new topic {name} has no leader yet.")
            time.sleep(0.01)
