"""Fixtures for real servers and the real command. docs/development.md describes them."""

import os
import secrets
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from scripts.servers.cleanup import clean_kafka, clean_mysql
from scripts.servers.debezium import Debezium
from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import processes_in
from scripts.servers.stack import Stack
from tests.support.commands import Relay
from tests.support.database import Database
from tests.support.proxy import Proxy
from tests.support.topics import Topics

# Every server, and every run of the command, comes from one of these.
SLOW_FIXTURES = {"stack", "server_directory", "relay"}


def pytest_addoption(parser):
    parser.addoption(
        "--fast", action="store_true", help="Run only the tests that start no server or command."
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[item for item in items if SLOW_FIXTURES & {*item.fixturenames}])
        items[:] = [item for item in items if not SLOW_FIXTURES & {*item.fixturenames}]


def pytest_configure(config):
    # xdist workers inherit the variable, so they share one stack, and only this process removes it.
    if not os.environ.get("TEST_STACK"):
        directory = Path(tempfile.mkdtemp(prefix="relay-tests-"))
        os.environ["TEST_STACK"] = str(directory)
        config.add_cleanup(lambda: _discard(directory))


def _discard(directory):
    for process in processes_in(directory):
        process.kill()
    shutil.rmtree(directory, ignore_errors=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and isinstance(relay := (getattr(item, "funcargs", None) or {}).get("relay"), Relay):
        report.sections.append(("Commands run", relay.transcript()))
    return report


@pytest.fixture(scope="session")
def stack():
    return Stack(os.environ["TEST_STACK"])


@pytest.fixture(scope="session")
def mysql(stack):
    return stack.mysql.start()


@pytest.fixture(scope="session")
def kafka(stack):
    return stack.kafka.start()


@pytest.fixture
def name(request, stack):
    """Unique to the test. Topics, groups, databases and users that contain it are removed afterwards."""
    unique = f"t{secrets.token_hex(5)}"
    yield unique
    if "mysql" in request.fixturenames:
        clean_mysql(stack.mysql, unique)
    if "kafka" in request.fixturenames:
        clean_kafka(stack.kafka, unique)


@pytest.fixture
def teardown(name):
    """Undoes things in reverse order, before the shared servers are cleaned."""
    with ExitStack() as exits:
        yield exits


@pytest.fixture
def make_db(mysql, name, teardown):
    """make_db("mirror") makes <name>_mirror, on the shared MySQL or on `server`."""

    def make(suffix="", *, server=mysql):
        return teardown.enter_context(closing(Database(server, f"{name}_{suffix}" if suffix else name)))

    return make


@pytest.fixture
def db(make_db):
    return make_db()


@pytest.fixture
def make_topics(teardown):
    return lambda server, **options: teardown.enter_context(closing(Topics(server, **options)))


@pytest.fixture
def topics(kafka, make_topics):
    return make_topics(kafka)


@pytest.fixture
def server_directory(teardown):
    def make():
        directory = Path(tempfile.mkdtemp(prefix="relay-server-"))
        teardown.callback(_discard, directory)
        return directory

    return make


@pytest.fixture
def own_mysql(server_directory):
    """Starts a MySQL that the test may reconfigure, stop or kill."""
    return lambda **options: MySQL(server_directory(), **options).start()


@pytest.fixture
def own_kafka(server_directory):
    """Starts a Kafka that the test may reconfigure, stop or kill."""
    return lambda **options: Kafka(server_directory(), **options).start()


@pytest.fixture
def debezium(kafka, name, server_directory):
    """A Kafka Connect worker with real Debezium, on the shared Kafka."""
    return Debezium(server_directory(), kafka, f"{name}-connect").start()


@pytest.fixture
def make_proxy(teardown):
    return lambda target=None: teardown.enter_context(closing(Proxy(target)))


@pytest.fixture
def proxied_kafka(own_kafka, make_proxy):
    """(kafka, proxy): clients given `proxy.address` stay behind the proxy; `kafka.bootstrap` is direct."""
    proxy = make_proxy()
    kafka = own_kafka(listeners={"PROXIED": "PLAINTEXT"}, advertised={"PROXIED": proxy.address})
    proxy.target = kafka.port("PROXIED")
    return kafka, proxy


@pytest.fixture
def relay(tmp_path_factory, teardown):
    with closing(Relay(tmp_path_factory.mktemp("commands"))) as commands:
        yield commands
