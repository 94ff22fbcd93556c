"""Masks, and the options for masks, filters and functions, without a server."""

import asyncio
import hashlib
import json
import pickle
import random
import sys
from dataclasses import replace

import pytest

from relay.binlog.rows.table_map import parse_table_map
from relay.cdc.snapshot.sealed_keys import seal, unseal
from relay.cli.wiring.privacy_options import privacy_from
from relay.core import advice
from relay.core.errors import BadInput, Stop
from relay.core.redact import for_status
from relay.formats.envelope import RecordOptions
from relay.formats.fused_masks import fused_masks
from relay.formats.masks import MaskColumns
from relay.formats.modes import ValueModes
from relay.formats.user_transform import UserTransform
from relay.model.changes import ChangeBatch, RowChange
from relay.model.masks import Mask
from relay.model.schema import Column, KeyPart, TableSchema
from tests.fast.recording import RANDOM_TABLES, SELECTED, rows_events
from tests.records import paths

MASKS = [Mask("mask", 3), Mask("truncate", 2), *(Mask("hash", 0, each, "MD5") for each in ("hmac", "v1"))]
PEOPLE = TableSchema(
    "shop",
    "people",
    (Column("mail", "varchar", False, length=99, collation="utf8mb4_bin"), Column("age", "tinyint")),
    (KeyPart("mail", 5),),
)


def privacy(**given):
    names = ("mask_column", "truncate_column", "hash_column", "filter", "transform")
    return privacy_from("shop", dict.fromkeys(names, ()) | {"hash_salt_file": None} | given)


def random_masks(schema, chance):
    masks = []
    for column in schema.columns:
        one = (column.name, chance.choice(MASKS))
        try:
            if fused_masks(schema, RecordOptions(transforms=(MaskColumns((one,)),))):
                masks.append(one)
        except Stop:
            continue
    return MaskColumns(tuple(masks), b"salt")


@pytest.mark.parametrize("format", ["json", "debezium", "avro"])
@pytest.mark.parametrize("table", ["orders", "types", *RANDOM_TABLES])
def test_fused_code_masks_as_the_plain_path_does(table, format, monkeypatch):
    for module in ("relay.formats.envelope", "relay.formats.avro.envelope"):
        monkeypatch.setattr(f"{module}.time_ns", lambda: 1_800_000_000_123_456_789)
    schema = parse_table_map(rows_events(table)[0].table_map)
    masks = random_masks(schema, random.Random(table + format))
    options = RecordOptions(format, transforms=(masks,), modes=ValueModes(unsigned_bigint="precise"))
    cells = [
        cell if cell is None else bytes.fromhex(cell) for cell in json.loads(SELECTED.read_text())[table]
    ]

    def records(options):
        found = paths.stream_records(rows_events(table), options)
        found = [*found, *paths.snapshot_records(schema, cells, options)]
        # A snapshot's fused code passes on MySQL's spelling of a DOUBLE.
        return found if format == "avro" else [(key, value and json.loads(value)) for key, value in found]

    fused = records(options)
    plain = records(replace(options, transforms=(paths.Watch([]), *options.transforms)))

    assert fused == plain
    assert pickle.loads(pickle.dumps(options)) == options


def test_hashed_key_is_whole_although_the_source_indexes_a_prefix():
    published = MaskColumns((("mail", Mask("hash", 0, "hmac", "SHA-256")),)).schema(PEOPLE)

    assert (published.key, published.key_columns[0].length) == ((KeyPart("mail"),), 64)


def test_sealed_key_opens_only_with_its_salt():
    sealed = seal(["ann@example.org", 1], "salt")

    assert [unseal(sealed, "salt"), unseal(sealed, "other"), unseal([1], "salt")] == [
        ["ann@example.org", 1],
        None,
        None,
    ]


@pytest.mark.parametrize("saved", [b"%b", b"%b\r\n", b"\xef\xbb\xbf%b\n\n"])
def test_salt_file_gives_the_same_hashes_however_it_was_saved(tmp_path, saved):
    (file := tmp_path / "salt").write_bytes(saved % b"pepper")
    found = privacy(hash_column=["/shop\\.people\\.ma(il|=x)/=v2:sha-256"], hash_salt_file=str(file))

    [masks] = found.transforms(PEOPLE, ())

    assert masks.converters(PEOPLE)["mail"]("ann") == hashlib.sha256(b"pepperann").hexdigest()
    assert "pepper" not in repr((found, masks, found.shared()))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"mask_column": ["mail"]}, "is not TABLE.COLUMN"),
        ({"mask_column": ["t.a=1,t.b=2"]}, "repeat the option"),
        ({"mask_column": ["t.a=-1"]}, "needs a length"),
        ({"truncate_column": ["t.a"]}, "Write it as t.a=4"),
        ({"hash_column": ["t.a"]}, "needs a secret salt"),
        ({"hash_column": ["t.a=crc32"]}, "unknown method"),
        ({"filter": ["at > '10:00'"]}, "lacks its table"),
        ({"filter": ["t: a = b"]}, "The --filter of t may only compare"),
        ({"transform": ["t=nowhere:f"]}, "cannot be loaded"),
    ],
)
def test_bad_option_is_named(given, words):
    with pytest.raises(BadInput, match=words):
        privacy(**given)


@pytest.mark.parametrize("given", ["t.a=pepper", "t.a=v2:SHA-256:pepper=="])
def test_salt_in_place_of_the_method_is_not_repeated(given, monkeypatch):
    monkeypatch.setenv("RELAY_HASH_SALT", "a salt that is long enough")

    with pytest.raises(BadInput, match="--hash-column") as refusal:
        privacy(hash_column=[given])

    assert "pepper" not in str(refusal.value)


def test_truncation_of_many_columns_does_not_lift_a_mask_or_a_hash(monkeypatch):
    monkeypatch.setenv("RELAY_HASH_SALT", "a salt that is long enough")
    found = privacy(truncate_column=["t.*=1000"], mask_column=["t.a"], hash_column=["t.b"])

    masks = found.masks_of(("shop", "t"), "abc")

    assert [each.kind for each in masks.values()] == ["mask", "hash", "truncate"]


def test_status_hides_the_conditions_in_a_printed_command(monkeypatch):
    options = {"--filter": ["t: mail <> 'CLEAR a' AND b", "t:id=4711"], "--name": "shop"}
    monkeypatch.setattr(advice, "_given", advice._Invocation("cdc", options))

    status = for_status(f"The --filter of t is wrong. Run {advice.again()}.")

    assert status == "The --filter of t is wrong. Run `relay cdc --filter '***' --filter '***' --name shop`."


def cancelled(_table, row):
    raise asyncio.CancelledError(row["mail"])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda _, row: row | {"mail": "CLEAR other"}, "changed mail, a part of the key"),
        (lambda _, row: row | {"age": "CLEAR"}, "gave age a bad value. The column takes an int from"),
        (lambda _, row: {"mail": row["mail"]}, "a dict of just the columns"),
        (lambda _, row: True, "must return None, or a dict"),
        (lambda _, row: row[row["mail"]], "raised KeyError at"),
        (lambda _, row: sys.exit(row["mail"]), "raised SystemExit at"),
        (cancelled, "raised CancelledError at"),
    ],
)
def test_function_that_goes_wrong_stops_the_relay_and_no_value_is_quoted(function, words):
    batch = ChangeBatch(PEOPLE, [RowChange(None, {"mail": "CLEAR", "age": 1})])

    with pytest.raises(Stop, match=words) as stop:
        UserTransform("m:f", function).apply(batch)

    assert "CLEAR" not in f"{stop.value} {stop.value.__context__}"
