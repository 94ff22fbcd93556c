"""What `relay import-debezium` makes of a connector."""

import json
import os
import re
import tomllib
from typing import NamedTuple

import click
import pytest
from click.testing import CliRunner

from relay.cdc.exclusions.lineage import Lineage
from relay.cli import cdc
from relay.cli.main import relay
from relay.core import advice
from relay.core.errors import BadInput
from relay.core.kafka_names import is_legal_topic
from relay.mysql.database import Database
from relay.tools.connector.java_regex import Untranslatable, split_list, to_python

SECRET = "hunter2"
BASE = {
    "connector.class": "io.debezium.connector.mysql.MySqlConnector",
    "database.hostname": "primary",
    "database.user": "debezium",
    "database.password": SECRET,
    "database.server.id": 5400,
    "topic.prefix": "shop",
    "schema.history.internal.kafka.bootstrap.servers": "kafka:9092",
}
JSON = "org.apache.kafka.connect.json.JsonConverter"
STRING = "org.apache.kafka.connect.storage.StringConverter"
AVRO = "io.confluent.connect.avro.AvroConverter"
JAAS = f'org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="{SECRET}";'


def both(java_class, **options):
    settings = {"": java_class} | {f".{name.replace('_', '.')}": value for name, value in options.items()}
    return {f"{part}.converter{name}": value for part in ("key", "value") for name, value in settings.items()}


def transform(java_class, **options):
    settings = {f"transforms.t.{name.replace('_', '.')}": value for name, value in options.items()}
    return {"transforms": "t", "transforms.t.type": java_class} | settings


def unwrap(**options):
    return transform("io.debezium.transforms.ExtractNewRecordState", **options)


def router(**options):
    outbox = transform("io.debezium.transforms.outbox.EventRouter", **options)
    return outbox | both(STRING) | {"table.include.list": "shop.outbox"}


