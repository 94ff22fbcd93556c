"""What the stream remembers about each table map."""

from dataclasses import dataclass

from relay.binlog.capture import Capture, TableHandler
from relay.binlog.rows.table_map import table_name
from relay.core.errors import Stop
from relay.model.schema import TableName

# MySQL gives a table a new id whenever it reopens it, so maps keep coming.
_MOST_BYTES = 8 << 20
_ENTRY_OVERHEAD = 400


@dataclass(slots=True)
class Table:
    name: TableName
    wanted: bool
    # Asked for only once rows have committed.
    handler: TableHandler | None = None


class Tables:
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        # Keyed by the whole map, because ids are reused for other tables.
        self.known: dict[bytes, Table] = {}
        self._bytes = 0
        # By name, the one entry that has a handler.
        self._served: dict[TableName, Table] = {}

    def find(self, table_map: bytes) -> Table:
        if (table := self.known.get(table_map)) is None:
            self._bytes += len(table_map) + _ENTRY_OVERHEAD
            if self._bytes > _MOST_BYTES:
                self.forget()
            try:
                name = table_name(table_map)
            except Stop:
                raise ValueError("a table map cannot be read") from None
            table = self.known[table_map] = Table(name, self.capture.wants(*name))
        return table

    def handler(self, table: Table, table_map: bytes) -> TableHandler:
        """A new handler replaces the last one of its table, whose map may yet come again.

        After FLUSH TABLES, transactions that knew the table's old id commit among those with the new one.
        """
        if table.handler is None:
            if earlier := self._served.get(table.name):
                earlier.handler = None
            self._served[table.name] = table
            table.handler = self.capture.handler(table_map)
        return table.handler

    def forget(self) -> None:
        self.known.clear()
        self._served.clear()
        self._bytes = 0
