"""The base of the transforms that look at one row at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from relay.model.changes import ChangeBatch, Row, RowChange
from relay.model.schema import TableSchema

RowFunction = Callable[[Row], Row | None]
"""Gives the row to publish, or None to drop it. It leaves its argument as it is."""


class RowTransform(ABC):
    """Dropping one image of an update leaves a delete or a create."""

    def schema(self, schema: TableSchema) -> TableSchema:
        return schema

    @abstractmethod
    def row_function(self, schema: TableSchema) -> RowFunction:
        """It is made once for many batches of this schema."""

    def apply(self, batch: ChangeBatch) -> ChangeBatch:
        # A batch is often one row, for which even hashing the schema would cost too much.
        prepared = vars(self).get("_prepared")
        if prepared is None or prepared[0] is not batch.schema:
            prepared = batch.schema, self.schema(batch.schema), self.row_function(batch.schema)
            vars(self)["_prepared"] = prepared
        _, schema, convert = prepared
        changes = []
        for before, after, number in batch.changes:
            before, after = before and convert(before), after and convert(after)
            if before is not None or after is not None:
                changes.append(RowChange(before, after, number))
        return ChangeBatch(schema, changes, batch.is_snapshot)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}
