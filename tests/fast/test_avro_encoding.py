"""The generated Avro encoders give fastavro's bytes for the records of the `debezium` format."""

import json
import random
import struct
from base64 import b64decode, b64encode
from contextlib import closing
from dataclasses import astuple, replace
from io import BytesIO

import fastavro
import pytest

from relay.binlog.jobs import recipe
from relay.binlog.rows import images
from relay.binlog.rows.decoder import RowEncoder
from relay.binlog.rows.table_map import parse_table_map
from relay.binlog.worker import Worker
from relay.core.errors import Stop
from relay.formats.avro.binary import struct_writer
from relay.formats.avro.envelope import AvroEnvelope
from relay.formats.avro.layout import LAYOUTS, TAG_SIZE
from relay.formats.avro.names import NameModes
from relay.formats.avro.schemas import avro_schema
from relay.formats.connect_schema import INT64, ConnectSchema
from relay.formats.connect_schema import struct as connect_struct
from relay.formats.envelope import Envelope, RecordOptions, SourceInfo
from relay.formats.modes import ValueModes
from relay.formats.transforms import ExcludeColumns
from tests.fast.recording import RANDOM_TABLES, SELECTED, rows_events
from tests.records import paths
from tests.support.waiting import wait_until

TABLES = ["orders", "documents", "types", *RANDOM_TABLES]
MODES = [
    ValueModes(unsigned_bigint="precise"),
    ValueModes(decimal="double", binary="hex", unsigned_bigint="precise"),
    ValueModes(decimal="string", binary="base64", unsigned_bigint="precise"),
]


@pytest.fixture(autouse=True)
def one_time(monkeypatch):
    for module in ("relay.formats.envelope", "relay.formats.avro.envelope"):
        monkeypatch.setattr(f"{module}.time_ns", lambda: 1_800_000_000_123_456_789)


def with_bytes(schema, value):
    if value is None:
        return None
    if schema.type == "struct":
        return {name: with_bytes(field, value[name]) for name, field in schema.fields}
    return b64decode(value) if schema.type == "bytes" else value


def fastavro_bytes(schema, values):
    """`values` are as JSON holds them."""
    parsed, written = fastavro.parse_schema(avro_schema(schema, NameModes())), []
    for value in values:
        fastavro.schemaless_writer(datum := BytesIO(), parsed, with_bytes(schema, value), strict=True)
        written.append(datum.getvalue())
    return written


def assert_same_records(avro, debezium):
    tag = avro[0][1][:TAG_SIZE]
    keys = fastavro_bytes(LAYOUTS[tag].key, [json.loads(key) for key, _ in debezium])
    values = iter(fastavro_bytes(LAYOUTS[tag].value, [json.loads(value) for _, value in debezium if value]))

    assert avro == [
        (key, value and tag + next(values)) for key, (_, value) in zip(keys, debezium, strict=True)
    ]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("seed", range(len(MODES)))
