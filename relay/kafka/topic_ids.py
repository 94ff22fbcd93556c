"""A topic's id, which alone shows that it was deleted and created again."""

from confluent_kafka import Uuid
from confluent_kafka.admin import TopicDescription

from relay.core.errors import Stop

_NO_ID = str(Uuid(0, 0))


def topic_id(description: TopicDescription) -> str:
    if (found := str(description.topic_id)) == _NO_ID:
        raise Stop(
            f"The brokers give the topic {description.name} no id, so records would be skipped unnoticed "
            "if it were deleted and created again. Use Kafka 2.8 or later, with "
            "inter.broker.protocol.version at 2.8 or later, or another broker that has topic ids."
        )
    return found
