"""The snapshot of one table without a key.

Its records are counted, not folded by key, so it must have exactly the rows that the table had where its
generation starts. It is read in one pass, beside the stream. The rows that changed around that moment are
left out, and follow once a further pass has counted them.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence

from relay.binlog.position import End
from relay.binlog.stream import BinlogStream
from relay.cdc.snapshot.doubts import Doubts, Window
from relay.cdc.snapshot.pace import SnapshotPace
from relay.cdc.snapshot.reader import ChunkReader
from relay.cdc.snapshot.table_view import TableView
from relay.core.errors import Busy
from relay.formats.envelope import Envelope, RecordOptions, SourceInfo
from relay.model.schema import TableName, TableSchema

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_VIEWS = 0.1
_VIEWS_BEFORE_WARNING = 100
_COPIES_BYTES = 1_000_000
_ENVELOPE_BYTES = 400

# The values of the records to publish, or None if the snapshot only waits.
Turn = Sequence[bytes | None] | None


class ExactSnapshot:
    def __init__(
        self,
        name: TableName,
        schema: TableSchema,
        options: RecordOptions,
        reader: ChunkReader,
        stream: BinlogStream,
        pace: SnapshotPace,
        clock: Callable[[], float],
    ) -> None:
        self.schema = schema
        self._name = name
        self._options = options
        self._reader = reader
        self._stream = stream
        self._pace = pace
        self._clock = clock
        self._doubts = Doubts()
        self._source = SourceInfo()
        # Whether `note` has to see the table's changes.
        self.needs_changes = False

    def note(self, values: Sequence[bytes | None]) -> None:
        if self.needs_changes:
            self._doubts.note(values)

    def turns(self, on_start: Callable[[], None]) -> Generator[Turn, None, None]:
        """Take one after each read of the stream. After `Retry` or `Refused`, the snapshot is lost.

        It calls `on_start` once, when the stream is at the place whose rows it is going to give.
        """
        doubts = self._doubts
        # The further the stream is behind the first view, the more rows are in doubt.
        yield from self._reach(self._reader.high_watermark())
        with self._reader.view(self.schema, self._options, self._pace) as view:
            window = yield from self._open(view)
            on_start()
            self._source = SourceInfo(
                time.time_ns() // 1000, file=window.high.file, position=window.high.offset
            )
            self.needs_changes = True
            yield from self._reach(window.high, view)
            if doubts.are_too_many:
                raise Busy("Too many of its rows changed at the moment when its snapshot began.")
            self.needs_changes = bool(doubts)
            yield from self._read(view)
            while doubts:
                yield from self._open_useful(view)
                yield from self._read(view)

    def _open(self, view: TableView) -> Generator[None, None, Window]:
        while not self._reader.await_commits(self._stream.position()):
            yield None
        window = view.open()
        self._doubts.open(window)
        return window

    def _open_useful(self, view: TableView) -> Iterator[None]:
        """A view costs little, and reading it costs a pass over the table."""
        views = 0
        while True:
            resumes_at = self._clock() + _SECONDS_BETWEEN_VIEWS
            while self._clock() < resumes_at:
                yield None
            window = yield from self._open(view)
            yield from self._reach(window.high, view)
            if self._doubts.can_settle or view.holds_table:
                return
            if (views := views + 1) == _VIEWS_BEFORE_WARNING:
                log.warning(
                    "The snapshot of %s waits for a moment in which no copy of one of its rows is being "
                    "committed. A primary key would spare it that.",
                    self.schema,
                )

    def _read(self, view: TableView) -> Iterator[Turn]:
        # The caller discards this snapshot if the stream meets DDL on the table.
        yield from self._reach(view.start(), view)
        for chunk in view.chunks():
            # Where the engine locks the table for the SELECT, a pause would hold up its writers.
            if view.has_read_view:
                self._pace.note_read(chunk.count, self._clock())
            self._give_way(view)
            yield self._doubts.sift(chunk.encoded.values(self._source))
            while view.has_read_view and self._pace.is_paused:
                self._give_way(view)
                yield None
        envelope, rows, size = Envelope(self.schema, self._options), [], 0
        for row, copies in self._doubts.settle():
            for _ in range(copies):
                rows.append(row)
                if (size := size + len(row) + _ENVELOPE_BYTES) >= _COPIES_BYTES:
                    yield envelope.snapshot(rows, self._source)
                    rows, size = [], 0
        yield envelope.snapshot(rows, self._source)

    def _reach(self, end: End, view: TableView | None = None) -> Iterator[None]:
        while not self._stream.reached(end):
            if view:
                self._give_way(view)
            yield None

    def _give_way(self, view: TableView) -> None:
        """DDL that waits for the SELECT would hold up every other query on the table."""
        if view.holds_table and view.has_read_view and self._reader.is_locked(self._name):
            raise Busy("Its snapshot has given way to a statement that locks it.")
