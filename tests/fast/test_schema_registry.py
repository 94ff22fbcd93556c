"""The registry's client, its options and Avro's names, against the stand-in for a registry."""

import ssl
from contextlib import contextmanager
from dataclasses import replace

import pytest
import trustme

from relay.cdc.avro_framing import AvroFraming
from relay.cdc.avro_settings import AvroSettings
from relay.cli.wiring.avro_options import avro_settings
from relay.core.errors import BadInput, BadRecord, Busy, Retry, Stop
from relay.doctor.registry import check_registry
from relay.formats.avro.names import NameModes
from relay.formats.avro.schemas import avro_schema
from relay.formats.connect_schema import BYTES, INT32, struct
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.formats.pipeline import RecordPipeline
from relay.kafka.avro_reader import AvroReader
from relay.kafka.records import Run
from relay.kafka.registry import RegistryAccess, SchemaRegistry, frame
from relay.model.changes import ChangeBatch, RowChange
from relay.model.schema import Column, KeyPart, TableSchema
from relay.publish.source import Batch
from tests.support.registry import Registry

ROW = struct("shop.t.Value", id=INT32, picture=BYTES.or_null())
SCHEMA = avro_schema(ROW, NameModes())
TABLE = TableSchema("shop", "t", (Column("id", "int", nullable=False), Column("n", "int")), (KeyPart("id"),))


@pytest.fixture
def registry():
    with Registry() as started:
        yield started


def client(registry, **access):
    return SchemaRegistry(RegistryAccess((registry.url,), **access))


def framing(registry):
    return AvroFraming(AvroSettings(RegistryAccess((registry.url,))))


@contextmanager
def mutual_tls(directory):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ca": str(directory / "ca.pem"), "cert": str(directory / "client.pem")}
    authority.cert_pem.write_to_path(files["ca"])
    authority.issue_cert("relay").private_key_and_cert_chain_pem.write_to_path(files["cert"])
    with Registry(tls=tls) as registry:
        yield registry, files


def test_tls_checks_the_server_and_shows_our_certificate(tmp_path):
    with mutual_tls(tmp_path) as (registry, files):
        assert client(registry, **files).register("t-value", SCHEMA) == 1
        with pytest.raises(Stop, match=r"cannot be trusted: .* --schema-registry-ca"):
            client(registry, cert=files["cert"]).compatibility()
        with pytest.raises(BadInput, match=r"TLS files .* cannot be used"):
            client(registry, ca=str(tmp_path / "missing.pem")).compatibility()


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ((503, "busy"), Retry, r"not available \(HTTP 503"),
        ((429, {}), Retry, "HTTP 429"),
        ((500, {"error_code": 50003, "message": "No leader\x1b"}), Retry, r"No leader\\x1b"),
        ((401, {}), Stop, "wants a login"),
        ((403, {"error_code": 40301, "message": "Denied"}), Stop, "does not allow this client to register"),
        ((422, {"error_code": 42201, "message": "Invalid"}), Stop, "under t-value: Invalid"),
        ((302, {}), Stop, r"does not answer as a schema registry \(HTTP 302\)"),
        ((200, ["a page"]), Stop, "does not answer as a schema registry"),
    ],
)
def test_only_what_may_pass_is_waited_out(registry, answer, error, words):
    registry.failure = answer

    with pytest.raises(error, match=words):
        client(registry).register("t-value", SCHEMA)


def test_login_that_a_server_repeats_is_not_shown(registry):
    registry.failure = 403, {"error_code": 40301, "message": "No entry for al:pw, or Basic YWw6cHc="}

    with pytest.raises(Stop, match=r"No entry for al:\*\*\*, or Basic \*\*\*\."):
        client(registry, user="al", password="pw").register("t-value", SCHEMA)


def test_next_server_stands_in_for_one_that_fails(registry):
    with Registry() as failing:
        failing.failure = 503, {}
        both = SchemaRegistry(RegistryAccess((failing.url, registry.url)))

        assert [both.register(subject, SCHEMA) for subject in ("a/b-value", "c-value")] == [1, 1]
    assert (failing.requests, list(registry.subjects)) == (1, ["a/b-value", "c-value"])


def test_service_waits_for_the_registry_at_its_start_and_a_drain_does_not(registry):
    registry.failure = 503, {}

    for waits, error in ((True, Busy), (False, Retry)):
        with pytest.raises(Retry) as raised:
            framing(registry).preflight(waits=waits)
        assert raised.type is error


def test_read_only_registry_serves_the_schemas_that_it_has(registry):
    client(registry).register("t-value", SCHEMA)
    registry.is_read_only = True

    assert client(registry).register("t-value", SCHEMA) == 1
    with pytest.raises(Stop, match="read-only mode"):
        client(registry).register("u-value", SCHEMA)
    assert [each.level for each in check_registry(RegistryAccess((registry.url,)))] == ["ok", "warning"]


