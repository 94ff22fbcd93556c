import pytest

from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster
from tests.ops.secure import PASSWORD, PLAIN_PASSWORD, TOKEN_MODULE
from tests.ops.shop import Shop
from tests.support.waiting import wait_until


@pytest.fixture
def login(acl_kafka, certificates, relay, tmp_path):
    (tmp_path / "issuer.py").write_text(TOKEN_MODULE)
    relay.cwd = tmp_path
    relay.env |= {"RELAY_BROKERS": acl_kafka.address("LOGIN"), "RELAY_KAFKA_CA": certificates.ca}


@pytest.mark.parametrize("way", ["MUTUAL", "SCRAM-SHA-256", "OAUTHBEARER", "PLAIN"])
def test_events_are_published_through_each_way_of_logging_in(
    way, login, acl_kafka, certificates, db, relay, make_topics, tmp_path
):
    (tmp_path / "client.properties").write_bytes(
        b"\xef\xbb\xbfsecurity.protocol = SASL_SSL\r\nsasl.mechanisms=plain\r\n# From the provider\r\n"
        b"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\r\n"
        b"  username='everywhere' password=\"%s\";\r\n" % PLAIN_PASSWORD.encode()
    )
    user = ["--kafka-sasl", way.lower(), "--kafka-user", "everywhere"]
    certificate = ["--kafka-cert", certificates.cert, "--kafka-key", certificates.key]
    options, password = {
        "MUTUAL": (["--brokers", acl_kafka.address("MUTUAL"), *certificate], ""),
        "SCRAM-SHA-256": (user, PASSWORD),
        "OAUTHBEARER": (["--kafka-token", "issuer:token"], ""),
        "PLAIN": (["--kafka-config", "client.properties"], ""),
    }[way]
    if way == "SCRAM-SHA-256":
        acl_kafka.add_user("everywhere", "SCRAM_SHA_256")
    shop = Shop(db, relay)
    shop.add(b"one")

    debugging = ["--log-level", "debug", "-X", "debug=conf,security"]
    result = relay.ok("outbox", "--drain", *options, *debugging, env={"RELAY_KAFKA_PASSWORD": password})

    assert [record.value for record in make_topics(acl_kafka).read(shop.topic)] == [b"one"]
    assert "word-7351" not in result.output


def test_tls_without_a_login(login, acl_kafka, relay, name):
    relay.ok("topics", "create", name, "--brokers", acl_kafka.address("TLS"))

    assert (
        name
        in relay.ok("topics", "list", "--brokers", acl_kafka.bootstrap, env={"RELAY_KAFKA_CA": ""}).stdout
    )


@pytest.mark.slow
def test_a_relay_outlives_its_tokens(login, acl_kafka, db, relay, make_topics, tmp_path):
    shop = Shop(db, relay)
    running = relay.start("outbox", "--kafka-token", "issuer:short_token")
    running.wait_for_log("leading")
    issued = tmp_path / "issued"
    so_far = len(issued.read_text())
    # Each is renewed after half of its life or more, so those in use before have expired by then.
    wait_until(lambda: len(issued.read_text()) >= so_far + 2, "new tokens")

    shop.add(b"late")

    assert [record.value for record in make_topics(acl_kafka).wait_for(shop.topic, 1)] == [b"late"]
    assert "warning" not in running.stop().stderr


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("other CA", 1, "certificate that is not trusted"),
        ("other host", 1, "certificate that is not trusted"),
        ("no certificate", 1, "client certificate"),
        ("forged certificate", 1, "client certificate"),
        ("wrong password", 1, "credentials"),
        ("no login", 3, "SASL"),
        ("no token", 3, "the issuer is down"),
        ("missing CA", 2, "no-such.pem"),
    ],
)
def test_a_refused_connection_gets_one_line_with_its_cause(
    fault, code, message, login, acl_kafka, certificates, relay
):
    tls, mutual = acl_kafka.address("TLS"), acl_kafka.address("MUTUAL")
    forged = ["--kafka-cert", certificates.forged, "--kafka-key", certificates.forged]
    options = {
        "other CA": ["--brokers", tls, "--kafka-ca", certificates.other_ca],
        "other host": ["--brokers", tls.replace("127.0.0.1", "localhost")],
        "no certificate": ["--brokers", mutual],
        "forged certificate": ["--brokers", mutual, *forged],
        "wrong password": ["--kafka-sasl", "plain", "--kafka-user", "everywhere", "-X", "sasl.password=7351"],
        "no login": [],
        "no token": ["--kafka-token", "issuer:broken"],
        "missing CA": ["--kafka-ca", "no-such.pem"],
    }[fault]

    result = relay.run("topics", "list", *options)

    [line] = result.stderr.splitlines()
    assert message in line
    assert "=7351" not in line
    assert result.code == code


@pytest.mark.parametrize(
    "properties",
    [
        {"acks": "1"},
        {"topic.request.required.acks": "0"},
        {"enable.idempotence": "false"},
        {"isolation.level": "read_uncommitted"},
        {"enable.auto.commit": "TRUE"},
        {"auto.offset.reset": "latest"},
        {"partitioner": "random"},
        {"transactional.id": "mine"},
        {"bootstrap.servers": "localhost:2"},
        {"security.protocol": "plaintext", "ssl.ca.location": __file__},
        {"security.protocol": "ssl", "sasl.mechanism": "PLAIN"},
        {"sasl.username": "someone"},
        {"ssl.ca.location": __file__, "enable.ssl.certificate.verification": "false"},
        {"api.version.request": "false"},
        {"topic.blacklist": "orders"},
        {"test.mock.num.brokers": "1"},
        {"statistics.interval.ms": "1000"},
        {"default.topic.config": "x"},
        {"linger.ms": "soon"},
        {"no.such.property": "1"},
    ],
)
def test_a_property_that_would_break_a_promise_or_be_ignored_is_refused(properties):
    with pytest.raises(BadInput):
        Cluster("localhost:1", properties).admin()


def test_asking_for_tls_in_any_way_never_gives_plain_text():
    unverified = Cluster("localhost:1", {"enable.ssl.certificate.verification": "false"})

    assert unverified.properties["security.protocol"] == "ssl"
    with pytest.raises(BadInput, match="--kafka-tls"):
        Cluster("SASL_SSL://localhost:1")


def test_a_replay_out_of_tls_into_plain_text_has_to_be_asked_for(login, acl_kafka, make_topics, relay, name):
    topics = make_topics(acl_kafka)
    topics.write(topics.create(name), [b"one"])
    replay = ["replay", "--brokers", acl_kafka.address("TLS"), "--target-brokers", acl_kafka.bootstrap]
    replay += ["--from", name, "--to", f"{name}.copy"]

    unasked = relay.run(*replay)
    relay.ok(*replay, "--target-kafka-no-tls")

    assert (unasked.code, "plain text" in unasked.stderr) == (2, True)
    assert [record.value for record in topics.read(f"{name}.copy")] == [b"one"]


def test_credentials_imply_tls_and_harmless_properties_pass():
    cluster = Cluster("localhost:1", {"sasl.mechanism": "PLAIN", "acks": "all"})

    assert cluster.properties == {"sasl.mechanism": "PLAIN", "acks": "all", "security.protocol": "sasl_ssl"}
