"""For the stops that any command or relay can meet: what the message prints ends the trouble."""

import os
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from tests.ops.secure import PASSWORD
from tests.support.advice import commands_in, paste, paste_sql
from tests.support.outbox import Outbox


@pytest.fixture
def outbox(db, kafka, topics, relay):
    """It is given no variables, so each printed command must bring its own options."""
    return Outbox(db, kafka.bootstrap, topics, relay)


@pytest.fixture
def login(acl_kafka, certificates):
    brokers = acl_kafka.address("LOGIN")
    return ["--brokers", brokers, "--kafka-ca", certificates.ca, "--kafka-sasl", "SCRAM-SHA-512"]


@pytest.fixture
def locked_key(certificates, tmp_path):
    key = serialization.load_pem_private_key(Path(certificates.key).read_bytes(), None)
    lock = serialization.BestAvailableEncryption(b"key-secret")
    path = tmp_path / "locked.pem"
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock))
    return path


def test_position_topic_with_another_cleanup_policy(outbox, relay):
    outbox.topics.create(outbox.position_topic)

    paste(relay, outbox.refusal(), "topics alter")

    outbox.drain()


def test_position_topic_with_several_partitions(outbox, relay):
    outbox.topics.create(outbox.position_topic, partitions=3)

    paste(relay, outbox.refusal(), "topics delete")

    outbox.drain()


def test_doctors_fix_for_a_cleanup_policy(outbox, relay):
    outbox.topics.create(outbox.position_topic)

    diagnosis = relay.run("doctor", *outbox.arguments()).stdout
    paste(relay, diagnosis, "topics alter")

    assert "\n1 problem, " in diagnosis
    assert "\n0 problems, " in relay.ok("doctor", *outbox.arguments()).stdout


def test_doctors_fix_for_a_missing_outbox(relay, db, kafka):
    doctor = ("doctor", "--db", db.url, "--brokers", kafka.bootstrap)

    paste(relay, relay.run(*doctor).stdout, "migrate")

    assert "Its tables are current" in relay.run(*doctor).stdout


def test_record_over_the_topics_limit(outbox, relay):
    outbox.topics.create(outbox.topic, config={"max.message.bytes": "2000"})
    outbox.insert(1, payload=os.urandom(5000))

    paste(relay, outbox.refusal(), "topics alter")

    outbox.drain()
    assert outbox.published_keys() == ["1"]


def test_privilege_that_mysql_denies(relay, db, kafka, topics, name):
    topics.create(name)
    sink = ("sink", "--db", db.user("SELECT ON *"), "--brokers", kafka.bootstrap, "--drain")
    sink += ("--topic", name, "--table", "latest")

    diagnosis = paste(relay, relay.run(*sink).last_words(1), "doctor sink", code=4)
    paste_sql(db, diagnosis.stdout)

    relay.ok(*sink)


def test_acl_that_kafka_denies(outbox, relay, acl_kafka, login, name):
    acl_kafka.add_user(name)
    credentials = ["--kafka-user", name, "-X", f"sasl.password={PASSWORD}"]

    message = outbox.refusal(*login, *credentials)
    diagnosis = paste(relay, message, "doctor outbox", code=4)

    assert f"--allow-principal User:{name} --group relay.outbox-{name}" in diagnosis.stdout
    assert PASSWORD not in message + diagnosis.output


def test_topic_that_the_client_may_not_create(relay, acl_kafka, login, name):
    for user in (name, "everywhere"):
        acl_kafka.add_user(user)
    acl_kafka.allow(name, [("Topic", name, "Write")])
    relay.env["RELAY_KAFKA_PASSWORD"] = PASSWORD
    produce = ("produce", name, *login, "--kafka-user", name)

    message = relay.run(*produce, stdin="a\n").last_words(1)
    paste(relay, message, "topics create", env={"RELAY_KAFKA_USER": "everywhere"})

    assert "Wrote 1 record to" in relay.ok(*produce, stdin="a\n").stderr