class Imported(NamedTuple):
    code: int
    file: dict
    remarks: str

    @property
    def cdc(self):
        return self.file["cdc"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(advice, "_given", advice._Invocation())
    for name in [each for each in os.environ if each.startswith("RELAY_")]:
        monkeypatch.delenv(name)

    def run(settings, *more, name="connector.json", **files):
        text = settings if isinstance(settings, str) else json.dumps({"name": "c", "config": BASE | settings})
        (tmp_path / name).write_bytes(text.encode())
        for option, content in files.items():
            (tmp_path / option).write_text(content)
            more += (f"--{option}", option)
        arguments = ["import-debezium", name, *more]
        result = CliRunner().invoke(relay, arguments, standalone_mode=False, catch_exceptions=False)
        assert SECRET not in result.output
        (tmp_path / "relay.toml").write_text(result.stdout)
        return Imported(result.return_value, tomllib.loads(result.stdout), " ".join(result.stderr.split()))

    return run


def relay_settings():
    """Of `relay cdc --config relay.toml`."""
    root = click.Context(relay, info_name="relay")
    options = relay.get_command(root, "cdc").make_context("cdc", ["--config", "relay.toml"], root).params
    return cdc.settings_from(Database.from_url(options["database_url"]), options)


def test_plain_connector_gets_the_defaults_of_connect_and_debezium(run):
    imported = run({"database.include.list": "shop"})

    assert imported.code == 0
    assert imported.file == {
        "brokers": "kafka:9092",
        "cdc": {
            "db": "mysql://debezium@primary:3306/shop",
            "name": "c",
            "topic-prefix": "shop",
            "topic-naming": "debezium",
            "table": [r"/shop\..*/"],
            "snapshot": "initial",
            "cascades": "ignore",
            "boolean-mode": "ddl",
            "format": "debezium-schemas",
        },
    }
    for noted in ("database.password", "database.server.id", "include.schema.changes", "null.with.default"):
        assert noted in imported.remarks


def test_every_form_of_the_file_gives_the_same(run):
    settings = BASE | {"name": "c", "table.include.list": r"shop\.é\d", "tombstones.on.delete": False}
    lines = [f"{key} : {json.dumps(value).strip(chr(34))} " for key, value in settings.items()]

    posted = run(settings)

    assert run("\ufeff" + json.dumps(settings)) == posted
    assert run(json.dumps({"name": "c", "config": settings, "tasks": [], "type": "source"})) == posted
    assert run("\r\n".join(["# shop", *lines]), name="c.PROPERTIES") == posted


def test_connectors_with_names_that_kafka_refuses_do_not_share_a_position(run):
    names = [run(json.dumps(BASE | {"name": name})).cdc["name"] for name in ("商店", "客户", "a b", "a-b")]

    assert len(set(names)) == 4
    assert all(map(is_legal_topic, names))


TABLES = ["shop.orders", "SHOP.Orders", "shop.orders_1", "shop2.orders", "crm.a_test", "crm_test.a", "sys.a"]


@pytest.mark.parametrize(
    ("settings", "captured"),
    [
        ({}, TABLES[:-1]),
        ({"table.include.list": "orders"}, []),
        ({"table.include.list": " shop.orders , crm.*_test"}, ["shop.orders", "SHOP.Orders", "crm.a_test"]),
        ({"table.whitelist": r"^shop\.orders_\d{1\,2}$"}, ["shop.orders_1"]),
        ({"database.include.list": "^shop$", "table.include.list": ".*s"}, ["shop.orders", "SHOP.Orders"]),
        ({"database.include.list": "crm", "table.include.list": "shop.orders"}, []),
        ({"database.include.list": "(?!.*_test)c.*|shop2"}, ["shop2.orders", "crm.a_test"]),
        ({"database.exclude.list": "s.*", "table.exclude.list": r".*\.a"}, ["crm.a_test"]),
    ],
)
def test_lists_choose_the_tables_that_debezium_chooses(run, settings, captured):
    assert run(settings).code == 0

    assert [
        each for each in TABLES if relay_settings().selection.captures(tuple(each.split(".")))
    ] == captured


@pytest.mark.parametrize(
    ("java", "matching", "others"),
    [
        (r"\Qa.b\E+", ["a.bb"], ["axb"]),
        (r"(?<x>\w)\k<x>\1", ["aaa"], ["ééé", "aba"]),
        (r"[\d\p{Upper}-]\D\z", ["1x", "Zx", "-٣"], ["٣x", "11"]),
        (r"(?i)\x41\u0042\0103\x{44}", ["abcd"], ["abc"]),
        (r"[\w-_][\d-x]", ["--", "_x"], ["a:", "aa"]),
        (r"[]|][^\s]a*+a?", ["]xa", "|x"], ["] a"]),
    ],
)
def test_java_regex_keeps_its_meaning(java, matching, others):
    python = re.compile(to_python(java))

    assert [each for each in matching + others if python.fullmatch(each)] == matching


@pytest.mark.parametrize(
    "java", ["[a-z&&[^b]]", "[a[b]]", r"\p{L}", r"\h", "a(?i)b", "(?-i:a)", "a{,2}", "(", "[a"]
)
def test_java_regex_without_an_exact_equivalent_is_refused(java):
    with pytest.raises(Untranslatable):
        to_python(java)


def test_list_of_regexes_is_split_as_debezium_splits_it():
    assert split_list(r"a\,b, c,,d\\,e{1,2}") == ["a,b", "c", r"d\\", "e{1", "2}"]


TRANSLATED = [
    (both(JSON, schemas_enable=False), {"format": "debezium"}),
    ({"value.converter.schemas.enable": False}, {"format": "debezium-schemas"}),
    (
        both(AVRO, schema_registry_url=f"https://app:{SECRET}@registry/api"),
        {"format": "avro", "schema-registry": "https://registry/api", "schema-registry-user": "app"},
    ),
    (
        both(AVRO, schema_registry_url="http://r:8081", basic_auth_user_info=f"app:{SECRET}"),
        {"schema-registry-user": "app", "schema-name-mode": "none", "field-name-mode": "none"},
    ),
    ({"decimal.handling.mode": "Double"}, {"decimal-mode": "double"}),
    ({"time.precision.mode": "connect"}, {"time-mode": "connect"}),
    ({"binary.handling.mode": "base64-url-safe"}, {"binary-mode": "base64-url-safe"}),
    ({"snapshot.mode": "schema_only"}, {"snapshot": "never"}),
    ({"skipped.operations": "none"}, {"truncate-records": True}),
    ({"tombstones.on.delete": "false"}, {"no-tombstones": True}),
    ({"provide.transaction.metadata": "true"}, {"transaction-metadata": True}),
    ({"topic.delimiter": "_"}, {"table-topic-template": "{prefix}_{database}_{table}"}),
    (
        {"topic.creation.default.partitions": 6, "topic.creation.default.replication.factor": -1},
        {"partitions": 6},
    ),
    ({"database.ssl.mode": "VERIFY_CA", "database.ssl.truststore.password": SECRET}, {"db-tls": "verify-ca"}),
    ({"message.key.columns": "shop.a:x,y;(.*).b:z"}, {"key-columns": ["/shop.a/:x,y", "/(.*).b/:z"]}),
    (
        {"column.exclude.list": "shop.users.(pin|pw)"},
        {"exclude-column": ["/shop.users.(pin|pw)/"], "include-column": [r"/.*\.(?:(pin|pw))/"]},
    ),
    ({"message.key.columns": "s.a:x;s.b:z;s.a:y"}, {"key-columns": ["/s.a/:x,y", "/s.b/:z"]}),
    ({"column.include.list": "shop.a.id,shop.a.x"}, {"only-column": ["/shop.a.id/", "/shop.a.x/"]}),
    (
        {"column.mask.with.8.chars": "s.a.x", "column.truncate.to.3.chars": "s.a.y"},
        {"mask-column": ["/s.a.x/=8"], "truncate-column": ["/s.a.y/=3"]},
    ),
    ({f"column.mask.hash.v2.SHA-256.with.salt.{SECRET}": "s.a.x"}, {"hash-column": ["/s.a.x/=v2:SHA-256"]}),
    (unwrap(), {"flatten": True, "flat-deletes": "tombstone"}),
    (
        unwrap(drop_tombstones=False, delete_handling_mode="rewrite"),
        {"flat-deletes": "rewrite-with-tombstone"},
    ),
    (unwrap(add_fields="op, source.ts_ms:at"), {"add-field": ["op", "source.ts_ms:__at"]}),
    (unwrap(add_headers="source.db", add_headers_prefix=""), {"add-header": ["source.db:source_db"]}),
    (
        transform(
            "org.apache.kafka.connect.transforms.RegexRouter", regex=r".*\.(?<t>.*)", replacement="${t}"
        ),
        {"route": [r".*\.(?P<t>.*)=>${t}"]},
    ),
    (
        transform(
            "io.debezium.transforms.ByLogicalTableRouter",
            topic_regex="(.*)_[0-9]",
            topic_replacement="$1",
            key_enforce_uniqueness=False,
        ),
        {"merge": ["(.*)_[0-9]=>$1"], "merge-key-field": "none"},
    ),
    (
        router(route_topic_replacement="${routedByValue}.events", route_by_field="aggregate_type"),
        {"outbox-table": ["/shop.outbox/"], "outbox-topic-template": "{aggregate_type}.events"},
    ),
]


@pytest.mark.parametrize(
    ("settings", "options"), TRANSLATED, ids=[next(iter(each)) for _, each in TRANSLATED]
)
def test_setting_becomes_options_that_the_relay_accepts(run, monkeypatch, settings, options):
    imported = run(settings)

    assert imported.code == 0, imported.remarks
    assert {name: imported.cdc.get(name) for name in options} == options
    monkeypatch.setenv("RELAY_HASH_SALT", "salt")
    if "schema-registry-user" in options:
        monkeypatch.setenv("RELAY_SCHEMA_REGISTRY_PASSWORD", "password")
    assert relay_settings().selection.prefix == "shop"


REFUSED = [
    ({"column.exclude.list": "[a&&b]"}, "column.exclude.list"),
    ({"column.exclude.list": "${file:/etc/lists:private}"}, "column.exclude.list"),
    ({"column.mask.with.4.chars": "$DB.users.pin"}, "column.mask.with.4.chars"),
    ({"column.mask.with.four.chars": "a.b.c"}, "column.mask.with.four.chars"),
    ({"column.exclude.list": r"shop\.users\..*"}, "column.exclude.list"),
    ({"column.exclude.list": "a.b.pin|a.c.pw"}, "column.exclude.list"),
    ({"colum.exclude.list": "a.b.c"}, "colum.exclude.list"),
    ({"database.exlude.list": "a"}, "database.exlude.list"),
    ({"column.blacklist": "a.b.c", "column.exclude.list": "a.b.d"}, "column.blacklist"),
    ({f"column.mask.hash.SHA-256.with.slat.{SECRET}": "a.b.c"}, "column.mask.hash.SHA-256.***"),
    ({f"column.mask.hash.MD5.with.salt.{SECRET}{n}": "a.b.c" for n in "12"}, "column.mask.hash.MD5.***"),
    ({"snapshot.select.statement.overrides": "a.b"}, "snapshot.select.statement.overrides"),
    ({"gtid.source.excludes": "a.*"}, "gtid.source.excludes"),
    ({"skipped.operations": "d"}, "skipped.operations"),
    ({"snapshot.mode": "initial_only"}, "snapshot.mode"),
    ({"include.query": True}, "include.query"),
    ({"column.propagate.source.type": ".*"}, "column.propagate.source.type"),
    ({"converters": "own", "own.type": "com.example.Dates"}, "own.type"),
    ({"producer.override.partitioner.class": "com.example.Own"}, "producer.override.partitioner.class"),
    ({"message.key.columns": "shop.*:tenant;shop.a:id"}, "message.key.columns"),
    ({"message.key.columns": "(.*).a:tenant;shop.A:id"}, "message.key.columns"),
    ({"message.key.columns": "shop.a:x,x"}, "message.key.columns"),
    ({"table.include.list": r"a.\uD83D\uDE00"}, "table.include.list"),
    (both(AVRO) | {"value.converter.rule.executors": "encrypt"}, "value.converter.rule.executors"),
    (both(AVRO) | {"key.converter.context.name.strategy": "Own"}, "key.converter.context.name.strategy"),
    (unwrap(add_fields="transaction.id"), "transforms.t.add.fields"),
    (router() | {"column.mask.with.3.chars": "shop.outbox.payload"}, "transforms.t.type"),
    (
        transform("org.apache.kafka.connect.transforms.RegexRouter", regex="(.*)", replacement="$STAGE.$1"),
        "transforms.t.replacement",
    ),
    ({"key.converter": STRING}, "key.converter"),
    ({"value.converter": JSON, "value.converter.schemas.enable": False}, "key.converter"),
    (transform("io.debezium.transforms.Filter", condition=f"value.pw == '{SECRET}'"), "transforms.t.type"),
    (transform("org.apache.kafka.connect.transforms.MaskField$Value", fields="pin"), "transforms.t.type"),
    (unwrap(add_fields="op,colour"), "transforms.t.add.fields"),
    (router(route_topic_replacement="a b"), "transforms.t.route.topic.replacement"),
    ({"topic.delimiter": "/"}, "topic.delimiter"),
    (unwrap(predicate="p"), "transforms.t.predicate"),
    (unwrap(route_by_field="to"), "transforms.t.route.by.field"),
    (router(table_field_event_key="other"), "transforms.t.table.field.event.key"),
    (router(table_field_event_timestamp="at"), "transforms.t.table.field.event.timestamp"),
    (router() | {"value.converter": JSON}, "value.converter"),
]


@pytest.mark.parametrize(("settings", "name"), REFUSED, ids=[name for _, name in REFUSED])
def test_setting_that_would_change_the_topics_is_named_and_the_file_cannot_run(run, settings, name):
    imported = run(settings)

    assert (imported.code, imported.cdc["not-honoured"]) == (4, [name])
    assert f"NOT HONOURED: {name}" in imported.remarks
    with pytest.raises(BadInput, match="Deal with each"):
        relay_settings()


@pytest.mark.parametrize(
    "pattern", ["shop.users.email", r"^shop\.users\.e.*l$", ".*.users.(email|x)", "shop.u.*mail"]
)
def test_imported_exclusion_spares_namesakes_and_still_follows_a_rename(run, pattern):
    assert run({"column.exclude.list": pattern}).code == 0
    selection = relay_settings().selection
    lineage = Lineage(selection.excluded_columns, selection.included_columns)
    lineage.note(("shop", "users"), ["id", "email"], ["id"], published=True)

    assert list(lineage.guarded(("shop", "users"), ["id", "contact"])) == ["contact"]
    assert lineage.guarded(("shop", "orders"), ["id", "email"]) == {}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"database.include.list": "shop"}, "a table named outbox"),
        ({"column.mask.hash.MD5.with.salt.s": "s.a.x"}, "hashes it in the key too"),
        ({"column.mask.with.3.chars": "s.a.x", "column.truncate.to.9.chars": "s.*x"}, "only truncates"),
        ({"message.key.columns": "shop.*:tenant"}, "lacks one of the columns"),
        (both(AVRO), "BIGINT UNSIGNED"),
    ],
)
def test_difference_that_depends_on_the_tables_is_noted(run, settings, words):
    assert words in run(settings).remarks
    assert words not in run({"table.include.list": "shop.a"}).remarks


