"""One tight loop for the usual transaction: small, whole in the buffer, nothing but rows.

It stops before anything else, damage included, and leaves that to the `TransactionReader`.
"""

import struct
from collections.abc import Generator

from zlib_ng.zlib_ng import crc32

from relay.binlog.delivery import Done, note_done, transaction_key
from relay.binlog.items import MappedTable, RowsEvent
from relay.binlog.protocol import events
from relay.binlog.protocol.events import CHECKSUM_SIZE, COMMIT_TIME_MASK, HEADER, INTACT, OFFSET_MASK
from relay.binlog.protocol.gtid import GtidSet
from relay.binlog.protocol.packets import LENGTH_MASK, PREFIX_SIZE
from relay.binlog.reader import TransactionReader
from relay.binlog.tables import TableMaps

# Each starts at a packet's header, which holds its length and sequence number.
_GTID = struct.Struct("<I5xBI11x16sq17xQ").unpack_from
_QUERY = struct.Struct("<I5xB14xI").unpack_from
_EVENT = struct.Struct("<I5xB").unpack_from
# From the end of a statement into the packet after it.
_BEGIN = struct.Struct("<6s4xI5xB").unpack_from
_BEGIN_SIZE = 10
_XID = struct.Struct("<I5xB8xI").unpack_from
_BODY = PREFIX_SIZE + HEADER.size
_LONGEST_BEGIN = 2000
# The limit on a read's bytes is checked only between transactions, so a larger one would overrun it.
_LARGEST_TRANSACTION = 64 << 10
_MOST_SEALS = 20_000
_XID_PACKET_SIZE = _BODY + 8 + CHECKSUM_SIZE


class _Seals(dict[int, int]):
    """By packet header, the CRC-32 of any intact event followed by such a packet with an intact event.

    CRC-32 is linear, so that value depends on the header alone, and one call checks both events.
    """

    def __missing__(self, header: int) -> int:
        size = (header & LENGTH_MASK) - 1 - CHECKSUM_SIZE
        if not 0 < size < _LONGEST_BEGIN:
            return -1
        if len(self) > _MOST_SEALS:
            self.clear()
        blank = bytes(size)
        packet = struct.pack(f"<Ix{size}sI", header, blank, crc32(blank))
        seal = self[header] = crc32(packet, INTACT)
        return seal


# A rows event's table, type and body, and its offset in the file.
_Rows = tuple[MappedTable, int, bytes, int]


