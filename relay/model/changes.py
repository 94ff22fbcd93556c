"""Row changes as plain values. The binlog and SELECTs produce them, and transforms and formats take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from relay.model.schema import TableSchema

Row = dict[str, Any]
"""A row's values by column name, in the order of the table's columns.

Each value is the one that docs/records.md lists for the `json` format, whatever format the records get.
Those values are exact, which Python's own types are not: `date` cannot hold 0000-00-00.
"""


class RowChange(NamedTuple):
    """An insert or a snapshot's row has only `after`, a delete has only `before`, and an update has both."""

    before: Row | None
    after: Row | None
    number: int = 0
    """The row's place in its binlog event. It stays the same when a transform drops other rows."""


@dataclass(slots=True)
class ChangeBatch:
    """Changes to one table, in order: those of one binlog event, or the rows of one chunk.

    Nobody modifies a batch or its rows, so several readers can share one.
    """

    schema: TableSchema
    """Describes the rows as they are in this batch."""
    changes: Sequence[RowChange]
    is_snapshot: bool = False
