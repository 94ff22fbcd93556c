import json

import pytest


@pytest.mark.slow
def test_debezium_snapshots_streams_and_stops_with_its_offsets(debezium, own_mysql, make_db, topics, name):
    mysql = own_mysql()  # Debezium decodes every table's rows, and stops at other tests' invalid dates.
    db = make_db(server=mysql)
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    debezium.add(name, debezium.mysql_source(mysql, db.name, name))
    debezium.wait_until_streaming(name)
    db.execute("INSERT INTO t VALUES (2)")

    changes = [json.loads(record.value) for record in topics.wait_for(f"{name}.{db.name}.t", 2)]
    debezium.stop_connector(name)

    assert [(change["op"], change["after"]) for change in changes] == [("r", {"id": 1}), ("c", {"id": 2})]
    assert debezium.offsets(name)[0]["offset"]["file"].startswith("binlog.")
