"""The plain path's `avro` format."""

from relay.formats.avro.binary import long, struct_writer
from relay.formats.avro.envelope import NULL, PRESENT, AvroEnvelope, ending
from relay.formats.connect_schema import struct
from relay.formats.connect_tables import row_schema
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.formats.json_formats import DebeziumFormat
from relay.model.changes import Row
from relay.model.schema import TableSchema


class AvroFormat(DebeziumFormat):
    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        super().__init__(schema, options)
        self.envelope = envelope = AvroEnvelope(schema, options)
        self._tag = envelope.layout.tag
        self._write_row = struct_writer(row_schema(schema, options))
        self._write_key = struct_writer(envelope.layout.key or struct(""))

    def _key(self, converted: Row) -> bytes:
        return self._write_key(converted)

    def _after(self, row: Row, is_snapshot: bool = False) -> bytes:
        return self._write_row(self._converted(row, is_snapshot))

    def _value(
        self, op: bytes, before: Row | None, after: Row | None, place: bytes, number: int, source: SourceInfo
    ) -> bytes:
        old, new = (NULL if row is None else PRESENT + self._after(row) for row in (before, after))
        return b"".join((self._tag, old, new, place, long(number), ending(op, source)))
