"""Avro, beside real Debezium with Confluent's AvroConverter. The registry is the stand-in.

Confluent publishes nothing on Maven Central. Apache Pulsar publishes a copy of its converter, version 7.0.1.
"""

import hashlib
import json
import pickle
import re
import shutil
from copy import deepcopy
from dataclasses import replace
from difflib import unified_diff
from io import BytesIO
from zipfile import ZipFile

import fastavro
import pytest

from scripts.servers.cache import jars
from scripts.servers.debezium import VERSION, Debezium
from tests.debezium.column_types import DEFAULTS, TIMES_OF_DAY, every_type
from tests.debezium.harness import CACHE, NAME, Case
from tests.support.registry import Registry

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

JARS = ["org.apache.pulsar:kafka-connect-avro-converter-shaded:2.10.2", "com.google.guava:guava:30.1.1-jre"]
CONVERTER = "org.apache.pulsar.kafka.shade.io.confluent.connect.avro.AvroConverter"
PARTS = ("key", "value")
# Debezium leaves a string's escapes in its default, and misreads a hexadecimal one.
MISREAD_DEFAULTS = {
    f"c{index}" for index, kind in enumerate(DEFAULTS) if re.search(r"DEFAULT.*(''s|\\|x'c)", kind)
}
# The two read different servers at different times, and Debezium marks a snapshot's first and last rows.
UNEQUAL = ("ts_ms", "ts_us", "ts_ns", "version", "server_id", "gtid", "file", "pos", "thread", "snapshot")


@pytest.fixture(scope="module")
def with_converter(peer, kafka, tmp_path_factory):
    """Gives the peer a worker that has the converter."""
    directory = tmp_path_factory.mktemp("connect")
    plugin = shutil.copytree(jars("avro-converter", JARS, ["*"]), directory / "plugins" / "avro")
    with ZipFile(plugin / "manifest.jar", "w") as jar:
        jar.writestr("META-INF/services/org.apache.kafka.connect.storage.Converter", CONVERTER)
    with Debezium(directory, kafka, f"{peer.name}-avro") as worker, pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(peer), "worker", worker)
        yield


@pytest.fixture
def assert_equal(comparison, request):
    def debeziums(case):
        """Its records and what it has registered, kept as the harness keeps those of JSON."""
        inputs = repr([VERSION, JARS, case.tables, case.changes, case.connector])
        file = CACHE / f"avro-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.pickle"
        if not file.exists():
            request.getfixturevalue("with_converter")
            with Registry() as registry:
                converter = {"converter": CONVERTER, "converter.schema.registry.url": registry.url}
                both = {f"{part}.{name}": value for part in PARTS for name, value in converter.items()}
                records = comparison.peer.records(replace(case, connector={**case.connector, **both}))
            file.write_bytes(pickle.dumps((records, registry.schemas, registry.subjects)))
        registry = Registry()
        records, registry.schemas, registry.subjects = pickle.loads(file.read_bytes())
        return records, registry

    def compare(case):
        expected, theirs = debeziums(case)
        with Registry() as ours:
            options = [*case.options, "--format", "avro", "--schema-registry", ours.url]
            found = comparison.relay_records(replace(case, options=options))
        assert sorted(found) == sorted(expected) != []
        differences = []
        for topic in expected:
            sides = (lines(topic, expected[topic], theirs), lines(topic, found[topic], ours))
            differences += unified_diff(*sides, f"Debezium's {topic}", "ours", n=6, lineterm="")
        assert not differences, "\n".join(differences)

    return compare


def lines(topic, records, registry):
    registered = [line for part in PARTS for line in schemas(registry, topic, part)]
    assert registered
    return registered + json.dumps(decoded(records, registry), indent=0, default=repr).splitlines()


def schemas(registry, topic, part):
    """Each version's lines, since a registry gives the same id only to the same text."""
    pattern = re.escape(f"{topic}-{part}").replace(NAME, r"(\w+)")
    return [
        line
        for subject in list(registry.subjects)
        if (found := re.fullmatch(pattern, subject))
        for schema in registry.versions(subject)
        for line in json.dumps(without_misread_defaults(topic, schema), indent=0)
        .replace(found[1], NAME)
        .splitlines()
    ]


