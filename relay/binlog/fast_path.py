"""One tight loop for the usual transaction: small, whole in the buffer, nothing but rows.

It leaves anything else untouched, damage and errors included, for the reader to judge.
"""

import struct
from contextlib import suppress

from zlib_ng.zlib_ng import crc32

from relay.binlog.capture import TableHandler
from relay.binlog.delivery import Budget, Done, note_done, transaction_key
from relay.binlog.protocol import events
from relay.binlog.protocol.events import CHECKSUM_SIZE, COMMIT_TIME_MASK, HEADER, INTACT, OFFSET_MASK
from relay.binlog.protocol.gtid import GtidSet
from relay.binlog.protocol.packets import LENGTH_MASK, PREFIX_SIZE
from relay.binlog.reader import Reader
from relay.binlog.tables import Table, Tables
from relay.core.errors import RelayError
from relay.formats.envelope import SourceInfo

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
# A read cannot end inside a transaction here, so larger ones would overrun its limits.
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


# After the table: the event's type, the start and end of its body in the buffer, and its offset in the file.
_Rows = tuple[Table, TableHandler, int, int, int, int]


class FastPath:
    def __init__(self, reader: Reader, tables: Tables, budget: Budget, partial: dict[str, Done]) -> None:
        self.commit_us = 0
        self._reader = reader
        self._tables = tables
        self._budget = budget
        self._partial = partial
        self._seals = _Seals()
        self._origin = SourceInfo()

    def run(self, gtids: GtidSet | None) -> bool:
        """Whether it handled any transaction. It takes only consecutive GTIDs of one server."""
        reader, origin, seals, find_table = self._reader, self._origin, self._seals, self._tables.known.get
        data, first = reader.packets.data, reader.packets.at
        try:
            _, gtid_kind, _, server, first_number, _ = _GTID(data, first)
        except struct.error:
            return False
        source = events.gtid_source(server)
        step = int(gtid_kind == events.GTID)
        # Anything but the next number may be handled already.
        is_next = gtids is None or (step and first_number == gtids.next_number(source))
        if not (is_next and reader.checksum_size and (step or gtid_kind == events.ANONYMOUS_GTID)):
            return False

        origin.file, origin.gtid = reader.file, None
        at, offset, expected, commit_us = first, reader.offset, first_number, 0
        stop, rows_left = first + self._budget.size, self._budget.rows
        query_kind, map_kind, xid_kind, rows_kinds = events.QUERY, events.TABLE_MAP, events.XID, events.ROWS
        with suppress(RelayError, struct.error):
            while at < stop and rows_left > 0:
                header, kind, origin.server_id, this_server, number, time = _GTID(data, at)
                if number != expected or this_server != server or kind != gtid_kind:
                    break
                begin = at + 4 + (header & 0xFFFFFF)
                header, kind, origin.thread = _QUERY(data, begin)
                table_map = begin + 4 + (header & 0xFFFFFF)
                if kind != query_kind or crc32(data[at + 5 : table_map]) != seals[header]:
                    break
                text, header, kind = _BEGIN(data, table_map - _BEGIN_SIZE)
                if text != b"\0BEGIN":
                    break
                origin.commit_us = time & COMMIT_TIME_MASK
                if step:
                    origin.gtid = f"{source}:{number}"
                rows = table_map + 4 + (header & 0xFFFFFF)
                header, rows_kind = _EVENT(data, rows)
                xid = rows + 4 + (header & 0xFFFFFF)
                header, last_kind, after = _XID(data, xid)

                if last_kind == xid_kind and kind == map_kind and rows_kind in rows_kinds:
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
                    if handler := table.handler:
                        origin.position = offset + rows - at - 3 * PREFIX_SIZE
                        rows_left -= handler.append(
                            rows_kind, data, rows + _BODY, xid - 4, origin, handler.keys, handler.values
                        )
                    elif table.wanted:
                        break
                elif several := self._gather(data, table_map, offset + table_map - at - 2 * PREFIX_SIZE):
                    changes, end, following = several
                    rows_left -= self._hand_over(data, changes, offset)
                else:
                    break
                at, offset, commit_us = end, following, time
                expected += step

        if at == first:
            return False
        reader.packets.at, reader.offset = at, offset
        self._budget.size, self._budget.rows = stop - at, rows_left
        self.commit_us = commit_us & COMMIT_TIME_MASK
        if gtids is not None:
            gtids.add_interval(source, first_number, expected)
        return True

    def _gather(self, data: bytes, at: int, offset: int) -> tuple[list[_Rows], int, int] | None:
        """The rest of a transaction of several statements, and its end in the buffer and in the file."""
        changes: list[_Rows] = []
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
                if table.handler:
                    changes.append((table, table.handler, kind, body, end - 4, offset))
                elif table.wanted:
                    return None
            elif kind == events.XID:
                return (changes, end, following) if _XID(data, at)[2] == following & OFFSET_MASK else None
            elif kind != events.ROWS_QUERY:
                return None
            at, offset = end, following

    def _hand_over(self, data: bytes, changes: list[_Rows], start: int) -> int:
        origin, rows = self._origin, 0
        for index, (_, handler, kind, body, end, origin.position) in enumerate(changes):
            try:
                rows += handler.append(kind, data, body, end, origin, handler.keys, handler.values)
            except RelayError:
                # The reader will come to the same error, and must not repeat what came before it.
                done = self._partial.setdefault(transaction_key(origin.gtid, origin.file, start), {})
                for table, _, kind, body, end, _ in changes[:index]:
                    first_row = body + events.rows_offset(kind, data[body:end])
                    note_done(done, ".".join(table.name), data[first_row:end])
                raise
        return rows