def test_tuning_is_only_noted(run):
    tuning = [
        "max.batch.size",
        "snapshot.locking.mode",
        "heartbeat.interval.ms",
        "database.useSSL",
        "_transforms",
    ]

    imported = run(dict.fromkeys(tuning, SECRET))

    assert imported.code == 0
    assert [name for name in tuning if name not in imported.remarks] == []


def test_debezium_1_has_other_names_and_defaults(run):
    old = {name: value for name, value in BASE.items() if not name.startswith(("topic.", "schema."))}

    imported = run(json.dumps(old | unwrap() | {"database.server.name": "old", "database.whitelist": "a"}))

    assert [imported.cdc[name] for name in ("topic-prefix", "flat-deletes")] == ["old", "drop"]
    assert imported.cdc["table"] == [r"/a\..*/"]


def test_worker_gives_converters_and_the_kafka_login(run):
    worker = {
        "bootstrap.servers": "SASL_SSL://a:9093, b:9093",
        **both(JSON, schemas_enable="false"),
        "producer.security.protocol": "SASL_SSL",
        "producer.sasl.mechanism": "PLAIN",
        "producer.sasl.jaas.config": JAAS.replace(" username", " \\\n  username"),
        "producer.ssl.truststore.type": "PEM",
        "producer.ssl.truststore.location": "/etc/ca.pem",
        "producer.ssl.keystore.password": SECRET,
    }

    imported = run(
        {"producer.override.sasl.mechanism": "SCRAM-SHA-512"},
        worker="\n".join(f"{name}={value}" for name, value in worker.items()),
    )

    assert imported.file.pop("cdc")["format"] == "debezium"
    assert imported.file == {
        "brokers": "a:9093,b:9093",
        "kafka-tls": True,
        "kafka-sasl": "SCRAM-SHA-512",
        "kafka-user": "app",
        "kafka-ca": "/etc/ca.pem",
    }
    assert "RELAY_KAFKA_PASSWORD" in imported.remarks


