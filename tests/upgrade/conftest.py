import pytest

from tests.upgrade.deployment import Changes, Events


@pytest.fixture
def events(make_db, relay, kafka, topics, name):
    return Events(make_db, relay, kafka, topics, name)


@pytest.fixture
def changes(make_db, relay, kafka, topics, name):
    return Changes(make_db, relay, kafka, topics, name)
