import shutil
import tempfile
from pathlib import Path

import pytest

from scripts.servers.cleanup import clean_kafka
from scripts.servers.process import processes_in

pytest.register_assert_rewrite("tests.debezium.harness")
from tests.debezium.harness import Comparison, Peer  # noqa: E402


@pytest.fixture(scope="session")
def peer(kafka):
    root = Path(tempfile.mkdtemp(prefix="relay-server-"))
    peer = Peer(kafka, lambda: tempfile.mkdtemp(dir=root))
    yield peer
    for directory in root.iterdir():
        for process in processes_in(directory):
            process.kill()
    shutil.rmtree(root, ignore_errors=True)
    clean_kafka(kafka, peer.name)


@pytest.fixture
def comparison(peer, mysql, kafka, relay, tmp_path):
    return Comparison(peer, mysql, kafka, relay, tmp_path)
