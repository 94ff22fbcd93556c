"""Clusters whose limits, timers or distance differ from those of the stock broker."""

import os
import subprocess

import pytest
from confluent_kafka import KafkaError

from relay.core.errors import Retry, Stop
from relay.kafka.errors import translate
from scripts.servers import kafka as servers
from scripts.servers.cache import java_home
from tests.sink.handlers import JOURNAL
from tests.sink.pipelines import EventSink
from tests.support.outbox import Outbox
from tests.support.waiting import wait_until

# Confluent Cloud's bounds.
POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Hosted implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        Map<String, String> config = request.configs();
        if (request.topic().startsWith("__")) return;
        if (Long.parseLong(config.getOrDefault("max.message.bytes", "0")) > 8388608
                || Long.parseLong(config.getOrDefault("segment.bytes", "52428800")) < 52428800)
            throw new PolicyViolationException("Out of bounds.");
    }
    public void configure(Map<String, ?> settings) {}
    public void close() {}
}
"""


def test_one_file_of_properties_with_a_producers_size_limit_serves_the_sink(
    relay, make_db, kafka, topics, name
):
    sink = EventSink(relay, make_db("target"), kafka, topics, name)
    sink.send(("a", "1"))

    sink.drain(*JOURNAL, "-X", "message.max.bytes=8000000")

    assert sink.journal() == ["1"]


def test_name_that_kafka_takes_for_another_topics_gets_the_right_fix(relay, kafka, topics, name):
    topics.create(f"{name}.a_b")

    result = relay.run("topics", "create", f"{name}.a.b", "--brokers", kafka.bootstrap)

    assert (result.code, "dots for underscores" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("code", "text", "kind"),
    [
        (KafkaError.INVALID_REPLICATION_FACTOR, "1 time(s): All brokers are currently fenced.", Retry),
        (KafkaError.INVALID_REPLICATION_FACTOR, "3 time(s): only 1 broker(s) are registered.", Stop),
        (
            KafkaError._AUTHENTICATION,
            "SaslAuthenticateRequest failed: Local: Broker transport failure",
            Retry,
        ),
        (KafkaError._AUTHENTICATION, "Authentication failed: Invalid username or password", Stop),
    ],
)
def test_restarting_broker_is_told_from_a_wrong_setting_with_the_same_code(code, text, kind):
    assert type(translate(KafkaError(code, text), "Kafka")) is kind


@pytest.mark.slow
def test_sink_reads_the_largest_record_that_a_relays_topic_takes(relay, make_db, kafka, topics, name):
    sink = EventSink(relay, make_db("target"), kafka, topics, name)
    topics.create(sink.topic, config={"max.message.bytes": str(100 << 20)})
    sink.send(("a", "1", {"headers": [("id", b"1"), ("type", b"Large"), ("pad", os.urandom(101_000_000))]}))

    sink.drain(*JOURNAL)

    assert sink.journal() == ["1"]


@pytest.mark.slow
def test_topics_are_created_under_a_policy_that_bounds_their_sizes(
    own_kafka, make_topics, db, relay, tmp_path, monkeypatch
):
    class_path = f"{servers.class_path()}:{tmp_path}"
    (tmp_path / "Hosted.java").write_text(POLICY)
    subprocess.run([java_home() / "bin" / "javac", "-cp", class_path, tmp_path / "Hosted.java"], check=True)
    monkeypatch.setattr(servers, "class_path", lambda: class_path)
    kafka = own_kafka(properties={"create.topic.policy.class.name": "Hosted", "delete.topic.enable": "false"})
    outbox = Outbox(db, kafka.bootstrap, make_topics(kafka), relay)
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    outbox.insert(1)

    outbox.drain()

    assert outbox.published_keys() == ["1"]
    config = relay.ok("topics", "describe", outbox.position_topic, "--json").json()["config"]
    assert config["cleanup.policy"] == "compact"
    refusal = relay.run("topics", "delete", outbox.topic, "--yes")
    assert (refusal.code, "delete.topic.enable" in refusal.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_relay_that_idles_until_kafka_forgets_it_goes_on(own_kafka, make_topics, db, relay, delivery):
    timers = (
        "transactional.id.expiration.ms",
        "transaction.remove.expired.transaction.cleanup.interval.ms",
        "producer.id.expiration.ms",
        "producer.id.expiration.check.interval.ms",
    )
    kafka = own_kafka(properties=dict.fromkeys(timers, 5000))
    outbox = Outbox(db, kafka.bootstrap, make_topics(kafka), relay)
    outbox.insert(1)
    running = outbox.start("--delivery", delivery)
    outbox.wait_for(1)

    def is_forgotten():
        producers = ("describe-producers", "--topic", outbox.topic, "--partition", "0")
        return all(
            len(kafka.tool("TransactionsCommand", *question).splitlines()) == 1
            for question in (["list"], producers)
        )

    wait_until(is_forgotten, "Kafka to forget the producer", timeout=120)
    outbox.insert(2, 3)
    outbox.wait_for(3)

    assert running.stop().code == 0
    assert outbox.published_keys() == ["1", "2", "3"]


@pytest.mark.slow
def test_cluster_that_takes_over_a_second_for_each_answer_is_reached(proxied_kafka, relay):
    _, proxy = proxied_kafka
    proxy.delay_replies(1.1)

    relay.ok("topics", "list", "--brokers", proxy.address)
