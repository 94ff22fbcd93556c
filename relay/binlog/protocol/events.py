"""The layout of the binlog's events, apart from table maps and rows."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple
from uuid import UUID

import zstandard
from pymysqlreplication.constants import BINLOG

from relay.binlog.protocol.gtid import Gtid, GtidSet

QUERY: int = BINLOG.QUERY_EVENT
ROTATE: int = BINLOG.ROTATE_EVENT
FORMAT_DESCRIPTION: int = BINLOG.FORMAT_DESCRIPTION_EVENT
XID: int = BINLOG.XID_EVENT
LOAD_QUERY: int = BINLOG.EXECUTE_LOAD_QUERY_EVENT
TABLE_MAP: int = BINLOG.TABLE_MAP_EVENT
INCIDENT: int = BINLOG.INCIDENT_EVENT
ROWS_QUERY: int = BINLOG.ROWS_QUERY_LOG_EVENT
GTID: int = BINLOG.GTID_LOG_EVENT
ANONYMOUS_GTID: int = BINLOG.ANONYMOUS_GTID_LOG_EVENT
PREVIOUS_GTIDS: int = BINLOG.PREVIOUS_GTIDS_LOG_EVENT
XA_PREPARE: int = BINLOG.XA_PREPARE_EVENT
# The library has no names for these.
_TRANSACTION_CONTEXT = 36
_VIEW_CHANGE = 37
_PARTIAL_UPDATE_ROWS = 39
PAYLOAD = 40
_HEARTBEAT_V2 = 41
_TAGGED_GTID = 42

GTIDS = frozenset({GTID, ANONYMOUS_GTID, _TAGGED_GTID})
HEARTBEATS = frozenset({BINLOG.HEARTBEAT_LOG_EVENT, _HEARTBEAT_V2})
ROWS = frozenset(
    {
        BINLOG.WRITE_ROWS_EVENT_V2,
        BINLOG.UPDATE_ROWS_EVENT_V2,
        BINLOG.DELETE_ROWS_EVENT_V2,
        _PARTIAL_UPDATE_ROWS,
    }
)
OLD_ROWS = frozenset({BINLOG.WRITE_ROWS_EVENT_V1, BINLOG.UPDATE_ROWS_EVENT_V1, BINLOG.DELETE_ROWS_EVENT_V1})
# They change no row by themselves.
INERT = frozenset(
    {
        BINLOG.STOP_EVENT,
        BINLOG.INTVAR_EVENT,
        BINLOG.RAND_EVENT,
        BINLOG.USER_VAR_EVENT,
        BINLOG.BEGIN_LOAD_QUERY_EVENT,
        BINLOG.APPEND_BLOCK_EVENT,
        BINLOG.DELETE_FILE_EVENT,
        BINLOG.IGNORABLE_LOG_EVENT,
        ROWS_QUERY,
        _TRANSACTION_CONTEXT,
        _VIEW_CHANGE,
    }
)

# Time, type, server id, size, the low 32 bits of the offset after it, flags.
HEADER = struct.Struct("<IBIIIH")
THREAD_SPECIFIC_FLAG = 0x4
ARTIFICIAL_FLAG = 0x20
IGNORABLE_FLAG = 0x80
FIRST_OFFSET = 4
OFFSET_MASK = 2**32 - 1
CHECKSUM_SIZE = 4
# The CRC-32 of any bytes followed by their own CRC-32.
INTACT = 0x2144DF1C
# The bit above it says that an original commit time follows.
COMMIT_TIME_MASK = 2**55 - 1

# What the functions here raise for bytes that make no sense.
MALFORMED = (struct.error, IndexError, ValueError, OverflowError, zstandard.ZstdError)

_GTID = struct.Struct("<x16sq17x7s")
_QUERY = struct.Struct("<I4xB2xH")
_LOAD_QUERY_EXTRA = 13
_SQL_MODE, _CHARSETS, _INVOKER, _DATABASES = 1, 4, 11, 12
_FIXED_STATUS_SIZES = {0: 4, _SQL_MODE: 8, 3: 4, _CHARSETS: 6, 7: 2, 8: 2, 9: 8, 10: 4}
_COUNTED_STATUS = (5, 6)
_TOO_MANY_DATABASES = 254
_ZSTD, _UNCOMPRESSED = 0, 255
_LARGEST_EVENT = 2**30 + 2**20


def parse_gtid(kind: int, body: bytes) -> tuple[Gtid | None, int]:
    """The transaction's id, unless it is anonymous, and its commit time in microseconds."""
    if kind == _TAGGED_GTID:
        return _parse_tagged_gtid(io.BytesIO(body))
    server, number, time = _GTID.unpack_from(body)
    gtid = Gtid(gtid_source(server), number) if kind == GTID else None
    return gtid, int.from_bytes(time, "little") & COMMIT_TIME_MASK