@pytest.mark.parametrize(
    "settings",
    [
        {"database.hostname": f"root:{SECRET}@primary"},
        {"database.user": f"${{vault:{SECRET}:user}}"},
        {"database.url": f"jdbc:mysql://primary/shop?password={SECRET}"},
        {"schema.history.internal.kafka.bootstrap.servers": f"app:{SECRET}@kafka:9092"},
        {"schema.history.internal.producer.sasl.jaas.config": JAAS},
        {f"_column.mask.hash.SHA-256.with.salt.{SECRET}": "a.b.c"},
        {f"column.mask.hash.{SECRET}": "a.b.c"},
        {f"database.password={SECRET}": "x"},
        both(AVRO, schema_registry_url=f"https://registry?token={SECRET}"),
        both(AVRO, schema_registry_url=f"https://app:a/b,c{SECRET}@registry"),
        both(AVRO, schema_registry_url="https://registry", basic_auth_user_info=SECRET),
        both(AVRO, schema_registry_url="https://r", basic_auth_user_info=f"${{file:/{SECRET}:login}}"),
    ],
)
def test_secret_is_not_printed_wherever_it_stands(run, settings):
    assert SECRET not in str(run(settings))


def offsets(server="shop", **offset):
    return json.dumps({"offsets": [{"partition": {"server": server}, "offset": offset}]})


