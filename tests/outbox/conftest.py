import pytest

from tests.support.outbox import Outbox


@pytest.fixture
def outbox(db, kafka, topics, relay):
    return Outbox(db, kafka.bootstrap, topics, relay)
