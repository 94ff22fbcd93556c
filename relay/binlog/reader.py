"""Reads a binlog as whole transactions, with checksums verified."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

from zlib_ng.zlib_ng import crc32

from relay.binlog.protocol import events
from relay.binlog.protocol.events import CHECKSUM_SIZE, HEADER, INTACT
from relay.binlog.protocol.gtid import GtidSet
from relay.binlog.protocol.packets import Packets
from relay.binlog.tables import TableMaps
from relay.binlog.transaction import Transaction, TransactionOutcome

# A large compressed transaction is unpacked in steps, so that the caller stays responsive.
_EVENTS_A_STEP = 500
_AFTER_A_TRANSACTION = events.GTIDS | {events.ROTATE, events.FORMAT_DESCRIPTION}
_FILE_NAME = re.compile(rb"[^\0]+\.[0-9]+")


class FileStart(NamedTuple):
    """The reader has entered a file, at its start or further on."""

    created: int
    # All that came before the file. None where the reader entered further on.
    previous: GtidSet | None


class TransactionReader:
    def __init__(self, packets: Packets, tables: TableMaps, file: str, offset: int) -> None:
        self.packets = packets
        self.file = file
        # Counted here, because the offsets in events wrap at 4 GB.
        self.offset = offset
        self.checksum_size = CHECKSUM_SIZE
        self._tables = tables
        self._file_created = 0
        self._open: Transaction | None = None
        self._unpacking: Iterator[tuple[int, int, bytes]] | None = None
        self._payload_offset = 0
        # The event that showed where a damaged transaction ends.
        self._put_back: bytes | None = None

    @property
    def between_transactions(self) -> bool:
        return self._open is None and self._put_back is None and self.packets.between_events

    @property
    def boundary(self) -> int:
        """The offset up to which every transaction has been returned."""
        return self._open.start if self._open else self.offset

    @property
    def is_unpacking(self) -> bool:
        return self._unpacking is not None

    def next(self) -> Transaction | FileStart | None:
        """None when it needs more bytes, or has paused while it `is_unpacking`."""
        while True:
            try:
                if self._unpacking:
                    if not self._unpack_some(self._unpacking):
                        return None
                else:
                    event, self._put_back = self._put_back or self.packets.next_event(), None
                    if event is None:
                        return None
                    if start := self._take(event) if isinstance(event, bytes) else self._take_long(event):
                        return start
            except events.MALFORMED as error:
                self._note_damage(str(error))
            if (transaction := self._open) and transaction.outcome:
                transaction.end, self._open = self.offset, None
                return transaction

    def _take(self, event: bytes) -> FileStart | None:
        created, kind, server_id, size, after, flags = HEADER.unpack_from(event)
        body = self._verified_body(event, kind, flags)
        if body is None:
            self._open = self._open or self._begin(server_id)
            self.offset += 0 if kind in events.HEARTBEATS else size
            raise ValueError("an event fails its checksum")
        if self._open and self._open.is_damaged:
            # Its own events cannot be trusted to say where it ends, but what comes next can.
            if kind in _AFTER_A_TRANSACTION or kind in events.HEARTBEATS:
                self._open.outcome, self._put_back = TransactionOutcome.COMMITTED, event
            else:
                self.offset += size
        elif kind in events.HEARTBEATS:
            pass
        elif self._open and kind in _AFTER_A_TRANSACTION:
            self._put_back = event
            raise ValueError("its last events are missing")
        elif self._open or kind in events.GTIDS:
            self._add(kind, flags, server_id, size, after, body)
        elif kind == events.ROTATE:
            self._rotate(body)
        elif kind == events.FORMAT_DESCRIPTION:
            self._file_created = created
            # Sent again, with no offset, to a replica that starts further on.
            self.offset = after or self.offset
            return FileStart(created, None)
        elif kind == events.PREVIOUS_GTIDS:
            self.offset += size
            return FileStart(self._file_created, events.parse_gtid_set(body))
        elif kind in events.INERT or flags & events.IGNORABLE_FLAG:
            self.offset += size
        else:
            self._add(kind, flags, server_id, size, after, body)
        return None

    def _verified_body(self, event: bytes, kind: int, flags: int) -> bytes | None:
        is_intact = crc32(event) == INTACT
        if kind == events.FORMAT_DESCRIPTION:
            # It names the file's checksum method just before its own checksum, which is stale under NONE.
            with_method = event[: -CHECKSUM_SIZE - 1] + b"\1" + event[-CHECKSUM_SIZE:]
            has_checksums = event[-CHECKSUM_SIZE - 1] or crc32(with_method) == INTACT
            self.checksum_size = CHECKSUM_SIZE if has_checksums else 0
        elif kind == events.ROTATE and flags & events.ARTIFICIAL_FLAG:
            # It comes ahead of the description that says whether there are checksums.
            return event[HEADER.size : -CHECKSUM_SIZE if is_intact else None]
        if self.checksum_size and not is_intact:
            return None
        return event[HEADER.size : len(event) - self.checksum_size]

    def _add(self, kind: int, flags: int, server_id: int, size: int, after: int, body: bytes) -> None:
        is_first, offset = self._open is None, self.offset
        transaction = self._open = self._open or self._begin(server_id)
        self.offset += size
        if missing := (after - self.offset) & events.OFFSET_MASK:
            self.offset += missing
            raise ValueError("events are missing or out of order")
        if kind in events.GTIDS:
            transaction.gtid, transaction.commit_us = events.parse_gtid(kind, body)
        elif is_first and kind in (events.QUERY, events.TABLE_MAP, events.XID, events.PAYLOAD, *events.ROWS):
            raise ValueError("its first event is missing")
        elif kind == events.PAYLOAD:
            self._unpacking, self._payload_offset = events.unpack_payload(io.BytesIO(body)), offset
        else:
            transaction.add(kind, flags, body, offset)

    def _take_long(self, file: IO[bytes]) -> FileStart | None:
        _, kind, _, size, _, _ = HEADER.unpack(file.read(HEADER.size))
        file.seek(0)
        if kind != events.PAYLOAD or self._open is None or self._open.is_damaged:
            with file:
                return self._take(file.read())
        checksum = 0
        for piece in iter(partial(file.read, 1 << 20), b""):
            checksum = crc32(piece, checksum)
        self._payload_offset = self.offset
        self.offset += size
        if self.checksum_size and checksum != INTACT:
            file.close()
            raise ValueError("an event fails its checksum")
        file.truncate(size - self.checksum_size)
        file.seek(HEADER.size)
        self._unpacking = _unpack_and_close(file)
        return None

    def _unpack_some(self, inner: Iterator[tuple[int, int, bytes]]) -> bool:
        """Whether that was all."""
        assert self._open
        count = 0
        for kind, flags, body in islice(inner, _EVENTS_A_STEP):
            self._open.add(kind, flags, body, self._payload_offset)
            count += 1
        if count == _EVENTS_A_STEP:
            return False
        self._unpacking = None
        if not self._open.outcome:
            raise ValueError("its last compressed events are missing")
        return True

    def _begin(self, server_id: int) -> Transaction:
        return Transaction(self.file, self.offset, server_id, self._tables)

    def _rotate(self, body: bytes) -> None:
        if not _FILE_NAME.fullmatch(name := body[8:]):
            raise ValueError("the name of the next file cannot be read")
        self.file, self.offset = name.decode(), int.from_bytes(body[:8], "little")

    def _note_damage(self, cause: str) -> None:
        transaction = self._open = self._open or self._begin(0)
        if not transaction.is_damaged:
            transaction.problem = (
                f"It is damaged: {cause.rstrip('.')}. If a restart of the relay stops here too, "
                "the file itself is damaged: point --db at a replica that has a good copy."
            )
        transaction.is_damaged, transaction.outcome, self._unpacking = True, None, None

    def close(self) -> None:
        self.packets.close()
        if self._open:
            self._open.changes.close()


def _unpack_and_close(file: IO[bytes]) -> Iterator[tuple[int, int, bytes]]:
    with file:
        yield from events.unpack_payload(file)
