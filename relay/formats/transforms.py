"""What can be done to rows before a format encodes them."""

from dataclasses import dataclass, replace
from typing import Protocol

from relay.model.changes import ChangeBatch, Row, RowChange
from relay.model.schema import TableSchema


class Transform(Protocol):
    """One step between the rows of a table and its records, for the stream and for snapshots alike.

    Make it a frozen dataclass: encoders are cached by it, and it is pickled for the decode pool.
    """

    def schema(self, schema: TableSchema) -> TableSchema:
        """The schema of the rows that `apply` returns for rows of this schema.

        It is called before the first batch of each schema, and must not block.
        It raises `Stop` if the transform cannot serve the table.
        """

    def apply(self, batch: ChangeBatch) -> ChangeBatch:
        """Returns a new batch, and leaves the given one and its rows as they are.

        It may alter or drop changes, or turn an update into an insert or a delete. A snapshot's
        changes must keep only their `after`. It runs on the capture loop or in the decode pool, so it must
        not block. A change can be read again after a failure, and must then give the same result.
        If it raises, no record of the batch is published.
        """


@dataclass(frozen=True, slots=True)
class ExcludeColumns:
    """Leaves columns out of every row. A source that can avoid reading them may have done so already."""

    names: frozenset[str]

    def schema(self, schema: TableSchema) -> TableSchema:
        return schema.without(self.names)

    def apply(self, batch: ChangeBatch) -> ChangeBatch:
        if not any(column.name in self.names for column in batch.schema.columns):
            return batch
        changes = [RowChange(self._kept(old), self._kept(new), number) for old, new, number in batch.changes]
        return replace(batch, schema=self.schema(batch.schema), changes=changes)

    def _kept(self, row: Row | None) -> Row | None:
        return row and {name: value for name, value in row.items() if name not in self.names}
