"""The row decoder, on a recorded binlog."""

import pytest

from relay.binlog.rows.decoder import PARTIAL_UPDATE, RowDecoder
from relay.binlog.rows.table_map import parse_table_map
from relay.core.errors import Stop
from relay.model.schema import COLUMN_TYPES, GEOMETRY_TYPES
from tests.fast.record_binlog import SHORT_SAMPLES
from tests.fast.recording import rows_events
from tests.records.samples import sample_rows


def changes(table, excluded=frozenset()):
    found = []
    for event in rows_events(table):
        decoder = RowDecoder(parse_table_map(event.table_map), excluded)
        found += decoder.decode(event.type, event.body, 0, len(event.body)).changes
    return found


def test_recording_has_every_column_type():
    recorded = {column.type for column in parse_table_map(rows_events("types")[0].table_map).columns}

    # All geometries are stored alike, and VECTOR needs MySQL 9.
    assert COLUMN_TYPES - recorded - set(GEOMETRY_TYPES) == {"vector"}


def test_every_type_has_its_documented_value():
    rows = [values for _, values in sample_rows(SHORT_SAMPLES)]
    updated = rows[0] | {"c0": 7}

    expected = [*((None, row) for row in rows), (rows[0], updated), (updated, None)]
    # Stricter than ==, which takes 1 for 1.0 and 0.0 for -0.0.
    assert [repr(change[:2]) for change in changes("types")] == list(map(repr, expected))


def test_changes_have_both_images_and_their_place_in_the_event():
    def order(id, total):
        return {"id": id, "total": total}

    assert changes("orders", frozenset({"email"})) == [
        (None, order(1, "1.50"), 0),
        (None, order(2, None), 1),
        (None, order(3, "3.00"), 2),
        (order(1, "1.50"), order(1, "9.00"), 0),
        (order(2, None), order(2, "9.00"), 1),
        (order(3, "3.00"), order(4, "3.00"), 0),
        (order(2, "9.00"), None, 0),
        (None, order(5, None), 0),
    ]


def test_partial_update_gives_whole_documents():
    padded = '{"a": %d, "pad": "' + "x" * 200 + '"}'

    assert rows_events("documents")[1].type == PARTIAL_UPDATE
    assert [(before["doc"], after["doc"]) for before, after, _ in changes("documents")[1:3]] == [
        (padded % 1, padded % 2),
        (padded % 2, '{"a": 2}'),
    ]


def test_document_keeps_the_types_that_its_text_cannot_show():
    document = changes("documents")[-1].after["doc"]

    assert document == '["2024-05-01", "10:00:00.500000", 1.50, 1e20, "base64:type15:yv4="]'
    assert document.types == {"date": [0], "time": [1], "decimal": [2], "binary": [4]}


def test_event_that_is_cut_short_stops_and_names_its_table():
    event = rows_events("orders")[0]
    decoder = RowDecoder(parse_table_map(event.table_map))

    with pytest.raises(Stop, match=r"A change to shop\.orders can't be decoded"):
        decoder.decode(event.type, event.body, 0, len(event.body) - 1)
