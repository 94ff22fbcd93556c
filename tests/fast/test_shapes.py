"""Shapes, transaction counts and topic names, without a server."""

import json
import random
from itertools import product, starmap
from typing import get_args

import pytest

from relay.cdc.shapes import KeyColumns
from relay.cdc.topic_routing import Rewrite, TopicRouting
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.formats.flat import AddedField, FlatDeletes, Flattening
from relay.formats.pipeline import RecordPipeline
from relay.formats.reshaper import Reshaper
from relay.formats.shape import Shape, json_with_schema, plain_json
from relay.formats.transaction_metadata import TransactionCounter
from relay.model.changes import ChangeBatch, RowChange
from relay.model.schema import Column, KeyPart, TableSchema

TEXT = "utf8mb4_bin"
COLUMNS = (
    Column("id", "int", nullable=False),
    Column("after", "varchar", length=40, collation=TEXT),
    Column("seen", "timestamp", scale=3),
)
ORDERS = TableSchema("shop", "orders", COLUMNS, (KeyPart("id"),))
OPTIONS = RecordOptions("debezium")
SOURCE = SourceInfo(1_000_000, 1, None, "binlog.000001", 100, 7)


def row(number, text="a", seen="2024-05-01T10:00:00.100Z"):
    return {"id": number, "after": text, "seen": seen}


def encoded(*changes, schema=ORDERS, is_snapshot=False):
    numbered = [RowChange(*change, number) for number, change in enumerate(changes)]
    return RecordPipeline(schema, OPTIONS).encode(ChangeBatch(schema, numbered, is_snapshot), SOURCE)


def reshaper(shape, schema=ORDERS, format=plain_json):
    return Reshaper(schema, OPTIONS, shape, format, "topic", "topic")


def parsed(records):
    return [tuple(each and json.loads(each) for each in pair) for pair in zip(*records[:2], strict=True)]


@pytest.mark.parametrize("format", [plain_json, json_with_schema])
@pytest.mark.parametrize("schema", [ORDERS, TableSchema("shop", "log", COLUMNS)], ids=["keyed", "keyless"])
def test_records_are_the_same_whether_they_are_parsed_or_not(format, schema):
    chance = random.Random(16)

    def any_row():
        return row(chance.randrange(3), chance.choice([None, "é", '","after":{"op":"d"}', "\\"]))

    changes = [chance.choice([(None, any_row()), (any_row(), None), (any_row(),) * 2]) for _ in range(20)]
    records = encoded(*changes, (row(1), row(2)), schema=schema)
    added = tuple(map(AddedField.parse, ["op", "ts_ms", "source.ts_ms", "gtid", "table:100%"]))
    flattenings = [None, *starmap(Flattening, product(get_args(FlatDeletes), [(), added[:1], added]))]
    for flattening, tombstones, field in product(flattenings, [True, False], [None, ("shard", "a")]):
        each = reshaper(Shape(flattening, tombstones, key_field=field), schema, format)
        cut, written = each.reshape(*records), each.write(each.events(*records))

        assert ([*cut.keys], [*cut.values]) == ([*written.keys], [*written.values])


@pytest.mark.parametrize(
    ("deletes", "expected"),
    [
        ("tombstone", [None]),
        ("drop", []),
        ("rewrite", [row(1) | {"__deleted": "true"}]),
        ("rewrite-with-tombstone", [row(1) | {"__deleted": "true"}, None]),
    ],
)
def test_flat_delete_follows_its_mode(deletes, expected):
    records = reshaper(Shape(Flattening(deletes))).reshape(*encoded((row(1), None)))

    assert parsed(records) == [({"id": 1}, value) for value in expected]


def test_flat_record_gets_added_fields_and_its_tombstone_gets_the_headers():
    added = tuple(map(AddedField.parse, ["op", "source.ts_ms", "table:origin"]))

    records = reshaper(Shape(Flattening(fields=added, headers=added))).reshape(*encoded((row(1), row(2))))

    more = {"__op": "c", "__source_ts_ms": 1000, "origin": "orders"}
    assert parsed(records) == [({"id": 1}, None), ({"id": 2}, row(2) | more)]
    assert records.headers == [
        [("__op", op), ("__source_ts_ms", b"1000"), ("origin", b"orders")] for op in (b"d", b"c")
    ]


