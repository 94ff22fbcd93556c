"""A binlog file that a real MySQL wrote, for tests that run without a server. record_binlog.py writes it."""

import struct
from functools import cache
from pathlib import Path

from relay.binlog.rows.decoder import DELETE, PARTIAL_UPDATE, UPDATE, WRITE
from relay.binlog.rows.table_map import table_name
from tests.records.support import TABLE_MAP, RowsEvent

BINLOG = Path(__file__).parent / "recorded" / "types.binlog"
# For each table with a key, the values that a snapshot selected at the end, in hexadecimal.
SELECTED = BINLOG.with_name("selected.json")
DATABASE = "shop"
RANDOM_TABLES = [f"random{seed}" for seed in range(4)]


@cache
def events():
    """The type of each event, and its bytes from header to checksum."""
    data, at, found = BINLOG.read_bytes(), 4, []
    while at < len(data):
        kind, length = struct.unpack_from("<4xB4xI", data, at)
        found.append((kind, data[at : at + length]))
        at += length
    return found


def rows_events(table):
    found, table_maps = [], {}
    for kind, event in events():
        body = event[19:-4]
        if kind == TABLE_MAP:
            table_maps[body[:6]] = body
        elif kind in (WRITE, UPDATE, DELETE, PARTIAL_UPDATE):
            table_map = table_maps[body[:6]]
            if table_name(table_map) == (DATABASE, table):
                found.append(RowsEvent(table_map, kind, body))
    return found
