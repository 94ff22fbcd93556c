"""A record from a topic can hold anything, and none of it may become SQL."""

import pytest

from relay.core.errors import BadRecord, Stop
from relay.model.schema import Column
from relay.mysql.sql import row_sql

UTF8, LATIN1 = "utf8mb4_bin", "latin1_bin"


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (Column("c", "int"), "1); DROP TABLE t; --"),
        (Column("c", "int"), 1.5),
        (Column("c", "int"), True),
        (Column("c", "decimal"), "1 OR 1"),
        (Column("c", "decimal"), "1\n"),
        (Column("c", "double"), "1"),
        (Column("c", "float"), 1e300),
        (Column("c", "date"), ["2024-01-01"]),
        (Column("c", "timestamp"), 5),
        (Column("c", "varchar", collation=UTF8), 5),
        (Column("c", "varchar", collation=UTF8), {"text": "no bytes"}),
        (Column("c", "varchar", collation=LATIN1), "日"),
        (Column("c", "blob"), "not base64!"),
        (Column("c", "enum", collation=UTF8, labels=(b"a",)), "b"),
        (Column("c", "set", collation=UTF8, labels=(b"a",)), "a,b"),
        (Column("c", "json"), {"a": 1}),
        (Column("c", "json"), "[1.50, oops"),
        (Column("c", "point"), {"wkb": "AA=="}),
    ],
)
def test_value_of_the_wrong_kind_is_a_bad_record(column, value):
    with pytest.raises(BadRecord, match=f"Column c has a value that is no {column.type}"):
        row_sql([Column("id", "int"), column])({"id": 1, "c": value})


@pytest.mark.parametrize("row", [{}, None, [1]])
def test_row_without_a_column_is_a_bad_record(row):
    with pytest.raises(BadRecord, match="no column id"):
        row_sql([Column("id", "int")])(row)


def test_type_from_a_topic_cannot_carry_sql():
    with pytest.raises(Stop, match="does not know"):
        Column.from_json(Column("c", "int").to_json() | {"type": "int); DROP TABLE t; --"})
