from concurrent.futures import Future
from types import SimpleNamespace

from confluent_kafka import OFFSET_INVALID

from relay.kafka.admin import Admin, TopicShape
from relay.kafka.cluster import Cluster
from relay.kafka.offsets import Partitions


def test_partition_whose_broker_failed_in_mid_request_is_asked_again(kafka, topics, name):
    topics.create(name, partitions=2)
    topics.write(name, [{"value": b"", "partition": 1}])
    admin = Admin(Cluster(kafka.bootstrap), TopicShape())
    client = admin.client

    def fail_once(questions, **options):
        # What the client returns then: no error, and no offset.
        admin.client = client
        answers = client.list_offsets(questions, **options)
        [failed] = [each for each in answers if each.partition == 1]
        answers[failed] = Future()
        answers[failed].set_result(SimpleNamespace(offset=OFFSET_INVALID))
        return answers

    admin.client = SimpleNamespace(list_offsets=fail_once)

    assert Partitions(admin, name, [0, 1]).end() == {0: 0, 1: 1}
