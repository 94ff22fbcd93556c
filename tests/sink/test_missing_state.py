"""What a sink does where rows of its own tables are missing."""

from confluent_kafka import Producer

from tests.sink.handlers import JOURNAL


def test_sink_without_a_read_time_goes_on_if_it_is_only_a_little_behind(sink, target, kafka, name):
    sink.topics.create(sink.topic, 1, {"cleanup.policy": "compact"})
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": name})
    producer.init_transactions(30)

    def publish(key):
        producer.begin_transaction()
        producer.produce(sink.topic, b"1", key)
        producer.commit_transaction(30)

    publish(b"a")
    sink.drain("--table", "latest")
    # As 0.1.0 may leave it: without times, and just before a transaction's marker.
    target.execute_all("DROP TABLE _relay_read_times", "UPDATE _relay_offsets SET next_offset = 1")
    publish(b"b")

    sink.drain("--table", "latest")

    assert target.column("SELECT aggregate_id FROM latest") == ["a", "b"]


def test_sink_whose_offsets_were_deleted_warns_that_it_starts_again(sink, target, relay):
    sink.send(("a", "1"))
    assert "applied again" not in sink.drain(*JOURNAL).stderr
    target.execute("DELETE FROM _relay_offsets")

    assert "applied again" in relay.ok("doctor", *sink.arguments(*JOURNAL)).stdout
    assert "applied again" in sink.drain(*JOURNAL).stderr
