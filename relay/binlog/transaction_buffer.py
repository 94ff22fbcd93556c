"""Holds a transaction's changes until its end shows that they count."""

import marshal
import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from relay.core.errors import Stop

# Event type, offset in the binlog, the table map's body (empty for a statement), and the event's body.
BufferedEvent = tuple[int, int, bytes, bytes]

MEMORY_LIMIT = 4 << 20
_CHANGE_OVERHEAD = 200
_BLOCK_SIZE = struct.Struct("<Q")
# Many systems keep /tmp in memory.
_ON_DISK = "/var/tmp"


def _directory() -> str | None:
    return os.environ.get("TMPDIR") or (_ON_DISK if os.access(_ON_DISK, os.W_OK) else None)


def temporary_file() -> IO[bytes]:
    """Nameless, so that not even a killed process leaves it behind."""
    return tempfile.TemporaryFile(dir=_directory())


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Stop(
            f"A large transaction cannot be kept in {_directory() or 'a temporary file'} while it is "
            f"published: {error.strerror}. Set TMPDIR to a writable directory with room for it."
        ) from None


class TransactionBuffer:
    """In memory up to a limit, and in a temporary file beyond it."""

    def __init__(self) -> None:
        self.memory = 0
        self._recent: list[BufferedEvent] = []
        self._file: IO[bytes] | None = None
        self._spilled = 0
        # Numbers of spilled changes that were rolled back, in order.
        self._undone: list[range] = []

    def mark(self) -> int:
        return self._spilled + len(self._recent)

    def add(self, change: BufferedEvent) -> None:
        self._recent.append(change)
        self.memory += len(change[3]) + _CHANGE_OVERHEAD
        if self.memory > MEMORY_LIMIT:
            self.spill()

    def roll_back_to(self, mark: int) -> None:
        del self._recent[max(mark - self._spilled, 0) :]
        if mark < self._spilled:
            kept = [numbers for numbers in self._undone if numbers.start < mark]
            self._undone = [*kept, range(mark, self._spilled)]

    def spill(self) -> None:
        with disk_errors():
            self._file = self._file or temporary_file()
            block = marshal.dumps(self._recent)
            self._file.write(_BLOCK_SIZE.pack(len(block)))
            self._file.write(block)
        self._spilled += len(self._recent)
        self._recent, self.memory = [], 0

    def __iter__(self) -> Iterator[BufferedEvent]:
        if self._file:
            undone = self._undone[::-1]
            for number, change in enumerate(self._read_back(self._file)):
                while undone and number >= undone[-1].stop:
                    undone.pop()
                if not undone or number < undone[-1].start:
                    yield change
        yield from self._recent

    def _read_back(self, file: IO[bytes]) -> Iterator[BufferedEvent]:
        with disk_errors():
            file.seek(0)
            while size := file.read(_BLOCK_SIZE.size):
                yield from marshal.loads(file.read(*_BLOCK_SIZE.unpack(size)))

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
