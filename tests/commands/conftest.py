import pytest


@pytest.fixture
def relay(relay, kafka):
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    return relay
