from contextlib import closing

import pytest

from relay import testing
from relay.outbox import migrate
from tests.enqueue.apps import open_app


@pytest.fixture
def db(make_db):
    database = make_db()
    database.execute(migrate.statements()[0])
    return database


@pytest.fixture
def make_app(db, teardown):
    return lambda kind, **options: teardown.enter_context(closing(open_app(db, kind, **options)))


@pytest.fixture
def memory():
    with closing(testing.memory_outbox()) as connection:
        yield connection
