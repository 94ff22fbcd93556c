"""What relies on topic ids refuses a broker that has none."""

from contextlib import closing

import pytest

from tests.support.old_broker import OldBroker


@pytest.fixture
def old_brokers(kafka, teardown):
    return teardown.enter_context(closing(OldBroker(kafka))).bootstrap


def test_sink_and_its_doctor_refuse_before_anything_is_applied(sink, relay, old_brokers):
    sink.send(("a", "1"))
    sink.brokers = old_brokers

    assert f"give the topic {sink.topic} no id" in sink.refusal("--handler", "handlers:journal")
    assert sink.journal() == []
    assert "no id" in relay.run("doctor", *sink.arguments("--table", "latest")).stdout


def test_cdc_refuses_before_anything_is_published(mirror, db, relay, topics, old_brokers):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")

    result = relay.run("cdc", "--db", db.url, "--brokers", old_brokers, "--drain")

    assert "no id" in result.last_words(1)
    assert topics.read(mirror.topic("t")) == []


def test_replay_refuses_before_anything_is_copied(relay, topics, name, old_brokers):
    topics.write(topics.create(name), [b"1"])

    result = relay.run("replay", "--brokers", old_brokers, "--from", name, "--to", f"{name}-copy")

    assert "no id" in result.last_words(1)
    assert topics.read(f"{name}-copy") == []
