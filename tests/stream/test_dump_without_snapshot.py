import json
import uuid

from tests.stream.support import insert
from tests.support.advice import paste


def test_consumers_learn_of_a_dump_although_no_snapshot_can_be_taken(make_capture, mysql_without_gtids):
    capture, never = make_capture(mysql_without_gtids), ("--snapshot", "never")
    db = capture.db
    capture.url = db.user("REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT ON t")

    def generation():
        records = capture.topics.read(f"relay.cdc-{db.name}.schema")
        return [json.loads(each.value) for each in records if each.key.startswith(b"table ")][-1]["number"]

    capture.drain(*never)
    before = generation()
    purge = f"SET GLOBAL gtid_purged = '+{uuid.uuid4()}:1-5'"
    db.execute_all("SET sql_log_bin = 0", insert(1), purge, "SET sql_log_bin = 1")

    paste(capture.relay, capture.stops(*never), "resnapshot")

    assert "takes no snapshot" in capture.drain(*never).stderr
    assert generation() > before
