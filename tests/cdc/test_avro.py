"""`relay cdc --format avro`, against the stand-in for a registry, and read by Confluent's Python client."""

import os
import re
import ssl
from decimal import Decimal

import pytest
import trustme
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from relay.kafka.registry import RegistryAccess, SchemaRegistry
from tests.support.registry import Registry
from tests.support.waiting import wait_until

PASSWORD = "s3cret:of/the@registry"


@pytest.fixture
def registry():
    with Registry() as started:
        yield started


def avro(registry):
    return "--format", "avro", "--schema-registry", registry.url


def records(topics, topic, registry, **client):
    """Keys and values, in the order of their keys."""
    with SchemaRegistryClient({"url": registry.url, **client}) as connection:
        read = AvroDeserializer(connection)
        found = [
            tuple(read(getattr(each, part), SerializationContext(topic, part)) for part in ("key", "value"))
            for each in topics.read(topic)
        ]
    return sorted(found, key=lambda record: str(record[0]))


def changes(cdc, table, registry, **client):
    return [
        (key, *((value["op"], value["before"], value["after"]) if value else ()))
        for key, value in records(cdc.topics, cdc.topic(table), registry, **client)
    ]


def test_confluents_client_reads_a_snapshot_and_the_stream_over_tls_with_a_login(cdc, db, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    cdc.relay.env["RELAY_SCHEMA_REGISTRY_PASSWORD"] = PASSWORD
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, `net price` DECIMAL(8,2), secret INT, name VARCHAR(9))",
        "INSERT INTO t VALUES (1, -1.50, 7, 'é')",
    )
    with Registry(tls=tls, login=("relay", PASSWORD)) as registry:
        options = [*avro(registry), "--schema-registry-ca", ca, "--schema-registry-user", "relay"]
        options += ["--exclude-column", "t.secret", "--truncate-records"]
        cdc.drain(*options)
        db.execute_all("UPDATE t SET name = NULL", "UPDATE t SET id = 2", "TRUNCATE t")

        cdc.drain(*options)

        login = {"ssl.ca.location": ca, "basic.auth.user.info": f"relay:{PASSWORD}"}
        found = changes(cdc, "t", registry, **login)
    first = {"id": 1, "net_price": Decimal("-1.50"), "name": "é"}
    second = first | {"name": None}
    assert found == [
        (None, "t", None, None),
        ({"id": 1}, "r", None, first),
        ({"id": 1}, "u", first, second),
        ({"id": 1}, "d", second, None),
        ({"id": 1},),
        ({"id": 2}, "c", None, second | {"id": 2}),
    ]
    assert registry.subjects == {f"{cdc.topic('t')}-key": [1], f"{cdc.topic('t')}-value": [2]}


def test_refused_schema_stops_the_relay_and_its_advice_gets_it_going(cdc, db, registry):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1)")
    cdc.drain(*avro(registry))
    db.execute_all("ALTER TABLE t ADD required INT NOT NULL", "INSERT INTO t VALUES (2, 2, 2)")

    message = cdc.refusal(*avro(registry))

    assert f"refuses the new schema of {cdc.topic('t')}-value as incompatible" in message
    assert "READER_FIELD_MISSING_DEFAULT_VALUE at /before/required" in message
    assert [key for key, *_ in changes(cdc, "t", registry)] == [{"id": 1}]
    assert cdc.relay.spawn("sh", "-c", re.search("`(curl .*)`", message)[1]).wait().code == 0
    cdc.drain(*avro(registry))
    assert changes(cdc, "t", registry)[-1] == ({"id": 2}, "c", None, {"id": 2, "n": 2, "required": 2})


@pytest.mark.slow
def test_outage_holds_up_only_a_new_schema_and_shows_in_the_status(cdc, db, registry):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    running = cdc.start(*avro(registry))
    cdc.topics.wait_for(cdc.topic("t"), 1)
    registry.stop()
    db.execute("INSERT INTO t VALUES (2)")
    cdc.topics.wait_for(cdc.topic("t"), 2)

    db.execute_all("ALTER TABLE t ADD n INT", "INSERT INTO t VALUES (3, 3)")

    outage = f"The schema registry at {registry.url} is not available (Connection refused)."
    running.wait_for_log(outage, count=2)
    status = ["status", "--brokers", cdc.brokers, cdc.name]
    wait_until(lambda: (shown := cdc.relay.run(*status, "--json")).code == 4 and outage in shown.stdout)
    registry.start()
    cdc.topics.wait_for(cdc.topic("t"), 3)
    assert running.stop().code == 0
    assert [after for *_, after in changes(cdc, "t", registry)] == [{"id": 1}, {"id": 2}, {"id": 3, "n": 3}]


def test_wrong_password_is_named_but_never_shown(cdc, db):
    cdc.relay.env["RELAY_SCHEMA_REGISTRY_PASSWORD"] = PASSWORD
    with Registry(login=("relay", "another")) as registry:
        arguments = cdc.arguments(*avro(registry), "--schema-registry-user", "relay")

        started, checked = cdc.relay.run(*arguments), cdc.relay.run("doctor", *arguments)

    assert (started.code, checked.code) == (1, 4)
    for result in (started, checked):
        assert f"The schema registry at {registry.url} refuses the login." in result.output
        assert PASSWORD not in result.output


def test_doctor_finds_the_table_that_the_registry_would_refuse(cdc, db, registry):
    db.execute_all("CREATE TABLE new (id INT PRIMARY KEY)", "CREATE TABLE old (id INT PRIMARY KEY, n INT)")
    key = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "string"}]}
    SchemaRegistry(RegistryAccess((registry.url,))).register(f"{cdc.topic('old')}-key", key)

    result = cdc.relay.run("doctor", *cdc.arguments(*avro(registry), "--json"))

    answers, refuses = [each for each in result.json()["checks"] if each["subject"] == "registry"]
    assert (result.code, answers["level"], refuses["level"]) == (4, "ok", "problem")
    assert f"{cdc.topic('old')}-key as incompatible: ['TYPE_MISMATCH at /id']" in refuses["message"]
    assert registry.schemas == [key]


@pytest.mark.slow
def test_flat_records_and_a_table_without_a_key(cdc, db, registry):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 5)", "INSERT INTO t VALUES (1, NULL)")
    db.execute_all("CREATE TABLE log (n INT)", "INSERT INTO log VALUES (7), (7)")
    cdc.drain(*avro(registry), "--flatten")
    db.execute_all("DELETE FROM t", "INSERT INTO log VALUES (8)")

    cdc.drain(*avro(registry), "--flatten")

    t, log = (records(cdc.topics, cdc.topic(table), registry) for table in ("t", "log"))
    assert t == [({"id": 1}, {"id": 1, "n": None}), ({"id": 1}, None)]
    assert log == [(None, {"n": n}) for n in (7, 7, 8)]


@pytest.mark.slow
def test_row_that_kafka_rejects_is_named(cdc, db, registry):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB)")
    cdc.topics.create(cdc.topic("t"), config={"max.message.bytes": "20000"})
    cdc.drain(*avro(registry))
    db.execute_all("INSERT INTO t VALUES (1, '')", f"INSERT INTO t VALUES (2, x'{os.urandom(50_000).hex()}')")

    message = cdc.refusal(*avro(registry))

    assert f'It is the row {{"id":2}} of {db.name}.t.' in message
    assert [key for key, *_ in changes(cdc, "t", registry)] == [{"id": 1}]