def test_stopped_connectors_offset_replaces_the_snapshot(run):
    imported = run({}, offsets=offsets(file="binlog.000042", pos=1337, row=1))

    assert [imported.cdc["snapshot"], imported.cdc["start-at"]] == ["never", "binlog.000042:1337"]


@pytest.mark.parametrize(
    ("text", "files", "message"),
    [
        ({}, {"offsets": offsets(file="b.1", pos=4, snapshot="INITIAL")}, "within a snapshot"),
        ({}, {"offsets": offsets("other", file="b.1", pos=4)}, "no offset for the topic prefix shop"),
        ({}, {"worker": f'a.b=required\npassword="{SECRET}";'}, "line 2: this is not a setting"),
        ({}, {"worker": f'key.converter="{JSON}"'}, "quotes would be part"),
        ({"connector.class": "io.debezium.connector.postgresql.PostgresConnector"}, {}, "a MySQL connector"),
        ({"topic.prefix": None}, {}, "topic.prefix is missing"),
        ({"table.include.list": ["a.b"]}, {}, "a list or an object"),
        (f'{{"database.password": "{SECRET}",}}', {}, "is not JSON"),
        ("[" * 5000, {}, "too deep"),
        ({"database.user": "\ud800"}, {}, "half of a character"),
    ],
    ids=range(10),
)
def test_bad_input_is_named(run, text, files, message):
    with pytest.raises(BadInput, match=message) as caught:
        run(text, **files)

    assert SECRET not in str(caught.value)