def test_login_in_a_jaas_property_is_asked_for_again(relay, acl_kafka, login, name):
    acl_kafka.add_user("everywhere")
    jaas = f'sasl.jaas.config=ScramLoginModule required username="everywhere" password="{PASSWORD}";'

    message = relay.run("consume", name, *login, "-X", jaas).last_words(2)

    assert "Password of everywhere for Kafka" in paste(relay, message, "topics list").stderr
    assert PASSWORD not in message


def test_secret_property_is_asked_for_again(relay, acl_kafka, certificates, locked_key, name):
    mutual = ["--brokers", acl_kafka.address("MUTUAL"), "--kafka-ca", certificates.ca]
    mutual += ["--kafka-cert", certificates.cert, "--kafka-key", locked_key]

    message = relay.run("consume", name, *mutual, "-X", "ssl.key.password=key-secret").last_words(2)

    assert "key-secret" not in message + paste(relay, message, "topics list").output


def test_password_of_a_mysql_key_is_asked_for_again(
    relay, make_db, tls_mysql, kafka, certificates, locked_key
):
    db = make_db(server=tls_mysql)
    # The user at the terminal knows one password.
    url = db.user("ALL ON *", password="key-secret") + "?ssl_key_password=key-secret"
    key = ("--db-cert", certificates.cert, "--db-key", locked_key)

    diagnosis = relay.run("doctor", "--db", url, *key, "--brokers", kafka.bootstrap).stdout

    assert "key-secret" not in diagnosis + paste(relay, diagnosis, "migrate").output


def test_command_for_a_replays_target_leaves_out_the_sources_login(
    relay, acl_kafka, login, topics, kafka, name
):
    acl_kafka.add_user("everywhere")
    relay.env = {"RELAY_KAFKA_USER": "everywhere", "RELAY_KAFKA_PASSWORD": PASSWORD}
    relay.ok("produce", name, *login, stdin=os.urandom(5000).hex())
    topics.create(name, config={"max.message.bytes": "2000"})
    target = ("--target-brokers", kafka.bootstrap, "--target-kafka-no-tls")
    replay = ("replay", *login, *target, "--from", name, "--to", name, "--name", name)

    paste(relay, relay.run(*replay).last_words(1), "topics alter")

    relay.ok(*replay)
    assert len(topics.read(name)) == 1


def test_repair_of_a_replays_position_leaves_out_the_sources_login(
    relay, acl_kafka, login, topics, kafka, name
):
    acl_kafka.add_user("everywhere")
    relay.env = {"RELAY_KAFKA_USER": "everywhere", "RELAY_KAFKA_PASSWORD": PASSWORD}
    relay.ok("produce", name, *login, stdin="once")
    target = ("--target-brokers", kafka.bootstrap, "--target-kafka-no-tls")
    replay = ("replay", *login, *target, "--from", name, "--to", name, "--name", name)
    relay.ok(*replay)
    topics.write(f"relay.{name}.position", [{"key": b"position", "value": b"damaged"}])

    paste(relay, relay.run(*replay).last_words(1), "consume")

    relay.ok(*replay)
    assert [record.value for record in topics.read(name)] == [b"once"]


def test_topic_with_too_many_partitions_and_a_copy_with_too_few(relay, kafka, topics, name):
    brokers = ("--brokers", kafka.bootstrap)
    topics.create(name, partitions=3)
    topics.write(name, [{"value": b"v", "partition": 2}])
    keeping = ("replay", *brokers, "--from", name, "--to", f"{name}-copy", "--keep-partitions", "--restart")

    paste(relay, relay.run("topics", "alter", name, "--partitions", 1, *brokers).last_words(2), "replay")
    paste(relay, relay.run(*keeping).last_words(1), "topics alter")
    relay.ok(*keeping)

    assert sorted(record.partition for record in topics.read(f"{name}-copy")) == [0, 2]


def test_commands_that_list_what_there_is(relay, kafka, topics, name):
    topics.create(name)
    brokers = ("--brokers", kafka.bootstrap)

    for mistake in (["consume", f"{name}-typo"], ["topics", "create", name]):
        assert name in paste(relay, relay.run(*mistake, *brokers).last_words(1, 2)).stdout
    [produce] = commands_in(relay.run("consume", name, "--verifiable", *brokers).stdout)
    paste(relay, produce)

    relay.ok("consume", name, "--verifiable", *brokers)
