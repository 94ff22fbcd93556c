"""Confluent's Java client and Avro's Java library, both from a jar of Flink's, read what the relay writes."""

import subprocess

import pytest

from relay.kafka.avro_reader import AvroReader
from relay.kafka.registry import RegistryAccess, SchemaRegistry
from scripts.servers.cache import jars, java_home
from scripts.servers.kafka import class_path
from tests.debezium.column_types import every_type
from tests.support.registry import Registry

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# It prints each record's datum, and that datum as Java writes it again.
PROGRAM = """
import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.*;
import org.apache.flink.avro.shaded.org.apache.avro.Schema;
import org.apache.flink.avro.shaded.org.apache.avro.generic.*;
import org.apache.flink.avro.shaded.org.apache.avro.io.*;

public class Read {
    public static void main(String[] arguments) throws Exception {
        var login = Map.of("basic.auth.credentials.source", "USER_INFO", "basic.auth.user.info", "al:pw");
        var registry = new CachedSchemaRegistryClient(arguments[0], 100, login);
        for (var line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            var record = HexFormat.of().parseHex(line);
            var schema = (Schema) registry.getSchemaById(ByteBuffer.wrap(record).getInt(1)).rawSchema();
            var decoder = DecoderFactory.get().binaryDecoder(record, 5, record.length - 5, null);
            GenericRecord datum = new GenericDatumReader<GenericRecord>(schema).read(null, decoder);
            var again = new ByteArrayOutputStream();
            var encoder = EncoderFactory.get().directBinaryEncoder(again, null);
            new GenericDatumWriter<GenericRecord>(schema).write(datum, encoder);
            var op = datum.hasField("op") ? datum.get("op") : "key";
            System.out.println(op + " " + HexFormat.of().formatHex(again.toByteArray()));
        }
    }
}
"""


def test_java_reads_every_type_and_writes_the_same_bytes(cdc, db, tmp_path):
    tables, changes = every_type()
    db.execute_all("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', NAMES utf8mb4", *tables)
    (program := tmp_path / "Read.java").write_text(PROGRAM)
    flink = jars("flink-avro", ["org.apache.flink:flink-sql-avro-confluent-registry:1.20.0"], ["*"])
    cdc.relay.env["RELAY_SCHEMA_REGISTRY_PASSWORD"] = "pw"
    with Registry(login=("al", "pw")) as registry:
        options = ["--format", "avro", "--schema-registry", registry.url, "--schema-registry-user", "al"]
        cdc.drain(*options)
        db.execute_all(*changes)
        cdc.drain(*options)
        published = [each for topic in cdc.topics.names(cdc.topic("")) for each in cdc.topics.read(topic)]
        records = [part for each in published for part in (each.key, each.value) if part]

        java = subprocess.run(
            [java_home() / "bin" / "java", "-cp", f"{flink}/*:{class_path()}", program, registry.url],
            input="\n".join(map(bytes.hex, records)),
            capture_output=True,
            text=True,
            timeout=300,
        )

        read = AvroReader(SchemaRegistry(RegistryAccess((registry.url,), "al", "pw"))).read
        expected = [f"{read(record).get('op', 'key')} {record[5:].hex()}" for record in records]
    assert java.stdout.splitlines() == expected, java.stderr
    assert {line.split()[0] for line in expected} == {"key", "r", "c", "u", "d"}
