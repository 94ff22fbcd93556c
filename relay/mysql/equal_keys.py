"""Asks MySQL which keys its collations find equal, as 'abc' and 'ABC' usually are."""

from collections.abc import Sequence
from typing import Any

import orjson

from relay.model.schema import Column
from relay.mysql.index_walk import typed_literal
from relay.mysql.session import Session


def equal_to_any(
    session: Session, key: Sequence[Column], keys: Sequence[list[Any]], others: Sequence[list[Any]]
) -> set[int]:
    """The indexes of those `keys` that equal one of the `others`. It reads no table."""
    if not (keys and others):
        return set()

    def cells(values: list[Any]) -> str:
        return ",".join(
            typed_literal(column, value) if is_text(column) else f"x'{orjson.dumps(value).hex()}'"
            for column, value in zip(key, values, strict=True)
        )

    def table(rows: Sequence[list[Any]]) -> str:
        return "VALUES " + ",".join(f"ROW({index},{cells(values)})" for index, values in enumerate(rows))

    names = ", ".join(f"column_{number + 1}" for number in range(len(key)))
    found = session.rows(
        f"SELECT column_0 FROM ({table(keys)}) asked "
        f"WHERE ({names}) IN (SELECT {names} FROM ({table(others)}) others)"
    )
    return {int(index) for (index,) in found}


def is_text(column: Column) -> bool:
    return bool(column.collation and not column.labels)
