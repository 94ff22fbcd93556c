import pytest

from tests.ops.secure import Certificates, SecureKafka, secure_mysql
from tests.ops.shop import Shop


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def tls_mysql(tmp_path_factory, certificates):
    with secure_mysql(tmp_path_factory.mktemp("mysql"), certificates) as server:
        yield server


@pytest.fixture(scope="session")
def acl_kafka(tmp_path_factory, certificates):
    with SecureKafka(tmp_path_factory.mktemp("kafka"), certificates) as server:
        yield server


@pytest.fixture
def shop(db, kafka, relay):
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    return Shop(db, relay)
