"""A rows event -> Kafka keys and values. Every captured change passes through here."""

from functools import cached_property, lru_cache

from relay.binlog.protocol.cursor import DAMAGE, ByteCursor
from relay.binlog.rows.images import Images, Row
from relay.binlog.rows.loops import DELETE, PARTIAL_UPDATE, UPDATE, WRITE, Loop, Records, row_loop
from relay.binlog.rows.partial_json import PartialUpdates
from relay.core.errors import Stop
from relay.formats.envelope import Envelope, RecordOptions, SourceInfo
from relay.model.schema import TableSchema

__all__ = ["DELETE", "PARTIAL_UPDATE", "UPDATE", "WRITE", "Records", "RowEncoder", "row_encoder"]

_POST_HEADER = 8
# An encoder holds its last row, which adds up over many tables if the rows are large.
_LARGEST_KEPT = 16_384
_IMAGES_PER_ROW = {WRITE: 1, DELETE: 1, UPDATE: 2, PARTIAL_UPDATE: 2}


@lru_cache(maxsize=1024)
def row_encoder(schema: TableSchema, options: RecordOptions) -> "RowEncoder":
    return RowEncoder(schema, options)


class RowEncoder:
    """For one table and one thread. `data[start:end]` is an event less its header and checksum."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._schema = schema
        self._options = options
        self._source = Envelope(schema, options).source
        self._loops: dict[int, Loop] = {}
        self._images = Images(schema, options, on_new_bitmap=self._loops.clear)
        # Each row overwrites this, which is cheaper than building a dict for each row.
        self._row: Row = dict.fromkeys(column.name for column in schema.without(options.excluded).columns)
        self._full_headers: dict[int, bytes] = {}

    def append(
        self,
        event_type: int,
        data: bytes,
        start: int,
        end: int,
        origin: SourceInfo,
        keys: Records,
        values: Records,
    ) -> int:
        """Appends all of the event's records or none. Returns its number of rows."""
        count = len(keys)
        try:
            at = self._first_row(event_type, data, start)
            loop = self._loops.get(event_type) or self._new_loop(event_type)
            rows = loop(data, at, end, self._row, self._source(origin), origin, keys, values)
        except DAMAGE as error:
            del keys[count:], values[count:]
            raise self._damaged(error) from error
        if end - start > _LARGEST_KEPT:
            self._row = dict.fromkeys(self._row)
        return rows

    def changes(
        self, event_type: int, data: bytes, start: int, end: int
    ) -> list[tuple[Row | None, Row | None]]:
        """Each row before and after its change."""
        changes: list[tuple[Row | None, Row | None]] = []
        try:
            at = self._first_row(event_type, data, start)
            while at < end:
                before = None if event_type == WRITE else self._row.copy()
                after = None if event_type == DELETE else self._row.copy()
                if event_type == PARTIAL_UPDATE and before is not None and after is not None:
                    at = self._partial.read(data, at, before, after)
                else:
                    for row in (before, after):
                        if row is not None:
                            at = self._images.read(data, at, row)
                changes.append((before, after))
            if at != end:
                raise ValueError("its last row is cut short")
        except DAMAGE as error:
            raise self._damaged(error) from error
        return changes

    def _new_loop(self, event_type: int) -> Loop:
        def read_partial(data: bytes, at: int, before: Row, after: Row) -> int:
            return self._partial.read(data, at, before, after)

        loop = self._loops[event_type] = row_loop(event_type, self._schema, self._images, read_partial)
        return loop

    @cached_property
    def _partial(self) -> PartialUpdates:
        return PartialUpdates(self._schema, self._options)

    def _first_row(self, event_type: int, data: bytes, start: int) -> int:
        """Checks that the images are full. The header is nearly always that of the last event."""
        start += _POST_HEADER
        known = self._full_headers.get(event_type)
        if known and data[start : (at := start + len(known))] == known:
            return at
        images = _IMAGES_PER_ROW[event_type]
        cursor = ByteCursor(data, start)
        cursor.take(max(0, cursor.integer(2) - 2))
        columns = len(self._schema.columns)
        if cursor.packed_integer() != columns:
            raise ValueError("its table map has another number of columns")
        for _ in range(images):
            if ~cursor.integer(self._images.bitmap_size) & (1 << columns) - 1:
                raise Stop(
                    f"A change to {self._schema} was logged without some columns. Set binlog_row_image "
                    "= 'FULL' on the server and in every session that writes, for later changes."
                )
        self._full_headers[event_type] = data[start : cursor.position]
        return cursor.position

    def _damaged(self, error: Exception) -> Stop:
        # Only the kind of a library's error, since its text may quote the row.
        cause = error if type(error) is ValueError else type(error).__name__
        return Stop(
            f"A change to {self._schema} can't be decoded ({cause}). Check the binlog with mysqlbinlog."
        )
