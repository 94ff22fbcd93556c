import pytest

from tests.cdc.capture import Capture


@pytest.fixture
def make_capture(relay, kafka, topics, name):
    return lambda db, name=name: Capture(relay, db, kafka, topics, name)


@pytest.fixture
def cdc(make_capture, db):
    return make_capture(db)
