"""Where a Kafka cluster is, and the one place that makes clients for it."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from relay.errors import BadInput, Retry, Stop
from relay.kafka.errors import translate, translated

Properties = Mapping[str, Any]

REQUEST_TIMEOUT = 10.0
LARGEST_RECORD = 100 * 1024 * 1024
_FIRST_ANSWER_TIMEOUT = 5.0

_COMMON: Properties = {
    "client.id": "relay",
    "logger": logging.getLogger("relay.librdkafka"),
    "reconnect.backoff.max.ms": 1000,
    "allow.auto.create.topics": False,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
}
_PRODUCER: Properties = {
    # Java's partitioner, so that a key lands where other clients put it.
    "partitioner": "murmur2_random",
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 5,
    "batch.size": 900_000,
    "message.max.bytes": LARGEST_RECORD,
    "retry.backoff.ms": 10,
}
_CONSUMER: Properties = {
    # The client demands a group even of a reader that never joins one.
    "group.id": "relay.reader",
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
}


@dataclass(frozen=True)
class Cluster:
    brokers: str
    # The user's client properties. They override our tuning, but not what a caller requires.
    properties: Properties = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self.brokers.strip(", ") or "@" in self.brokers:
            raise BadInput("The list of brokers cannot be read. Write it as host:9092,host:9092.")

    def __str__(self) -> str:
        return f"Kafka at {self.brokers}"

    def producer(self, required: Properties | None = None) -> Producer:
        with translated(str(self)):
            return Producer(self._settings(_PRODUCER, required))

    def consumer(self, required: Properties | None = None) -> Consumer:
        with translated(str(self)):
            return Consumer(self._settings(_CONSUMER, required))

    def admin(self, required: Properties | None = None) -> AdminClient:
        with translated(str(self)):
            return AdminClient(self._settings({}, required))

    def reach(self) -> ClusterMetadata:
        """Fails within seconds, and with the real cause, where a plain call would only time out."""
        errors: list[KafkaError] = []
        admin = self.admin({"error_cb": errors.append})
        deadline = time.monotonic() + _FIRST_ANSWER_TIMEOUT
        while True:
            try:
                return admin.list_topics(timeout=1)
            except KafkaException:
                admin.poll(0)
            for error in errors:
                if isinstance(failure := translate(error, str(self)), Stop):
                    raise failure
            all_down = any(error.code() == KafkaError._ALL_BROKERS_DOWN for error in errors)
            if all_down or time.monotonic() > deadline:
                cause = errors[0].str() if errors else "timed out"
                raise Retry(f"{self} does not answer: {cause}. Check its address, and that it is running.")

    def _settings(self, tuning: Properties, required: Properties | None) -> dict[str, Any]:
        return {**_COMMON, **tuning, **self.properties, **(required or {}), "bootstrap.servers": self.brokers}