def test_only_a_change_of_the_chosen_key_is_a_delete_and_a_create():
    changes = encoded((row(1, "a"), row(2, "a")), (row(2, "a"), row(2, "b")))

    records = parsed(reshaper(Shape(key_columns=("AFTER",))).reshape(*changes))

    assert [(key["after"], value and value["op"]) for key, value in records] == [
        ("a", "u"),
        ("a", "d"),
        ("a", None),
        ("b", "c"),
    ]
    assert (records[0][1]["before"], records[0][1]["after"]) == (row(1), row(2))


@pytest.mark.parametrize("seen", ["2024-05-01T10:00:00.100Z", "2024-05-01T10:00:00.000Z", None])
def test_chosen_key_is_the_same_in_a_snapshot_and_in_the_stream(seen):
    each = reshaper(Shape(key_columns=("seen",)))

    for is_snapshot in (True, False):
        [(key, _)] = parsed(each.reshape(*encoded((None, row(1, seen=seen)), is_snapshot=is_snapshot)))
        assert key == {"seen": seen}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (Shape(key_columns=("code",)), "--key-columns names code, but shop.orders has no such column"),
        (Shape(key_field=("id", "x")), "Choose another --merge-key-field"),
        (Shape(Flattening(fields=(AddedField.parse("op:seen"),))), "shop.orders has a column named seen"),
    ],
)
def test_shape_that_does_not_fit_its_table_stops(shape, message):
    with pytest.raises(Stop, match=message):
        reshaper(shape)


def test_transactions_without_gtids_are_told_apart():
    def change(position, commit_us):
        place = {"gtid": None, "thread": 7, "ts_us": commit_us, "ts_ms": 0, "file": "b.1", "pos": position}
        return {"op": "c", "source": place | {"db": "shop", "table": "orders"}}

    counter, changes = TransactionCounter(), [change(10, 1), change(20, 1), change(30, 2)]

    for each in changes:
        counter.count(each)

    assert [tuple(each["transaction"].values()) for each in changes] == [
        ("file=b.1,pos=10", 1, 1),
        ("file=b.1,pos=10", 2, 2),
        ("file=b.1,pos=30", 1, 1),
    ]
    boundaries = [(each["status"], each["event_count"]) for each in counter.take_boundaries()]
    assert boundaries == [("BEGIN", None), ("END", 2), ("BEGIN", None)]


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        (r"cdc\.shop\.(.*)=>$1", "orders"),
        (r"(?P<start>.*)\.orders => ${start}_x", "cdc.shop_x"),
        (r"(.*)=>$0.$10", "cdc.shop.orders.cdc.shop.orders0"),
        (r"cdc\.(x)?(.*)=>$1$2", "shop.orders"),
        (r"shop=>other", "cdc.shop.orders"),
    ],
)
def test_route_replaces_a_name_that_matches_as_a_whole(route, expected):
    assert TopicRouting(routes=(Rewrite.parse(route),)).destination("cdc.shop.orders") == expected


@pytest.mark.parametrize("topic", ["relay.cdc-shop.position", "__consumer_offsets", "a b", "a/b", "$1"])
def test_route_to_a_reserved_or_illegal_name_stops(topic):
    with pytest.raises(Stop, match=r"The records of cdc\.shop\.orders would go to"):
        TopicRouting(routes=(Rewrite.parse(f"().*=>{topic}"),)).destination("cdc.shop.orders")


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (Rewrite.parse, "orders", "REGEX=>REPLACEMENT"),
        (Rewrite.parse, "(=>x", "not a regular expression"),
        (Rewrite.parse, "(.*)=>$2", "has no group 2"),
        (Rewrite.parse, r"(.*)=>\1", r"write \$1 for a group"),
        (KeyColumns.parse, "orders", "TABLE:COLUMN"),
        (KeyColumns.parse, "orders:a,A", "no column twice"),
        (AddedField.parse, "source.lsn", "no field 'source.lsn'. Choose one of op, "),
    ],
)
def test_bad_value_is_explained(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)
