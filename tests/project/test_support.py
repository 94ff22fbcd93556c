"""Other tests trust these helpers, so they are tested too."""

import pymysql
import pytest
from confluent_kafka import Producer

from scripts.servers.cleanup import clean_kafka, clean_mysql
from tests.support.waiting import wait_until


def test_reader_sees_what_committed_and_passes_the_markers(kafka, topics, name):
    topics.create(name, partitions=2)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": name})
    producer.init_transactions(60)
    for value in (b"kept", b"aborted", b"also kept", b"aborted", b"open"):
        producer.begin_transaction()
        producer.produce(name, value, partition=1)
        producer.flush(60)
        if value == b"aborted":
            producer.abort_transaction(60)
        elif value != b"open":
            producer.commit_transaction(60)

    assert [record.value for record in topics.read(name, settle=False)] == [b"kept", b"also kept"]
    producer.abort_transaction(60)
    assert [record.value for record in topics.read(name)] == [b"kept", b"also kept"]
    topics.write(name, [{"value": b"plain", "partition": 0}])
    assert [record.value for record in topics.wait_for(name, 3)] == [b"plain", b"kept", b"also kept"]


def test_proxy_cuts_goes_silent_and_recovers(mysql, make_proxy):
    proxy = make_proxy(mysql.port)

    def connect(timeout=30):
        login = {"user": mysql.user, "password": mysql.password}
        return pymysql.connect(host=mysql.host, port=proxy.port, read_timeout=timeout, **login)

    connection = connect()
    proxy.cut()
    with pytest.raises(pymysql.OperationalError):
        connection.query("SELECT 1")
    proxy.restore()
    proxy.silence()
    with pytest.raises(pymysql.OperationalError, match="timed out"):
        connect(timeout=0.2)
    proxy.restore()
    with connect() as connection:
        assert connection.query("SELECT 1") == 1


def test_cleanup_removes_what_carries_the_name_despite_an_open_transaction(mysql, kafka, db, topics, name):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    db.user("SELECT ON t")
    db.connect(autocommit=False).query("INSERT INTO t VALUES (1)")
    topics.create(f"any.{name}")

    clean_mysql(mysql, name)
    clean_kafka(kafka, name)

    assert mysql.query("SHOW DATABASES LIKE %s", (name,)) == []
    assert mysql.query("SELECT user FROM mysql.user WHERE INSTR(user, %s)", (name,)) == []
    wait_until(lambda: topics.names(name) == [])
