from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from relay.formats.python_values import Geometry, Unfit, from_python, python_row
from relay.model.schema import Column, TableSchema

TEXT = {"collation": "utf8mb4_bin"}
LABELS = {**TEXT, "labels": (b"a", b"b", b"c")}


@pytest.mark.parametrize(
    ("column", "value", "typed"),
    [
        (Column("c", "bigint", unsigned=True), 2**64 - 1, 2**64 - 1),
        (Column("c", "year"), 0, 0),
        (Column("c", "float"), 0.1, 0.1),
        (Column("c", "decimal", length=65, scale=2), "9" * 63 + ".50", Decimal("9" * 63 + ".50")),
        (Column("c", "date"), "2024-05-01", date(2024, 5, 1)),
        (Column("c", "date"), "0000-00-00", "0000-00-00"),
        (Column("c", "datetime", scale=3), "2024-05-01T10:00:00.120", datetime(2024, 5, 1, 10, 0, 0, 120000)),
        (Column("c", "timestamp"), "2024-05-01T10:00:00Z", datetime(2024, 5, 1, 10, tzinfo=UTC)),
        (Column("c", "time", scale=1), "-838:59:58.5", -timedelta(hours=838, minutes=59, seconds=58.5)),
        (Column("c", "varchar", length=2, **TEXT), "é😀", "é😀"),
        (Column("c", "blob"), "AP8=", b"\0\xff"),
        (Column("c", "enum", **LABELS), "b", "b"),
        (Column("c", "set", **LABELS), "a,c", frozenset("ac")),
        (Column("c", "json"), '{"b": [1, "é"], "aa": null}', {"aa": None, "b": [1, "é"]}),
        (Column("c", "point"), {"wkb": "AP8=", "srid": 4326}, Geometry(b"\0\xff", 4326)),
        (Column("c", "vector", length=2), [0.1, 2.0], [0.1, 2.0]),
        (Column("c", "int"), None, None),
    ],
)
def test_value_becomes_pythons_own_and_comes_back(column, value, typed):
    found = python_row(TableSchema("d", "t", (column,)))({"c": value})["c"]

    assert (found, type(found)) == (typed, type(typed))
    assert from_python(column, typed) == value


@pytest.mark.parametrize(
    ("column", "typed", "wanted"),
    [
        (Column("c", "tinyint"), 128, "an int from -128 to 127"),
        (Column("c", "int", nullable=False), None, "a value other than None"),
        (Column("c", "varchar", length=2, **TEXT), "abc", "a length of at most 2"),
        (Column("c", "text", collation="ascii_bin"), "é", "characters that ascii has"),
        (Column("c", "decimal", length=3, scale=1), Decimal("99.96"), "at most 2 digits before the point"),
        (Column("c", "timestamp"), datetime(2024, 5, 1), "a datetime with a time zone"),
        (Column("c", "enum", **LABELS), "d", "one of its labels"),
        (Column("c", "json"), {"a": b""}, "what json.dumps takes"),
    ],
)
def test_value_that_the_column_cannot_hold_is_refused_without_being_quoted(column, typed, wanted):
    with pytest.raises(Unfit) as refusal:
        from_python(column, typed)

    assert str(refusal.value) == wanted
