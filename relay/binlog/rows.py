"""A rows event -> Kafka keys and values. Every captured change passes through here."""

from collections.abc import Callable
from functools import cached_property, lru_cache

from orjson import dumps
from pymysqlreplication.constants import BINLOG

from relay.binlog.cursor import DAMAGE, ByteCursor
from relay.binlog.images import ImageReaders, Row
from relay.binlog.partial_json import PartialUpdates
from relay.errors import Stop
from relay.records.codegen import Scope
from relay.records.envelope import Envelope, Origin, RecordOptions, ending, object_template
from relay.records.memo import Memo
from relay.records.schema import INTEGER_BYTES, TableSchema

WRITE = BINLOG.WRITE_ROWS_EVENT_V2
UPDATE = BINLOG.UPDATE_ROWS_EVENT_V2
DELETE = BINLOG.DELETE_ROWS_EVENT_V2
PARTIAL_UPDATE = BINLOG.PARTIAL_UPDATE_ROWS_EVENT

_POST_HEADER = 8
# An encoder holds its last row, which adds up over many tables if the rows are large.
_LARGEST_KEPT = 16_384
_IMAGES_PER_ROW = {WRITE: 1, DELETE: 1, UPDATE: 2, PARTIAL_UPDATE: 2}
_NUMBERS: Memo[int, bytes] = Memo(b"%d".__mod__, 4096)
_NO_BEFORE = b'{"before":null,"after":'
_BEFORE = b'{"before":'
_AFTER = b',"after":'
_NO_AFTER = b',"after":null'

Records = list[bytes | None]


@lru_cache(maxsize=1024)
def row_encoder(schema: TableSchema, options: RecordOptions) -> "RowEncoder":
    return RowEncoder(schema, options)


class RowEncoder:
    """For one table and one thread. `data[start:end]` is an event less its header and checksum."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._schema = schema
        self._options = options
        self._source = Envelope(schema, options).source
        self._readers = ImageReaders(schema, options)
        self._key = _key_function(schema)
        # Readers overwrite these, which is cheaper than building a dict for each row.
        self._before: Row = dict.fromkeys(column.name for column in schema.without(options.excluded).columns)
        self._after = self._before.copy()
        self._full_headers: dict[int, bytes] = {}

    def append(
        self,
        event_type: int,
        data: bytes,
        start: int,
        end: int,
        origin: Origin,
        keys: Records,
        values: Records,
    ) -> int:
        """Appends all of the event's records or none. Returns its number of rows."""
        count = len(keys)
        try:
            at = self._first_row(event_type, data, start)
            source, key_of = self._source(origin), self._key
            readers, row, number = self._readers, self._after, 0
            size = readers.bitmap_size
            if event_type == WRITE:
                last = ending(b"c", origin)
                while at < end:
                    at = readers[data[at : at + size]](data, at, row)
                    keys.append(key_of(row))
                    values.append(b"".join((_NO_BEFORE, dumps(row), source, _NUMBERS[number], last)))
                    number += 1
            elif event_type == DELETE:
                last = ending(b"d", origin)
                while at < end:
                    at = readers[data[at : at + size]](data, at, row)
                    _delete(key_of(row), row, source + _NUMBERS[number], last, keys, values)
                    number += 1
            else:
                before, last = self._before, ending(b"u", origin)
                while at < end:
                    if event_type == UPDATE:
                        at = readers[data[at : at + size]](data, at, before)
                        at = readers[data[at : at + size]](data, at, row)
                    else:
                        at = self._partial.read(data, at, before, row)
                    key, old_key = key_of(row), key_of(before)
                    if key == old_key:
                        parts = (_BEFORE, dumps(before), _AFTER, dumps(row), source, _NUMBERS[number], last)
                        values.append(b"".join(parts))
                    else:
                        numbered = source + _NUMBERS[number]
                        _delete(old_key, before, numbered, ending(b"d", origin), keys, values)
                        values.append(b"".join((_NO_BEFORE, dumps(row), numbered, ending(b"c", origin))))
                    keys.append(key)
                    number += 1
            if at != end:
                raise ValueError("its last row is cut short")
        except DAMAGE as error:
            del keys[count:], values[count:]
            raise self._damaged(error) from error
        if end - start > _LARGEST_KEPT:
            self._before, self._after = dict.fromkeys(row), dict.fromkeys(row)
        return number

    def changes(
        self, event_type: int, data: bytes, start: int, end: int
    ) -> list[tuple[Row | None, Row | None]]:
        """Each row before and after its change."""
        readers = self._readers
        changes: list[tuple[Row | None, Row | None]] = []
        try:
            at = self._first_row(event_type, data, start)
            while at < end:
                before = None if event_type == WRITE else self._before.copy()
                after = None if event_type == DELETE else self._after.copy()
                if event_type == PARTIAL_UPDATE and before is not None and after is not None:
                    at = self._partial.read(data, at, before, after)
                else:
                    for row in (before, after):
                        if row is not None:
                            at = readers[data[at : at + readers.bitmap_size]](data, at, row)
                changes.append((before, after))
            if at != end:
                raise ValueError("its last row is cut short")
        except DAMAGE as error:
            raise self._damaged(error) from error
        return changes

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
            if ~cursor.integer(self._readers.bitmap_size) & (1 << columns) - 1:
                raise Stop(
                    f"A change to {self._schema} was logged without some columns. Set binlog_row_image "
                    "= 'FULL' on the server and in every session that writes, then snapshot the table again."
                )
        self._full_headers[event_type] = data[start : cursor.position]
        return cursor.position

    def _damaged(self, error: Exception) -> Stop:
        # Only the kind of a library's error, since its text may quote the row.
        cause = error if type(error) is ValueError else type(error).__name__
        return Stop(
            f"A change to {self._schema} can't be decoded ({cause}). Check the binlog with mysqlbinlog."
        )


def _delete(
    key: bytes | None, row: Row, numbered: bytes, last: bytes, keys: Records, values: Records
) -> None:
    keys.append(key)
    values.append(b"".join((_BEFORE, dumps(row), _NO_AFTER, numbered, last)))
    # A tombstone without a key would remove nothing.
    if key is not None:
        keys.append(key)
        values.append(None)


def _key_function(schema: TableSchema) -> Callable[[Row], bytes | None]:
    if not schema.key:
        return lambda row: None
    scope = Scope()
    slots, arguments = [], ""
    for column in schema.key_columns:
        value = f"row[{scope.bind(column.name)}]"
        is_integer = column.type in INTEGER_BYTES
        slots.append(b"%d" if is_integer else b"%b")
        arguments += f"{value}, " if is_integer else f"{scope.bind(dumps)}({value}), "
    return scope.function(
        "row", [f"return {scope.bind(object_template(schema.key_columns, slots))} % ({arguments})"]
    )
