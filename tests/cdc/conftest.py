import pytest

from scripts.servers.mysql import MySQL
from tests.cdc.capture import Capture


@pytest.fixture
def make_capture(relay, kafka, topics, name):
    return lambda db, name=name: Capture(relay, db, kafka, topics, name)


@pytest.fixture
def cdc(make_capture, db):
    return make_capture(db)


@pytest.fixture(scope="session")
def eastern_mysql(tmp_path_factory):
    """It folds table names, and its zone is +09:00. Tests may also do here what would stop other relays."""
    options = {"lower_case_table_names": 1, "default_time_zone": "+09:00"}
    with MySQL(tmp_path_factory.mktemp("mysql"), options=options) as server:
        yield server


@pytest.fixture
def eastern(make_capture, make_db, eastern_mysql):
    return make_capture(make_db(server=eastern_mysql))
