"""Remembers each table map, so that the stream parses it and asks the filter about it only once."""

from relay.binlog.items import MappedTable, TableFilter
from relay.binlog.rows.table_map import table_name
from relay.core.errors import Stop

# MySQL gives a table a new id whenever it reopens it, so new maps keep coming.
_MOST_BYTES = 8 << 20
_ENTRY_OVERHEAD = 400


class TableMaps:
    def __init__(self, table_filter: TableFilter) -> None:
        self.filter = table_filter
        # Keyed by the whole map, because ids are reused for other tables.
        self.known: dict[bytes, MappedTable] = {}
        self._bytes = 0

    def find(self, table_map: bytes) -> MappedTable:
        if (table := self.known.get(table_map)) is None:
            self._bytes += len(table_map) + _ENTRY_OVERHEAD
            if self._bytes > _MOST_BYTES:
                self.forget()
            try:
                name = table_name(table_map)
            except Stop:
                raise ValueError("a table map cannot be read") from None
            table = self.known[table_map] = MappedTable(name, table_map, self.filter.wants(*name))
        return table

    def forget(self) -> None:
        self.known.clear()
        self._bytes = 0
