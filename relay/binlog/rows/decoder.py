"""Turns a rows event into row changes, or into Kafka records. Every captured change passes through here."""

from functools import cached_property, lru_cache, partial

from relay.binlog.protocol.cursor import DAMAGE, ByteCursor
from relay.binlog.rows.images import Images
from relay.binlog.rows.loops import DELETE, PARTIAL_UPDATE, UPDATE, WRITE, Loop, record_code, row_loop
from relay.binlog.rows.partial_json import PartialUpdates
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions, Records, SourceInfo
from relay.formats.fused_masks import fused_masks
from relay.formats.pipeline import RecordPipeline
from relay.model.changes import ChangeBatch, Row, RowChange
from relay.model.schema import TableSchema

__all__ = [
    "DELETE",
    "PARTIAL_UPDATE",
    "UPDATE",
    "WRITE",
    "Records",
    "RowDecoder",
    "RowEncoder",
    "row_decoder",
    "row_encoder",
]

_POST_HEADER = 8
# An encoder holds its last row, which adds up over many tables if the rows are large.
_LARGEST_KEPT = 16_384
_IMAGES_PER_ROW = {WRITE: 1, DELETE: 1, UPDATE: 2, PARTIAL_UPDATE: 2}
# Twice as fast as calling the class, whose constructor is Python code.
_row_change = partial(tuple.__new__, RowChange)


@lru_cache(maxsize=1024)
def row_encoder(schema: TableSchema, options: RecordOptions) -> "RowEncoder":
    return RowEncoder(schema, options)


@lru_cache(maxsize=1024)
def row_decoder(schema: TableSchema, excluded: frozenset[str] = frozenset()) -> "RowDecoder":
    return RowDecoder(schema, excluded)


class RowDecoder:
    """Decodes the rows events of one table. It skips the bytes of excluded columns."""

    def __init__(self, schema: TableSchema, excluded: frozenset[str] = frozenset()) -> None:
        self._schema = schema
        self._excluded = excluded
        self._decoded_schema = schema.without(excluded)
        self._empty_row: Row = dict.fromkeys(column.name for column in self._decoded_schema.columns)
        self._first_row = _EventHeaders(schema).first_row
        self._images = Images(schema, excluded)

    def decode(self, event_type: int, data: bytes, start: int, end: int) -> ChangeBatch:
        """`data[start:end]` is the event without its header and checksum. Raises `Stop` if it is damaged.

        Each image gets a dict of its own, so the caller may keep the rows.
        """
        changes: list[RowChange] = []
        read, new_row = self._images.read, self._empty_row.copy
        before = after = None
        try:
            at = self._first_row(event_type, data, start)
            while at < end:
                if event_type == PARTIAL_UPDATE:
                    at = self._partial.read(data, at, before := new_row(), after := new_row())
                else:
                    if event_type != WRITE:
                        at = read(data, at, before := new_row())
                    if event_type != DELETE:
                        at = read(data, at, after := new_row())
                changes.append(_row_change((before, after, len(changes))))
            if at != end:
                raise ValueError("its last row is cut short")
        except DAMAGE as error:
            raise _damaged(self._schema, error) from error
        return ChangeBatch(self._decoded_schema, changes)

    @cached_property
    def _partial(self) -> PartialUpdates:
        return PartialUpdates(self._schema, self._excluded)


class RowEncoder:
    """Makes records from the rows events of one table, in one thread.

    The plain path is a `RowDecoder` and then a `RecordPipeline`. While `fused_masks` allows it, a generated
    loop gives the same bytes faster. Partial JSON updates always take the plain path.
    """

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._schema = schema
        self._options = options
        self._first_row = _EventHeaders(schema).first_row
        self._fused_types = () if fused_masks(schema, options) is None else (WRITE, UPDATE, DELETE)
        self._loops: dict[int, Loop] = {}
        if self._fused_types:
            self._code = record_code(schema, options, self._loops.clear)
            self._source = self._code.source
        elif options.format == "avro":
            _ = self._pipeline  # The relay must know the layout, even if only the second process has rows.
        # The loops overwrite this for each image, which is cheaper than a new dict. No transform sees it.
        self._row: Row = dict.fromkeys(column.name for column in schema.without(options.excluded).columns)

    def append(
        self,
        event_type: int,
        data: bytes,
        start: int,
        end: int,
        source: SourceInfo,
        keys: Records,
        values: Records,
    ) -> int:
        """Appends all of the event's records or none, and raises as `RowDecoder.decode` does.

        Returns the number of rows in the event, including any that a transform dropped.
        """
        if event_type not in self._fused_types:
            batch = self._decoder.decode(event_type, data, start, end)
            new_keys, new_values = self._pipeline.encode(batch, source)
            keys += new_keys
            values += new_values
            return len(batch.changes)
        count = len(keys)
        try:
            at = self._first_row(event_type, data, start)
            loop = self._loops.get(event_type) or self._new_loop(event_type)
            rows = loop(data, at, end, self._row, self._source(source), source, keys, values)
        except (Stop, *DAMAGE) as error:
            del keys[count:], values[count:]
            if isinstance(error, Stop):
                raise
            raise _damaged(self._schema, error) from error
        if end - start > _LARGEST_KEPT:
            self._row = dict.fromkeys(self._row)
        return rows

    def _new_loop(self, event_type: int) -> Loop:
        loop = self._loops[event_type] = row_loop(event_type, self._schema, self._code)
        return loop

    @cached_property
    def _decoder(self) -> RowDecoder:
        return RowDecoder(self._schema, self._options.excluded)

    @cached_property
    def _pipeline(self) -> RecordPipeline:
        return RecordPipeline(self._schema, self._options)


class _EventHeaders:
    def __init__(self, schema: TableSchema) -> None:
        self._schema = schema
        self._full_headers: dict[int, bytes] = {}

    def first_row(self, event_type: int, data: bytes, start: int) -> int:
        """Checks that the event's images have every column, and returns where the first one starts."""
        start += _POST_HEADER
        # The header is nearly always the same as that of the last event.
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
            if ~cursor.integer((columns + 7) // 8) & (1 << columns) - 1:
                raise Stop(
                    f"A change to {self._schema} was logged without some columns. Set binlog_row_image "
                    "= 'FULL' on the server and in every session that writes, for later changes."
                )
        self._full_headers[event_type] = data[start : cursor.position]
        return cursor.position


def _damaged(schema: TableSchema, error: Exception) -> Stop:
    # Only the kind of a library's error, since its text may quote the row.
    cause = error if type(error) is ValueError else type(error).__name__
    return Stop(f"A change to {schema} can't be decoded ({cause}). Check the binlog with mysqlbinlog.")