def test_reader_gives_json_values_and_asks_once(registry):
    record = framing(registry).struct(ROW, "t", "value")({"id": -1, "picture": "/wA="})
    reader, requests = AvroReader(client(registry)), registry.requests

    assert [reader.read(record), reader.read(record)] == [{"id": -1, "picture": "/wA="}] * 2
    assert registry.requests == requests + 1
    for damaged in (b"", b'{"id":1}', record[:-1], record + b"\0", frame(1) + b"\0\x08", frame(9) + b"\0\0"):
        with pytest.raises(BadRecord):
            reader.read(damaged)


def test_each_record_of_a_run_gets_the_id_of_its_own_schema(registry):
    keys, values, row = [], [], {"id": 1, "n": 2}
    for defaults in ((), (("n", "'5'"),)):
        pipeline = RecordPipeline(TABLE, RecordOptions("avro", defaults=defaults))
        records = pipeline.encode(ChangeBatch(TABLE, [RowChange(row, None)]), SourceInfo())
        keys, values = keys + records[0], values + records[1]
    event, changes = Run("events", [b"7"], [b"an outbox table's event"]), Run("t", keys, values)

    [batch] = framing(registry).frame(iter([Batch([event, changes])]))

    read, framed = AvroReader(client(registry)).read, batch.runs[1]
    assert batch.runs[0] is event
    assert list(map(read, framed.keys)) == [{"id": 1}] * 4
    assert [each and (each[4], read(each)["before"]) for each in framed.values] == [
        (2, row),
        None,
        (3, row),
        None,
    ]


@pytest.mark.parametrize(
    ("mode", "name", "fields"),
    [
        ("avro", "_1_x.shop.a_b", ["_1st", "gr__e", "a_b", "__op"]),
        ("avro_unicode", "_u0031_u002dx.shop.a_u005fb", ["_u0031st", "gr_u00f6_u00dfe", "a_u002eb", "__op"]),
    ],
)
def test_names_are_adjusted_as_debezium_adjusts_them(mode, name, fields):
    row = struct("1-x.shop.a_b.Value", **dict.fromkeys(["1st", "größe", "a.b", "__op"], INT32))

    schema = avro_schema(struct("1-x.shop.a_b.Envelope", after=row, ts_ms=INT32), NameModes(mode, mode))

    assert (schema["namespace"], schema["connect.name"]) == (name, f"{name}.Envelope")
    assert [each["name"] for each in schema["fields"]] == ["after", "ts_ms"]
    assert [each["name"] for each in schema["fields"][0]["type"]["fields"]] == fields


def test_names_that_clash_or_stay_invalid_stop_with_the_mode_that_helps():
    row = replace(ROW, fields=(("名前", INT32), ("住所", INT32)))

    with pytest.raises(Stop, match=r"名前 and 住所 .* both be __ .* --field-name-mode avro_unicode`"):
        avro_schema(row, NameModes())
    with pytest.raises(Stop, match=r"field 名前 .* --field-name-mode avro`"):
        avro_schema(row, NameModes(fields="none"))


def settings(**given):
    details = {f"schema_registry_{name}": None for name in ("user", "password_file", "ca", "cert", "key")}
    modes = {"schema_name_mode": "avro", "field_name_mode": "avro"}
    return avro_settings(
        {"record_format": "avro", "schema_registry": "http://a", **details, **modes, **given}
    )


def test_urls_are_taken_as_people_write_them():
    found = settings(schema_registry="HTTP://a:8081/, https://b/apis/ccompat/v7")

    assert found.registry.urls == ("http://a:8081", "https://b/apis/ccompat/v7")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"schema_registry": None}, "Add --schema-registry URL"),
        ({"record_format": "json"}, "Add --format avro"),
        ({"schema_registry": "https://al:hunter2@a"}, "holds a login"),
        ({"schema_registry": "https://al:hunter2,x@a"}, "holds a login"),
        *(({"schema_registry": url}, "not a URL") for url in ("", "a:8081", "http://a:x", "http://a..b")),
        ({"schema_registry_ca": "ca.pem"}, "Start the URL with https://"),
        ({"schema_registry_user": "al"}, "Give both, or neither"),
    ],
)
def test_bad_options_are_refused_without_their_secrets(given, words, monkeypatch):
    monkeypatch.setattr("relay.cli.wiring.registry_options.has_terminal", lambda: False)

    with pytest.raises(BadInput, match=words) as raised:
        settings(**given)

    assert "hunter2" not in str(raised.value)
