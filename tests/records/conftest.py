from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.records.paths", "tests.records.support")

from tests.records.support import Bench  # noqa: E402


@pytest.fixture
def bench(db):
    with closing(Bench(db)) as bench:
        yield bench
