"""The steps of docs/leaving-debezium.md, against real Debezium."""

import json
import threading
from itertools import count

import pytest

from tests.stream.support import insert
from tests.support.connectors import import_connector


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_take_over_under_writes_leaves_no_gap(mode, make_capture, own_mysql, debezium, name, tmp_path):
    server = own_mysql(options=mode | {"binlog_row_metadata": "MINIMAL"})
    capture = make_capture(server)
    db, topic = capture.db, f"{name}.{capture.db.name}.t"
    connector = debezium.mysql_source(server, db.name, name) | {"table.include.list": rf"{db.name}\.T"}
    debezium.add(name, connector)
    debezium.wait_until_streaming(name)
    db.execute(insert(0))

    db.execute("SET PERSIST binlog_row_metadata = 'FULL'")
    enough = threading.Event()

    def write():
        with db.connect() as connection, connection.cursor() as cursor:
            for first in count(1, 2):
                for statement in ("BEGIN", insert(first), insert(first + 1), "COMMIT"):
                    cursor.execute(statement)
                if enough.wait(0.01):
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        capture.topics.wait_for(topic, 100)
        debezium.stop_connector(name)
        offsets = tmp_path / "offsets.json"
        offsets.write_text(json.dumps(debezium.request("GET", f"/connectors/{name}/offsets")))
        files = ("--worker", debezium.directory / "connect.properties", "--offsets", offsets)
        arguments = import_connector(capture.relay, tmp_path, connector, *files)
        capture.relay.ok(*arguments, "--drain")
    finally:
        enough.set()
        writer.join()
    capture.relay.ok(*arguments, "--drain")

    records = capture.topics.read(topic)
    values = [json.loads(record.value) for record in records]
    theirs = [each["after"]["id"] for each in values if each["source"]["version"].endswith("Final")]
    ours = [each["after"]["id"] for each in values[len(theirs) :]]
    last = db.scalar("SELECT MAX(id) FROM t")
    assert theirs == list(range(len(theirs)))
    assert ours == list(range(ours[0], last + 1))
    # Debezium's offset is the start of its last transaction, so that one may come twice.
    assert theirs[-1] - 1 <= ours[0] <= theirs[-1] + 1
    assert [record.key for record in records] == [b'{"id":%d}' % each for each in theirs + ours]
