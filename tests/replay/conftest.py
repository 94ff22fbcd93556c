import pytest

from scripts.servers.cleanup import clean_kafka
from scripts.servers.kafka import Kafka

_LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_copier="target-secret";'


@pytest.fixture(scope="session")
def second_kafka(stack):
    """Replays reach it through a listener that wants a password, and the tests through the plain one."""
    properties = {
        "log.cleaner.backoff.ms": 200,
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.login.plain.sasl.jaas.config": _LOGIN,
    }
    return Kafka(
        stack.directory / "second-kafka", listeners={"LOGIN": "SASL_PLAINTEXT"}, properties=properties
    ).start()


@pytest.fixture
def far(second_kafka, make_topics, name, teardown):
    """The topics of the second cluster."""
    teardown.callback(clean_kafka, second_kafka, name)
    return make_topics(second_kafka)


@pytest.fixture
def target_login(relay):
    relay.env |= {
        "RELAY_TARGET_KAFKA_SASL": "PLAIN",
        "RELAY_TARGET_KAFKA_USER": "copier",
        "RELAY_TARGET_KAFKA_PASSWORD": "target-secret",
        "RELAY_TARGET_KAFKA_TLS": "false",
    }


@pytest.fixture
def across(kafka, second_kafka, far, target_login, name):
    """The command that copies the topic `name` to a topic of that name on the second cluster."""
    clusters = ["--brokers", kafka.bootstrap, "--target-brokers", second_kafka.address("LOGIN")]
    return ["replay", *clusters, "--from", name, "--to", name]
