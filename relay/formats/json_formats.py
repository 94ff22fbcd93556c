"""The `json` and `debezium` formats, which share an envelope and differ in their values."""

from orjson import dumps

from relay.formats.debezium_rows import row_converter
from relay.formats.envelope import Envelope, RecordEnvelope, RecordOptions, Records, SourceInfo, ending
from relay.formats.json_types import types_field
from relay.model.changes import ChangeBatch, Row
from relay.model.schema import TableSchema


class JsonFormat:
    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self.envelope: RecordEnvelope = Envelope(schema, options)
        self._key_names = [part.name for part in schema.key]
        self._documents = [column.name for column in schema.columns if column.type == "json"]

    def key(self, row: Row) -> bytes | None:
        if not self._key_names:
            return None
        return self._key(self._converted({name: row[name] for name in self._key_names}))

    def encode(self, batch: ChangeBatch, source: SourceInfo) -> tuple[Records, Records]:
        if batch.is_snapshot:
            rows = [change.after for change in batch.changes if change.after is not None]
            images = (self._after(row, is_snapshot=True) for row in rows)
            return list(map(self.key, rows)), [*self.envelope.snapshot(images, source)]
        keys: Records = []
        values: Records = []
        place = self.envelope.source(source)

        def add(op: bytes, key: bytes | None, before: Row | None, after: Row | None, number: int) -> None:
            keys.append(key)
            values.append(self._value(op, before, after, place, number, source))

        for before, after, number in batch.changes:
            old_key = None if before is None else self.key(before)
            new_key = None if after is None else self.key(after)
            if before is not None and after is not None and old_key == new_key:
                add(b"u", new_key, before, after, number)
                continue
            if before is not None:
                add(b"d", old_key, before, None, number)
                # A tombstone without a key would remove nothing.
                if old_key is not None:
                    keys.append(old_key)
                    values.append(None)
            if after is not None:
                add(b"c", new_key, None, after, number)
        return keys, values

    def _key(self, converted: Row) -> bytes:
        # A copy, since orjson's results hold kilobytes of spare room.
        return bytes(memoryview(dumps(converted)))

    def _value(
        self, op: bytes, before: Row | None, after: Row | None, place: bytes, number: int, source: SourceInfo
    ) -> bytes:
        old = b"null" if before is None else dumps(self._converted(before))
        new = b"null" if after is None else self._after(after)
        return b'{"before":%b,"after":%b%b%d%b' % (old, new, place, number, ending(op, source))

    def _after(self, row: Row, is_snapshot: bool = False) -> bytes:
        row = self._converted(row, is_snapshot)
        return dumps(row) + types_field(row, self._documents)

    def _converted(self, row: Row, is_snapshot: bool = False) -> Row:
        return row


class DebeziumFormat(JsonFormat):
    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        super().__init__(schema, options)
        self._from_stream = row_converter(schema, options.modes, is_snapshot=False)
        self._from_snapshot = row_converter(schema, options.modes, is_snapshot=True)

    def _converted(self, row: Row, is_snapshot: bool = False) -> Row:
        return self._from_snapshot(row) if is_snapshot else self._from_stream(row)
