"""Stream and snapshot share one path of rows, transforms and a format, and the fused code equals it."""

import json
import pickle
import random
from dataclasses import dataclass, replace

import pytest

from relay.binlog.rows.decoder import RowDecoder, RowEncoder
from relay.binlog.rows.table_map import parse_table_map
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions
from relay.formats.pipeline import RecordPipeline
from relay.formats.transforms import ExcludeColumns
from relay.model.changes import ChangeBatch, RowChange
from tests.fast.recording import RANDOM_TABLES, SELECTED, rows_events
from tests.records import paths

TABLES = ["orders", "documents", "types", *RANDOM_TABLES]


def schema_of(table):
    return parse_table_map(rows_events(table)[0].table_map)


def cells_of(table):
    return [None if cell is None else bytes.fromhex(cell) for cell in json.loads(SELECTED.read_text())[table]]


def images(records):
    changes = (value and json.loads(value) for _, value in records)
    return [change and (change["op"], change["before"], change["after"]) for change in changes]


@dataclass(frozen=True)
class MarkEmail:
    """Unlike a real mask, it shows how often it was applied to a value."""

    def schema(self, schema):
        return schema

    def apply(self, batch):
        def marked(row):
            return row and row | {"email": f"<{row['email']}>"}

        return replace(batch, changes=[RowChange(marked(b), marked(a), n) for b, a, n in batch.changes])


@dataclass(frozen=True)
class DropOrder:
    id: int

    def schema(self, schema):
        return schema

    def apply(self, batch):
        kept = [change for change in batch.changes if (change.before or change.after)["id"] != self.id]
        return replace(batch, changes=kept)


@pytest.mark.parametrize("format", ["json", "debezium"])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("seed", range(2))
def test_fused_code_gives_the_records_of_the_plain_path(seed, table, format):
    rng, schema = random.Random(seed), schema_of(table)
    others = [column.name for column in schema.columns if column not in schema.key_columns]
    options = RecordOptions(format, excluded=frozenset(rng.sample(others, seed * len(others) // 2)))

    paths.assert_stream_paths_agree(rows_events(table), options)
    paths.assert_snapshot_paths_agree(schema, cells_of(table), options)


@pytest.mark.parametrize("format", ["json", "debezium"])
def test_paths_agree_on_a_table_without_a_key(format):
    paths.assert_stream_paths_agree(rows_events("notes"), RecordOptions(format))


def test_transform_meets_each_image_of_an_update_once():
    records = paths.stream_records(rows_events("orders")[1:2], RecordOptions(transforms=(MarkEmail(),)))

    assert [(before["email"], after["email"]) for _, before, after in images(records)] == [
        ("<a@example.com>", "<a@example.com>"),
        ("<b@example.com>", "<b@example.com>"),
    ]


def test_dropped_row_still_counts_and_the_others_keep_their_numbers():
    insert, keys, values = rows_events("orders")[0], [], []
    encoder = RowEncoder(schema_of("orders"), RecordOptions(transforms=(DropOrder(2),)))

    count = encoder.append(insert.type, insert.body, 0, len(insert.body), paths.ORIGIN, keys, values)

    assert (count, keys) == (3, [b'{"id":1}', b'{"id":3}'])
    assert [json.loads(value)["source"]["row"] for value in values] == [0, 2]


def test_snapshot_takes_the_same_transforms_in_order():
    options = RecordOptions(transforms=(DropOrder(4), MarkEmail(), ExcludeColumns(frozenset({"total"}))))

    records = paths.snapshot_records(
        schema_of("orders"), cells_of("orders"), pickle.loads(pickle.dumps(options))
    )

    assert [key for key, _ in records] == [b'{"id":1}', b'{"id":5}']
    assert images(records) == [
        ("r", None, {"id": 1, "email": "<a@example.com>"}),
        ("r", None, {"id": 5, "email": "<None>"}),
    ]


def test_excluded_column_is_left_out_of_rows_that_were_read_whole():
    delete, schema = rows_events("orders")[3], schema_of("orders")
    batch = RowDecoder(schema).decode(delete.type, delete.body, 0, len(delete.body))
    pipeline = RecordPipeline(schema, RecordOptions(excluded=frozenset({"email"})))

    records = zip(*pipeline.encode(batch, paths.ORIGIN), strict=True)

    assert images(records) == [("d", {"id": 2, "total": "9.00"}, None), None]
    assert batch.changes[0].before["email"] == "b@example.com"


def test_rows_from_elsewhere_become_ordinary_records():
    schema, row = schema_of("orders"), {"id": 1, "email": "a", "total": "1.28"}
    batch = ChangeBatch(schema, [RowChange(row, row | {"email": None})])

    keys, values = RecordPipeline(schema, RecordOptions("debezium")).encode(batch, paths.ORIGIN)

    assert keys == [b'{"id":1}']
    assert images(zip(keys, values, strict=True)) == [
        ("u", {"id": 1, "email": "a", "total": "AIA="}, {"id": 1, "email": None, "total": "AIA="})
    ]


def test_no_transform_may_exclude_part_of_the_key():
    with pytest.raises(Stop, match="part of the key"):
        RecordPipeline(schema_of("orders"), RecordOptions(transforms=(ExcludeColumns(frozenset({"id"})),)))
