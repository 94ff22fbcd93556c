"""Cuts the bytes that arrive into events."""

import io
import struct
from typing import IO

from relay.binlog.protocol.connection import BinlogConnection
from relay.binlog.protocol.events import HEADER
from relay.binlog.transaction_buffer import disk_errors, temporary_file
from relay.core.errors import Retry

# A packet is a 3-byte length, a sequence number, a zero, and the event.
PREFIX_SIZE = 5
LENGTH_MASK = 0xFFFFFF
_LENGTH = struct.Struct("<I").unpack_from
_EVENT_SIZE_AT = PREFIX_SIZE + 9


class Packets:
    """`data[at:]` is unread and starts with a packet. The fast path reads it in place."""

    def __init__(self, connection: BinlogConnection) -> None:
        self.data = b""
        self.at = 0
        self._connection = connection
        # Joined only once the first packet is whole, so that a long one is not copied again and again.
        self._waiting: list[bytes] = []
        self._missing = 0
        # An event of 16 MB or more comes in several packets, and may be a compressed transaction of 1 GB.
        self._long_event: IO[bytes] | None = None

    @property
    def between_events(self) -> bool:
        return self._long_event is None

    def receive(self, wait: float) -> bool:
        """Whether anything arrived."""
        pieces = self._connection.receive(wait)
        self._waiting += pieces
        self._missing -= sum(map(len, pieces))
        if pieces and self._missing <= 0:
            self.data, self.at = b"".join([self.data[self.at :], *self._waiting]), 0
            self._waiting, self._missing = [], 0
        return bool(pieces)

    def next_event(self) -> bytes | IO[bytes] | None:
        """The next whole event, if one has arrived. A long one comes as a file, which the caller closes."""
        while (available := len(self.data) - self.at) >= 4 and not self._waiting:
            data, at = self.data, self.at
            length = _LENGTH(data, at)[0] & LENGTH_MASK
            if self._long_event is None and available < min(4 + length, PREFIX_SIZE + HEADER.size):
                break
            if self._long_event is None:
                self._check_start(length)
            if available < 4 + length:
                self._missing = 4 + length - available
                break
            self.at = end = at + 4 + length
            if length < LENGTH_MASK and self._long_event is None:
                return data[at + PREFIX_SIZE : end]
            with disk_errors():
                start = at + (4 if self._long_event else PREFIX_SIZE)
                event = self._long_event = self._long_event or temporary_file()
                event.write(memoryview(data)[start:end])
                if length < LENGTH_MASK:
                    self._long_event = None
                    event.seek(0, io.SEEK_SET)
                    return event
        return None

    def _check_start(self, length: int) -> None:
        data, at = self.data, self.at
        if length and data[at + 4]:
            self._connection.fail(data[at + 4 : at + 4 + length])
        # A wrong length would leave us waiting for bytes that never come.
        if length <= HEADER.size or length != min(_LENGTH(data, at + _EVENT_SIZE_AT)[0] + 1, LENGTH_MASK):
            raise Retry(f"{self._connection.place} sent a garbled packet. Check the network and any proxy.")

    def close(self) -> None:
        self._connection.close()
        if self._long_event:
            self._long_event.close()