def _parse_tagged_gtid(fields: IO[bytes]) -> tuple[Gtid, int]:
    def enter(field: int) -> None:
        if _varint(fields) != field:
            raise ValueError(f"its GTID lacks field {field}")

    def number(field: int) -> int:
        enter(field)
        return _varint(fields)

    for _version_size_and_last_needed_field in range(3):
        _varint(fields)
    number(0)
    enter(1)
    server = bytes(_varint(fields) for _ in range(16))
    # The lowest bit is the sign.
    sequence = number(2) >> 1
    tag = fields.read(number(3))
    number(4)
    number(5)
    return Gtid(gtid_source(server, tag), sequence), number(6)


def parse_gtid_set(body: bytes) -> GtidSet:
    fields, gtids = io.BytesIO(body), GtidSet()
    head = fields.read(8)
    tagged = head[7] == 1
    for _ in range(int.from_bytes(head[1:7] if tagged else head, "little")):
        source = gtid_source(fields.read(16), fields.read(_varint(fields)) if tagged else b"")
        for _ in range(*struct.unpack("<Q", fields.read(8))):
            gtids.add_interval(source, *struct.unpack("<qq", fields.read(16)))
    return gtids


@lru_cache(maxsize=64)
def gtid_source(server: bytes, tag: bytes = b"") -> str:
    return f"{UUID(bytes=server)}:{tag.decode()}".removesuffix(":")


def _varint(fields: IO[bytes]) -> int:
    """The ones at the low end of the first byte count the bytes that follow."""
    first = fields.read(1)
    more = (~first[0] & first[0] + 1).bit_length() - 1
    if more == 8:
        return int.from_bytes(fields.read(8), "little")
    return int.from_bytes(first + fields.read(more), "little") >> more + 1


def _packed_integer(fields: IO[bytes]) -> int:
    first = fields.read(1)[0]
    size = {252: 2, 253: 3, 254: 8}.get(first)
    return int.from_bytes(fields.read(size), "little") if size else first


class QuerySession(NamedTuple):
    sql_mode: int = 0
    collation_id: int = 255
    # Every database that the statement opened, through triggers too. None where MySQL did not list them.
    databases: tuple[str, ...] | None = None


@dataclass(slots=True)
class Query:
    thread: int
    status: bytes
    database: str
    text: bytes

    def session(self) -> QuerySession:
        status, at, session = self.status, 0, QuerySession()
        while at < len(status):
            code, at = status[at], at + 1
            if code == _SQL_MODE:
                session = session._replace(sql_mode=struct.unpack_from("<Q", status, at)[0])
            elif code == _CHARSETS:
                session = session._replace(collation_id=struct.unpack_from("<H", status, at)[0])
            elif code == _DATABASES and status[at] != _TOO_MANY_DATABASES:
                names = status[at + 1 :].split(b"\0")[: status[at]]
                return session._replace(databases=tuple(name.decode() for name in names))
            if code in _FIXED_STATUS_SIZES:
                at += _FIXED_STATUS_SIZES[code]
            elif code in _COUNTED_STATUS:
                at += 1 + status[at]
            elif code == _INVOKER:
                at += 1 + status[at]
                at += 1 + status[at]
            else:
                # All that matters here comes before the codes that later releases add.
                break
        return session


def parse_query(kind: int, body: bytes) -> Query:
    thread, database_size, status_size = _QUERY.unpack_from(body)
    start = _QUERY.size + (_LOAD_QUERY_EXTRA if kind == LOAD_QUERY else 0)
    name = start + status_size
    text = name + database_size + 1
    if body[text - 1]:
        raise ValueError("its statement has no end to the database's name")
    return Query(thread, body[start:name], body[name : text - 1].decode(), body[text:])


def rows_offset(kind: int, body: bytes) -> int:
    """Where the first row starts in the body of a rows event."""
    fields = io.BytesIO(body)
    fields.seek(8 + struct.unpack_from("<H", body, 8)[0])
    bitmap = (_packed_integer(fields) + 7) // 8
    is_update = kind in (BINLOG.UPDATE_ROWS_EVENT_V2, _PARTIAL_UPDATE_ROWS)
    return fields.tell() + bitmap * (2 if is_update else 1)


def unpack_payload(payload: IO[bytes]) -> Iterator[tuple[int, int, bytes]]:
    """The type, flags and body of each event in a compressed transaction, decompressed as they are needed."""
    compression = _ZSTD
    while field := _packed_integer(payload):
        value = payload.read(_packed_integer(payload))
        if field == 2:
            compression = _packed_integer(io.BytesIO(value))
    if compression not in (_ZSTD, _UNCOMPRESSED):
        raise ValueError(f"it is compressed with the unknown method {compression}")
    events = zstandard.ZstdDecompressor().stream_reader(payload, read_across_frames=True)
    read = events.read if compression == _ZSTD else payload.read
    while header := read(HEADER.size):
        _, kind, _, size, _, flags = HEADER.unpack(header)
        if (
            not HEADER.size <= size <= _LARGEST_EVENT
            or len(body := read(size - HEADER.size)) < size - HEADER.size
        ):
            raise ValueError("its compressed events are cut short")
        yield kind, flags, body
