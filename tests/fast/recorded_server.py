"""Serves the recorded binlog to the real stream, in place of MySQL."""

import struct
import zlib
from contextlib import nullcontext

from relay.binlog.position import End, StreamPosition
from relay.binlog.protocol import events
from tests.fast import recording

SERVER, FILE = "recorded", "binlog.000002"


def sealed(event):
    return event + struct.pack("<I", zlib.crc32(event))


class RecordedServer:
    """It is the stream's database, its session and, through `connect_binlog`, its binlog connection."""

    name, place = recording.DATABASE, "the recording"

    def __init__(self, piece_size=1 << 20):
        self.piece_size = piece_size
        # The last event leads to a file that was not recorded.
        self.events = [event for _, event in recording.events()[:-1]]
        self.start = StreamPosition(SERVER, FILE, events.FIRST_OFFSET).to_json()
        self.end = End(SERVER, FILE, events.HEADER.unpack_from(self.events[-1])[4])
        self.connections = 0

    def connect(self):
        return nullcontext(self)

    def value(self, query):
        return {"SELECT @@server_uuid": SERVER, "SELECT @@gtid_mode": "ON"}[query]

    def rows(self, query):
        return {"SHOW BINARY LOGS": [(FILE, self.end.offset)]}[query]

    def connect_binlog(self, _database, file, offset, _server):
        self.connections += 1
        body = struct.pack("<Q", offset) + file.encode()
        size = events.HEADER.size + len(body) + events.CHECKSUM_SIZE
        rotate = sealed(events.HEADER.pack(0, events.ROTATE, 1, size, 0, events.ARTIFICIAL_FLAG) + body)
        description, *rest = self.events
        if offset > events.FIRST_OFFSET:
            description = sealed(description[:13] + bytes(4) + description[17:-4])
        rest = [each for each in rest if events.HEADER.unpack_from(each)[4] > offset]
        packets = (struct.pack("<Ix", len(each) + 1) + each for each in [rotate, description, *rest])
        return _Connection(b"".join(packets), self.piece_size)


class _Connection:
    def __init__(self, data, piece_size):
        self._pieces = ([data[at : at + piece_size]] for at in range(0, len(data), piece_size))

    def receive(self, _wait):
        return next(self._pieces, [])

    def close(self):
        pass
