"""A sink that lacks the ACL DescribeConfigs cannot see whether its topics are compacted."""

import time

import pytest
from confluent_kafka import Producer

from tests.ops.test_least_privileges import estate  # noqa: F401


@pytest.mark.slow
def test_sink_that_was_away_stops_until_it_has_the_acl_that_the_doctor_prints(
    estate,  # noqa: F811
    relay,
    acl_kafka,
    make_topics,
    name,
):
    env, topics, topic = estate.add_account("sink"), make_topics(acl_kafka), f"outbox.event.{name}"
    user = env["RELAY_KAFKA_USER"]
    estate.mirror.execute(f"GRANT ALL ON {estate.mirror.name}.* TO {user}")
    others = [("Group", "relay.*", "Read"), ("Topic", "relay.*", "All")]
    acl_kafka.allow(user, [("Topic", topic, "Read"), *others])
    sink = ("sink", "--topic", topic, "--table", "latest", "--drain")
    topics.create(topic, 1)

    def publish(key):
        """Its transaction's marker leaves a gap in the offsets, as a removed tombstone would."""
        producer = Producer({"bootstrap.servers": acl_kafka.bootstrap, "transactional.id": name})
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce(topic, b"{}", key, timestamp=int((time.time() - 2 * 86400) * 1000))
        producer.commit_transaction(30)

    publish(b"a")
    relay.ok(*sink, env=env)
    publish(b"b")
    publish(b"c")
    if estate.mirror.query("SHOW TABLES LIKE '_relay_read_times'"):
        estate.mirror.execute("UPDATE _relay_read_times SET safe_at_ms = safe_at_ms - 2 * 86400000")

    assert "Allow the sink DescribeConfigs" in relay.run(*sink, env=env).last_words(1)

    advice = relay.ok("doctor", *sink, env=env).stdout
    assert f"may not see the settings of the topic {topic}" in advice
    estate.follow_the_doctor(advice)
    relay.ok(*sink, env=env)
    assert estate.mirror.column("SELECT aggregate_id FROM latest") == ["a", "b", "c"]
