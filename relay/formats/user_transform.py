"""Passes each row through a function of the user's, as Python's own types."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from relay.core.errors import Stop
from relay.formats.python_values import Unfit, from_python, python_row
from relay.formats.row_transform import RowFunction, RowTransform
from relay.model.changes import Row
from relay.model.schema import TableSchema


@dataclass(frozen=True)
class UserTransform(RowTransform):
    # As module:function.
    name: str
    function: Callable[[str, dict[str, Any]], object]

    def row_function(self, schema: TableSchema) -> RowFunction:
        typed, table = python_row(schema), str(schema)
        columns = {column.name: column for column in schema.columns}
        key = {part.name for part in schema.key}
        has_mutable_values = any(column.type in ("json", "vector") for column in schema.columns)

        def transformed(row: Row) -> Row | None:
            given = typed(row)
            result = self._call(table, typed(row) if has_mutable_values else given.copy())
            if result is None:
                return None
            if not isinstance(result, dict) or result.keys() != given.keys():
                raise self._failure(
                    table, "must return None, or a dict of just the columns that it was given"
                )
            # An untouched value stays as MySQL has it, which Python's type may not hold exactly.
            new = row.copy()
            for name, value in result.items():
                if value is given[name] or (type(value) is type(given[name]) and value == given[name]):
                    continue
                if name in key:
                    raise self._failure(table, f"changed {name}, a part of the key. Only --hash-column may")
                try:
                    new[name] = from_python(columns[name], value)
                except Unfit as wanted:
                    raise self._failure(
                        table, f"gave {name} a bad value. The column takes {wanted}"
                    ) from None
            return new

        return transformed

    def _call(self, table: str, row: dict[str, Any]) -> object:
        try:
            return self.function(table, row)
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            calls = [f"{frame.filename}:{frame.lineno}" for frame in frames[1:] or frames]
            places = ", then ".join(dict.fromkeys([calls[0], calls[-1]]))
            cause = (
                f"raised {type(error).__name__} at {places}. Its text is not shown, as it may quote the row"
            )
        raise self._failure(table, cause)

    def _failure(self, table: str, cause: str) -> Stop:
        return Stop(
            f"For a row of {table}, --transform {self.name} {cause}. "
            "The row is not published. Correct the function, and start the relay again."
        )
