"""Holds the fused JSON code equal to the plain path of rows, transforms and a format."""

import json
from dataclasses import dataclass, replace

from relay.binlog.rows.decoder import RowEncoder
from relay.binlog.rows.table_map import parse_table_map
from relay.formats.envelope import SourceInfo
from relay.formats.snapshot import SnapshotEncoder

ORIGIN = SourceInfo(
    1_700_000_000_123_456, 7, "3e11fa47-71ca-11e1-9e33-c80aa9429562:5", "binlog.000002", 44, 9
)
NULL = b"\xffno value"


@dataclass(frozen=True)
class Watch:
    """A transform that changes nothing. Its `seen` proves that the plain path ran."""

    seen: list

    def schema(self, schema):
        return schema

    def apply(self, batch):
        self.seen.append(batch)
        return batch

    def __hash__(self):
        return id(self.seen)


def without_clock(records):
    """Drops the relay's own time, which ends each value."""
    return [(key, value and value.rpartition(b',"ts_ms":')[0] + b"}") for key, value in records]


def stream_records(events, options, encoders=None):
    keys, values, encoders = [], [], {} if encoders is None else encoders
    for event in events:
        if event.table_map not in encoders:
            encoders[event.table_map] = RowEncoder(parse_table_map(event.table_map), options)
        # Padded, as it is in the stream's buffer.
        data = b"\xee" * 5 + event.body + b"\xee" * 9
        encoders[event.table_map].append(event.type, data, 5, len(data) - 9, ORIGIN, keys, values)
    return list(zip(keys, values, strict=True))


def snapshot_records(schema, cells, options):
    """`cells` has every column's value, with its JSON types. The encoder gets what it would select."""
    encoder = SnapshotEncoder(schema, options)
    wanted = []
    for index, cell in enumerate(cells):
        column = schema.columns[index % len(schema.columns)]
        if cell and column.type == "json" and not encoder.needs_json_types:
            cell = cell.partition(b"\0")[0]
        if column in encoder.schema.columns:
            wanted.append(NULL if cell is None else cell)
    chunk = encoder.encode(wanted, NULL)
    return list(zip(chunk.keys, chunk.values(ORIGIN), strict=True))


def assert_stream_paths_agree(events, options):
    watch = Watch([])
    plain = stream_records(events, replace(options, transforms=(watch,)))

    assert len(watch.seen) == len(events)
    assert without_clock(plain) == without_clock(stream_records(events, options))


def assert_snapshot_paths_agree(schema, cells, options):
    watch = Watch([])
    plain = snapshot_records(schema, cells, replace(options, transforms=(watch,)))

    def parsed(records):
        # The fused code passes on MySQL's text of a DOUBLE, which has 1e20 for 1e+20.
        return [(key, repr(json.loads(value))) for key, value in without_clock(records)]

    assert [len(batch.changes) for batch in watch.seen] == [len(cells) // len(schema.columns)]
    assert parsed(plain) == parsed(snapshot_records(schema, cells, options))