def without_misread_defaults(topic, schema):
    if topic.endswith("_defaults") and schema["name"] == "Envelope":
        schema = deepcopy(schema)
        row = schema["fields"][0]["type"][1]
        row["fields"] = [each for each in row["fields"] if each["name"] not in MISREAD_DEFAULTS]
    return schema


def decoded(records, registry):
    """A key stays bytes, which choose its partition."""
    rows = [(key and key[5:], value and datum(value, registry), headers) for key, value, headers in records]
    return sorted(rows, key=lambda row: row[0] or b"")


def datum(value, registry):
    schema = json.dumps(registry.schemas[int.from_bytes(value[1:5]) - 1]).replace("logicalType", "ignored")
    change = fastavro.schemaless_reader(BytesIO(value[5:]), json.loads(schema))
    # This version of the converter always writes a field's default in place of NULL.
    fields = json.loads(schema)["fields"]
    row_fields = fields[0]["type"][1]["fields"] if "source" in change else fields
    for row in filter(None, [change["before"], change["after"]] if "source" in change else [change]):
        row |= {each["name"]: each.get("default") for each in row_fields if row[each["name"]] is None}
    for block in [change, change["source"]] if "source" in change else []:
        block |= {name: None for name in UNEQUAL if name in block}
    return change


def test_every_type_and_default_equals_debeziums(assert_equal):
    options = ["--unsigned-bigint-mode", "precise"]
    assert_equal(Case(*every_type(), {"bigint.unsigned.handling.mode": "precise"}, options))


def test_connects_own_time_types_equal_debeziums(assert_equal):
    modes = {
        "time.precision.mode": "connect",
        "decimal.handling.mode": "double",
        "binary.handling.mode": "hex",
    }
    options = ["--time-mode", "connect", "--decimal-mode", "double", "--binary-mode", "hex"]
    assert_equal(Case(*every_type(TIMES_OF_DAY), modes, options))


@pytest.mark.parametrize("mode", ["avro", "avro_unicode"])
def test_adjusted_names_equal_debeziums(assert_equal, mode):
    columns = "`1st id` INT PRIMARY KEY, `net-price` INT, `größe` INT, `a.b` INT, snake_case INT, _id INT"
    tables = [f"CREATE TABLE `2nd_lines` ({columns})", "INSERT INTO `2nd_lines` VALUES (1,2,3,4,5,6)"]
    connector = {"schema.name.adjustment.mode": mode, "field.name.adjustment.mode": mode}
    options = ["--schema-name-mode", mode, "--field-name-mode", mode]
    assert_equal(Case(tables, ["UPDATE `2nd_lines` SET _id = 7"], connector, options))


def test_schemas_evolve_as_debeziums_do(assert_equal):
    statements = [
        "ADD optional VARCHAR(9)",
        "ADD required INT NOT NULL DEFAULT 5, ADD flag BOOLEAN NOT NULL DEFAULT TRUE",
        "ALTER required SET DEFAULT 6",
        "MODIFY n BIGINT NOT NULL",
        "DROP optional",
        "MODIFY n BIGINT NULL",
    ]
    changes = []
    for number, statement in enumerate(statements, 2):
        changes += [f"ALTER TABLE t {statement}", f"INSERT INTO t (id, n) VALUES ({number}, 0)"]
    tables = ["CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO t VALUES (1, 1)"]
    assert_equal(Case(tables, changes))


def test_flat_records_equal_debeziums(assert_equal):
    connector = {
        "transforms": "flat",
        "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.flat.delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "transforms.flat.add.fields": "op,table",
    }
    options = [
        "--flatten",
        "--flat-deletes",
        "rewrite-with-tombstone",
        "--add-field",
        "op",
        "--add-field",
        "table",
    ]
    tables = [
        "CREATE TABLE t (id INT PRIMARY KEY, total DECIMAL(6,2) DEFAULT 1, picture BLOB, place POINT)",
        "INSERT INTO t VALUES (1, 1.5, x'ff00', POINT(1, 2))",
    ]
    changes = ["INSERT INTO t (id) VALUES (2)", "UPDATE t SET total = 3", "DELETE FROM t WHERE id = 1"]
    assert_equal(Case(tables, changes, connector, options))