class FastPath:
    def __init__(self, reader: TransactionReader, tables: TableMaps, partial: dict[str, Done]) -> None:
        # Of the last transaction that the latest `read` finished, or 0 if it finished none.
        self.commit_us = 0
        self._reader = reader
        self._tables = tables
        self._partial = partial
        self._seals = _Seals()

    def read(self, gtids: GtidSet | None, max_bytes: int) -> Generator[RowsEvent, None, int]:
        """Yields the events of transactions with consecutive GTIDs, and returns how many bytes it read.

        When it ends or is closed, it moves the reader and `gtids` past the transactions that are handled.
        """
        reader, seals, find_table = self._reader, self._seals, self._tables.known.get
        self.commit_us = 0
        data, first = reader.packets.data, reader.packets.at
        try:
            _, gtid_kind, _, server, first_number, _ = _GTID(data, first)
        except struct.error:
            return 0
        source = events.gtid_source(server)
        step = int(gtid_kind == events.GTID)
        # Anything but the next number may be handled already.
        is_next = gtids is None or (step and first_number == gtids.next_number(source))
        if not (is_next and reader.checksum_size and (step or gtid_kind == events.ANONYMOUS_GTID)):
            return 0

        at, offset, expected, finished_us = first, reader.offset, first_number, 0
        stop, file, gtid = first + max_bytes, reader.file, None
        query_kind, map_kind, xid_kind, rows_kinds = events.QUERY, events.TABLE_MAP, events.XID, events.ROWS
        try:
            while at < stop:
                header, kind, server_id, this_server, number, commit_us = _GTID(data, at)
                if number != expected or this_server != server or kind != gtid_kind:
                    break
                begin = at + 4 + (header & 0xFFFFFF)
                header, kind, thread = _QUERY(data, begin)
                table_map = begin + 4 + (header & 0xFFFFFF)
                if kind != query_kind or crc32(data[at + 5 : table_map]) != seals[header]:
                    break
                text, header, map_or_other = _BEGIN(data, table_map - _BEGIN_SIZE)
                if text != b"\0BEGIN":
                    break
                commit_us &= COMMIT_TIME_MASK
                if step:
                    gtid = f"{source}:{number}"
                rows = table_map + 4 + (header & 0xFFFFFF)
                header, kind = _EVENT(data, rows)
                xid = rows + 4 + (header & 0xFFFFFF)
                header, last_kind, after = _XID(data, xid)

                if last_kind == xid_kind and map_or_other == map_kind and kind in rows_kinds:
                    end = xid + _XID_PACKET_SIZE
                    # A map that equals one whose checksum was verified needs no check of its own.
                    table = find_table(data[table_map + _BODY : rows - 4])
                    following = offset + end - at - 5 * PREFIX_SIZE
                    if (
                        not table
                        or after != following & OFFSET_MASK
                        or crc32(data[rows + 5 : end]) != seals[header]
                    ):
                        break
                    if table.is_wanted:
                        body, position = data[rows + _BODY : xid - 4], offset + rows - at - 3 * PREFIX_SIZE
                        yield table, True, (kind, body, commit_us, server_id, gtid, file, position, thread)
                elif several := self._parse_rest(data, table_map, offset + table_map - at - 2 * PREFIX_SIZE):
                    parsed, end, following = several
                    for index, (table, kind, body, position) in enumerate(parsed):
                        event = kind, body, commit_us, server_id, gtid, file, position, thread
                        try:
                            yield table, not index, event
                        except GeneratorExit:
                            self._note_handled(transaction_key(gtid, file, offset), parsed[:index])
                            raise
                else:
                    break
                at, offset, finished_us = end, following, commit_us
                expected += step
        except struct.error:
            pass  # The buffer ends inside this transaction.
        finally:
            reader.packets.at, reader.offset, self.commit_us = at, offset, finished_us
            if gtids is not None and at != first:
                gtids.add_interval(source, first_number, expected)
        return at - first

    def _parse_rest(self, data: bytes, at: int, offset: int) -> tuple[list[_Rows], int, int] | None:
        """The rows events of a transaction of several statements, and its end in the buffer and the file."""
        parsed: list[_Rows] = []
        table, table_id, stop = None, b"", at + _LARGEST_TRANSACTION
        while True:
            header, kind = _EVENT(data, at)
            body, end = at + _BODY, at + 4 + (header & LENGTH_MASK)
            following = offset + end - at - PREFIX_SIZE
            if end > stop or end < body:
                return None
            if kind == events.TABLE_MAP:
                table, table_id = self._tables.known.get(data[body : end - 4]), data[body : body + 6]
                if table is None:
                    return None
            elif crc32(data[at + PREFIX_SIZE : end]) != INTACT:
                return None
            elif kind in events.ROWS and table and data.startswith(table_id, body):
                if table.is_wanted:
                    parsed.append((table, kind, data[body : end - 4], offset))
            elif kind == events.XID:
                return (parsed, end, following) if _XID(data, at)[2] == following & OFFSET_MASK else None
            elif kind != events.ROWS_QUERY:
                return None
            at, offset = end, following

    def _note_handled(self, key: str, handled: list[_Rows]) -> None:
        """The caller stopped inside a transaction. The reader parses it again, and must not repeat these."""
        for table, kind, body, _ in handled:
            rows = body[events.rows_offset(kind, body) :]
            note_done(self._partial.setdefault(key, {}), ".".join(table.name), rows)
