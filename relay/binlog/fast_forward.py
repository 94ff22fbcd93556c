"""Passes over transactions that are already handled, without parsing their rows events.

After a failover or `--start-at` the stream enters a file at its start, up to a gigabyte before its place.
"""

import struct
from contextlib import suppress

from zlib_ng.zlib_ng import crc32

from relay.binlog.protocol import events
from relay.binlog.protocol.gtid import Gtid, GtidSet
from relay.binlog.protocol.packets import LENGTH_MASK, PREFIX_SIZE
from relay.binlog.reader import TransactionReader

# Each starts at a packet's header.
_GTID = struct.Struct("<I5xB15x16sq").unpack_from
_EVENT = struct.Struct("<I5xB8xI").unpack_from
_INSIDE = events.ROWS | {events.QUERY, events.TABLE_MAP, events.ROWS_QUERY}


def fast_forward(reader: TransactionReader, gtids: GtidSet | None, limit: int) -> bool:
    """Passes plain transactions that are in the set or end by `limit`, and tells whether there were any."""
    data, at, offset = reader.packets.data, reader.packets.at, reader.offset
    try:
        _, first_kind, first_server, first_number = _GTID(data, at)
    except struct.error:
        return False
    step = int(first_kind == events.GTID)
    if not step and (first_kind != events.ANONYMOUS_GTID or gtids is not None):
        return False
    source, expected = events.gtid_source(first_server), first_number
    unhandled = gtids.next_missing(Gtid(source, first_number)) if gtids is not None else first_number

    with suppress(struct.error):
        while expected < unhandled or offset < limit:
            header, kind, server, number = _GTID(data, at)
            end = at + 4 + (header & LENGTH_MASK)
            if (kind, server, number) != (first_kind, first_server, expected):
                break
            if reader.checksum_size and crc32(data[at + PREFIX_SIZE : end]) != events.INTACT:
                break
            packets, kind = 1, events.QUERY
            while kind in _INSIDE:
                header, kind, after = _EVENT(data, end)
                end += 4 + (header & LENGTH_MASK)
                packets += 1
            following = offset + end - at - packets * PREFIX_SIZE
            is_whole = kind == events.XID and end <= len(data) and after == following & events.OFFSET_MASK
            if not is_whole or (number >= unhandled and following > limit):
                break
            at, offset, expected = end, following, expected + step

    if at == reader.packets.at:
        return False
    reader.packets.at, reader.offset = at, offset
    if gtids is not None:
        gtids.add_interval(source, first_number, expected)
    return True
