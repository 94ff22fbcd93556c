"""The plain path from row changes to Kafka records: the transforms, then a format."""

from collections.abc import Callable
from typing import Protocol

from relay.formats.envelope import RecordEnvelope, RecordOptions, Records, SourceInfo
from relay.formats.json_formats import DebeziumFormat, JsonFormat
from relay.formats.transforms import ExcludeColumns
from relay.formats.values import Format
from relay.model.changes import ChangeBatch, Row
from relay.model.schema import TableSchema


class RecordFormat(Protocol):
    """Encodes the changes of one table. It is made once for each schema that the transforms put out.

    Its methods run on the capture loop or in the decode pool. They must not block or modify a row,
    and they raise `Stop` for a value that the format cannot hold.
    """

    envelope: RecordEnvelope

    def key(self, row: Row) -> bytes | None:
        """The key of the row's records, or None if the table has no key.

        A row must get the same bytes from the stream and from a snapshot, which compares the two.
        """

    def encode(self, batch: ChangeBatch, source: SourceInfo) -> tuple[Records, Records]:
        """The keys and the values of the batch's records, in order. The caller reuses `source` afterwards.

        A snapshot's row gives exactly one record. Other changes may give several, as a delete does.
        """


def _avro_format(schema: TableSchema, options: RecordOptions) -> RecordFormat:
    # Only a relay that writes Avro spends the time and the memory for its tables.
    from relay.formats.avro.format import AvroFormat

    return AvroFormat(schema, options)


_FORMATS: dict[Format, Callable[[TableSchema, RecordOptions], RecordFormat]] = {
    "json": JsonFormat,
    "debezium": DebeziumFormat,
    # The schemas are put around the finished records.
    "debezium-schemas": DebeziumFormat,
    "avro": _avro_format,
}


class RecordPipeline:
    """Makes the records of one table from its rows, wherever they were read."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._transforms = (ExcludeColumns(options.excluded), *options.transforms)
        for transform in self._transforms:
            schema = transform.schema(schema)
        # The schema of the records.
        self.schema = schema
        self.format = _FORMATS[options.format](schema, options)

    def transform(self, batch: ChangeBatch) -> ChangeBatch:
        for transform in self._transforms:
            batch = transform.apply(batch)
        return batch

    def encode(self, batch: ChangeBatch, source: SourceInfo) -> tuple[Records, Records]:
        """Keys and values. A transform may drop changes, so the records don't show what the table did."""
        return self.format.encode(self.transform(batch), source)
