"""A failure in Kafka comes with its cause."""

import pytest
from confluent_kafka.admin import AdminClient, ScramMechanism, UserScramCredentialDeletion

from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.records import Rejected, Run
from relay.kafka.writer import Writer
from tests.ops.secure import PASSWORD, SecureKafka
from tests.ops.shop import Shop


def test_failed_delivery_names_its_record(kafka, name):
    large = bytes(2_000_000)
    with Admin(Cluster(kafka.bootstrap, {"compression.type": "none"})) as topics:
        topics.ensure(name, config={"max.message.bytes": "1000"})
        with pytest.raises(Rejected) as caught, Writer(topics, name, Shutdown()) as writer:
            writer.commit(Run(name, [b"key"], [large]))

    assert (caught.value.topic, caught.value.key) == (name, b"key")


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_revoked_login_is_named_and_waited_out(db, make_db, relay, certificates, make_topics, tmp_path):
    (directory := tmp_path / "kafka").mkdir()
    with SecureKafka(directory, certificates) as kafka:
        kafka.add_user("everywhere")
        relay.env |= {
            "RELAY_BROKERS": kafka.address("LOGIN"),
            "RELAY_KAFKA_CA": certificates.ca,
            "RELAY_KAFKA_SASL": "SCRAM-SHA-512",
            "RELAY_KAFKA_USER": "everywhere",
            "RELAY_KAFKA_PASSWORD": PASSWORD,
        }
        shop, target = Shop(db, relay), make_db("target")
        shop.add(b"before")
        outbox = relay.start("outbox")
        outbox.wait_for_log("leading")
        sink = relay.start(
            "sink", "--db", target.server.url(target.name), "--topic", shop.topic, "--table", "t"
        )
        sink.wait_for_log("applying")

        admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
        deletion = UserScramCredentialDeletion("everywhere", ScramMechanism.SCRAM_SHA_512)
        admin.alter_user_scram_credentials([deletion])["everywhere"].result()
        # Open connections stay logged in.
        kafka.kill()
        kafka.start()
        shop.add(b"after")
        for running in (outbox, sink):
            running.wait_for_log("and the credentials. Trying again", timeout=120)
        kafka.add_user("everywhere")

        assert [each.value for each in make_topics(kafka).wait_for(shop.topic, 2)] == [b"before", b"after"]
        assert PASSWORD not in outbox.stop().output + sink.stop().output
