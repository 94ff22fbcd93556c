"""The reader that every command and relay shares."""

import pytest
from confluent_kafka import KafkaError
from kafka import TopicPartition

from relay.core.errors import Retry
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.reader import Reader, RecordsDeleted, read_committed
from tests.support.transactions import Transactions


@pytest.fixture
def cluster(kafka):
    return Cluster(kafka.bootstrap)


def test_each_topic_is_read_from_its_own_start_to_its_own_end(cluster, topics, name):
    for topic in ("a", "b"):
        topics.write(topics.create(f"{name}-{topic}"), [f"{topic}{n}".encode() for n in range(4)])

    with Reader(cluster, {}) as reader:
        reader.add(f"{name}-a", {0: 0}, {0: 2})
        reader.add(f"{name}-b", {0: 1}, {0: 4})
        values = sorted(record.value() for record in reader.records())

    assert values == [b"a0", b"a1", b"b1", b"b2", b"b3"]
    assert reader.offsets == {f"{name}-a": {0: 2}, f"{name}-b": {0: 4}}


def test_stored_state_is_never_read_to_the_middle_of_a_transaction(cluster, kafka, topics, name):
    Transactions(kafka, topics.create(name)).begin(b"first half", b"second half").commit()

    with Admin(cluster) as admin:
        values = [record.value() for record in read_committed(admin, name, range(1))]

    assert values == [b"first half", b"second half"]


def test_deleted_records_stop_a_reader_unless_it_tolerates_that(cluster, topics, name):
    topics.write(topics.create(name), [b"deleted", b"kept"])
    topics.admin.delete_records({TopicPartition(name, 0): 1})

    def errors(**options):
        with Reader(cluster, {}, **options) as reader:
            reader.add(name, {0: 0}, {0: 2})
            return [message.error().code() for message in reader.records()]

    with pytest.raises(RecordsDeleted, match="partition 0 no longer holds offset 0"):
        errors()
    assert errors(tolerates=lambda _: True) == [KafkaError._AUTO_OFFSET_RESET]
    with Admin(cluster) as admin, pytest.raises(Retry, match="no longer holds"):
        list(read_committed(admin, name, range(2)))


def test_stored_state_is_read_under_a_producers_size_limit(kafka, topics, name):
    topics.write(topics.create(name), [b"position"])

    with Admin(Cluster(kafka.bootstrap, {"message.max.bytes": "8000000"})) as admin:
        assert [record.value() for record in read_committed(admin, name, range(1))] == [b"position"]
