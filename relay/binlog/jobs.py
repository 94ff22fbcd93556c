"""The decode pool's jobs, and the program that its second process runs to decode them."""

import pickle
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from itertools import cycle
from typing import Any

from relay.binlog.items import EventData
from relay.binlog.rows.decoder import Records, RowEncoder, row_encoder
from relay.core.errors import Stop
from relay.core.memory import keep_freed_memory
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.model.schema import TableSchema

# For each table, its `recipe` and its events.
Job = list[tuple[bytes, list[EventData]]]
# For each table, its keys and values. None if a row is damaged or the job has too many rows:
# the relay must then read those events again and decode them itself.
Result = list[tuple[Records, Records]] | None

VERSION = version("outbox-relay")
# Bounds a job's memory. Jobs are sized by a guess from their bytes, and this is over ten times the guess.
_MOST_RECORDS = 50_000


def recipe(schema: TableSchema, options: RecordOptions) -> bytes:
    """All that the second process needs to make a table's encoder. Bytes are cheap to send and to hash."""
    return pickle.dumps((schema, options))


@lru_cache(maxsize=1024)
def _encoder(recipe: bytes) -> RowEncoder:
    return row_encoder(*pickle.loads(recipe))


def decode(job: Job) -> Result:
    result, count, at = [], 0, SourceInfo()
    for table, events in job:
        append = _encoder(table).append
        keys: Records = []
        values: Records = []
        for kind, body, at.commit_us, at.server_id, at.gtid, at.file, at.position, at.thread in events:
            try:
                count += append(kind, body, 0, len(body), at, keys, values)
            except Stop:
                return None
            if count > _MOST_RECORDS:
                return None
        result.append((keys, values))
    return result


class Channel:
    """One end of a private socket pair, which only announces messages. They lie in files that both share.

    A socket's buffer is far smaller than a job, so each side would wait for the other to read.
    A message and its answer take the same file, and the files are used in turn.
    """

    def __init__(self, end: socket.socket, files: Sequence[int]) -> None:
        self._end = end
        self._to_write, self._to_read = cycle(files), cycle(files)

    def send(self, message: object) -> None:
        with open(next(self._to_write), "wb", closefd=False) as file:
            file.seek(0)
            pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
            # Without the memo, which costs more than the copying.
            pickler.fast = True
            pickler.dump(message)
        self._end.sendall(b".")

    def receive(self) -> Any:
        if not self._end.recv(1):
            raise EOFError("it was killed, or the temporary directory is full")
        with open(next(self._to_read), "rb", closefd=False) as file:
            file.seek(0)
            return pickle.load(file)


CHANNEL_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


def serve() -> None:
    """Ends when the relay does, however that happens, since its end of the socket then closes."""
    keep_freed_memory()
    with socket.socket(fileno=0) as end, suppress(*CHANNEL_ERRORS):
        channel = Channel(end, [int(file) for file in sys.argv[1:]])
        channel.send(channel.receive() == VERSION)
        while True:
            channel.send(decode(channel.receive()))


if __name__ == "__main__":
    serve()
