import pytest

from tests.sink.pipelines import EventSink, Mirror


@pytest.fixture
def target(make_db):
    return make_db("target")


@pytest.fixture
def mirror(relay, db, target, kafka, topics, name):
    return Mirror(relay, db, target, kafka, topics, name)


@pytest.fixture
def sink(relay, target, kafka, topics, name):
    return EventSink(relay, target, kafka, topics, name)