def test_every_path_writes_what_fastavro_writes(seed, table, monkeypatch):
    monkeypatch.setattr(images, "_ROWS_BEFORE_SPECIALISING", 1 if seed == 1 else 1000)
    events = rows_events(table)
    schema = parse_table_map(events[0].table_map)
    cells = [
        None if cell is None else bytes.fromhex(cell) for cell in json.loads(SELECTED.read_text())[table]
    ]
    others = [column.name for column in schema.columns if column not in schema.key_columns]
    excluded = frozenset(random.Random(seed).sample(others, seed * len(others) // 4))
    debezium = RecordOptions("debezium", excluded=excluded, modes=MODES[seed])
    fused = replace(debezium, format="avro")

    for avro in (fused, replace(fused, transforms=(paths.Watch([]),))):
        assert_same_records(paths.stream_records(events, avro), paths.stream_records(events, debezium))
        assert_same_records(*(paths.snapshot_records(schema, cells, each) for each in (avro, debezium)))


@pytest.mark.parametrize("transforms", [(), (ExcludeColumns(frozenset({"email"})),)])
def test_relay_knows_the_layout_of_what_only_the_second_process_has_written(transforms):
    events, options = rows_events("orders"), RecordOptions("avro", "pool", transforms=transforms)
    schema = parse_table_map(events[0].table_map)
    RowEncoder(schema, options)
    known = set(LAYOUTS)

    with closing(Worker()) as worker:
        wait_until(lambda: worker.has_started)
        worker.submit([(recipe(schema, options), [(e.type, e.body, *astuple(paths.ORIGIN)) for e in events])])
        [(keys, values)] = worker.result()

    def without_clock(records):
        return [(key, value and value[:-26]) for key, value in records]

    assert {value[:TAG_SIZE] for value in values if value} <= known
    assert without_clock(zip(keys, values, strict=True)) == without_clock(
        paths.stream_records(events, options)
    )


def integer(rng, bits):
    """Of any length, and often just where Avro needs another byte."""
    size = rng.randrange(bits)
    number = rng.choice([rng.getrandbits(size), (1 << size) - 1, 1 << min(size, bits - 2)])
    return rng.choice([number, ~number])


def size(rng):
    return rng.choice([0, 1, 63, 64, rng.randrange(300), rng.choice([5, 8191, 8192])])


SCALARS = {
    "int16": lambda rng: integer(rng, 16),
    "int32": lambda rng: integer(rng, 32),
    "int64": lambda rng: integer(rng, 64),
    "float": lambda rng: struct.unpack("f", struct.pack("f", rng.uniform(-1e9, 1e9)))[0],
    "double": lambda rng: rng.choice([0.0, -0.0, rng.uniform(-1e300, 1e300)]),
    "boolean": lambda rng: rng.random() < 0.5,
    "string": lambda rng: rng.choice("a\0é日😀") * size(rng),
    "bytes": lambda rng: b64encode(rng.randbytes(size(rng))).decode(),
}


def random_struct(rng, name, depth):
    fields = {}
    for number in range(rng.randint(1, 12)):
        kind = rng.choice([*SCALARS, "array", "map", *["struct"] * depth])
        if kind == "struct":
            field = random_struct(rng, f"{name}.n{number}", depth - 1)
        elif kind in SCALARS:
            field = ConnectSchema(kind, default=rng.choice([None, SCALARS[kind](rng)]))
        else:
            field = ConnectSchema(kind, items=ConnectSchema(rng.choice(["float", "string", "int64"])))
        fields[f"f{number}"] = replace(field, optional=rng.random() < 0.5)
    return connect_struct(name, **fields)


def random_value(rng, schema):
    if schema.optional and rng.random() < 0.3:
        return None
    if schema.type == "struct":
        return {name: random_value(rng, field) for name, field in schema.fields}
    if schema.items:
        items = [random_value(rng, schema.items) for _ in range(rng.choice([0, 1, 3]))]
        return items if schema.type == "array" else {f"é{index}": item for index, item in enumerate(items)}
    return SCALARS[schema.type](rng)


@pytest.mark.parametrize("seed", range(20))
def test_any_struct_is_written_as_fastavro_writes_it(seed):
    rng = random.Random(seed)
    schema = random_struct(rng, "test.Value", depth=2)
    values = [random_value(rng, schema) for _ in range(40)]

    assert list(map(struct_writer(schema), values)) == fastavro_bytes(schema, values)


def test_any_source_is_written_as_fastavro_writes_it():
    rng, schema = random.Random(1), parse_table_map(rows_events("orders")[0].table_map)
    avro, plain = AvroEnvelope(schema, RecordOptions("avro")), Envelope(schema, RecordOptions())
    sources = [
        SourceInfo(
            abs(integer(rng, 54)),
            abs(integer(rng, 33)),
            rng.choice([None, "3e11fa47:5", "x" * 70]),
            "binlög.000002",
            abs(integer(rng, 40)),
            rng.choice([None, abs(integer(rng, 33))]),
        )
        for _ in range(500)
    ]

    expected = fastavro_bytes(avro.layout.value, [json.loads(plain.truncate(each)) for each in sources])

    assert [avro.truncate(each)[TAG_SIZE:] for each in sources] == expected


def test_no_value_starts_as_json_does():
    schema = parse_table_map(rows_events("orders")[0].table_map)
    envelopes = (AvroEnvelope(schema, RecordOptions("avro", prefix=f"p{number}")) for number in range(20))

    assert {each.truncate(SourceInfo())[0] for each in envelopes} == {0xFF}


def test_unsigned_bigint_beyond_a_long_stops_rather_than_turn_negative():
    write = struct_writer(connect_struct("test.Value", hash=INT64))

    with pytest.raises(Stop, match=r"Column hash holds a BIGINT UNSIGNED .* --unsigned-bigint-mode precise"):
        write({"hash": 2**63})
