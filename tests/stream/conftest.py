import pytest

from scripts.servers.mysql import MySQL
from tests.stream.support import WITHOUT_GTIDS, Capture


@pytest.fixture(scope="session")
def mysql_without_gtids(tmp_path_factory):
    with MySQL(tmp_path_factory.mktemp("mysql"), options=WITHOUT_GTIDS) as server:
        yield server


@pytest.fixture(params=["gtids", "offsets"])
def mode(request):
    """The server options for each way to keep a position."""
    return {} if request.param == "gtids" else WITHOUT_GTIDS


@pytest.fixture
def make_capture(make_db, kafka, topics, relay):
    return lambda server: Capture(make_db(server=server), kafka, topics, relay)


@pytest.fixture
def capture(make_capture, mysql):
    return make_capture(mysql)


@pytest.fixture
def either(request, mode, make_capture, mysql):
    """A capture with GTIDs, and one without."""
    return make_capture(request.getfixturevalue("mysql_without_gtids") if mode else mysql)
