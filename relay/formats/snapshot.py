"""Turns the values that a SELECT returned into rows, or into a snapshot's records."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from relay.formats.chunk import ChunkEncoder
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.formats.fused_masks import cell_masker, fused_masks
from relay.formats.pipeline import RecordPipeline
from relay.formats.values import from_wire
from relay.model.changes import ChangeBatch, Row, RowChange
from relay.model.schema import TableSchema

EncodeChunk = Callable[[list[bytes], bytes], tuple[Sequence[bytes | None], list[bytes]]]
"""Gives keys and rows, for the cells of row after row and what stands for NULL."""


class EncodedChunk(NamedTuple):
    """The keys are needed at once, and the values when the chunk's place in the binlog is known."""

    keys: Sequence[bytes | None]
    values: Callable[[SourceInfo], Sequence[bytes | None]]
    """Gives one value for each key."""


def _chunk_encoder(schema: TableSchema, options: RecordOptions) -> EncodeChunk:
    if options.format != "avro":
        return ChunkEncoder(schema, options.format, options.modes).encode
    from relay.formats.avro.chunk import AvroChunkEncoder

    return AvroChunkEncoder(schema, options).encode


class SnapshotEncoder:
    """`cells` are the selected values of `schema`'s columns, row after row, with `null` in place of NULL.

    Select a column with `exact_sql`. Select a JSON column with `typed_sql` if `needs_json_types` is set.
    """

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        # Excluded columns are never selected, since the account may not be allowed to read them.
        self.schema = schema.without(options.excluded)
        # Rows without a key need the stream's values, which in Debezium's format only the plain path gives.
        masks = fused_masks(schema, options)
        needs_rows = masks is None or (options.format != "json" and not schema.key)
        self.needs_json_types = options.format == "json" or needs_rows
        self._readers = {column.name: from_wire(column) for column in self.schema.columns}
        self._pipeline = RecordPipeline(schema, options)
        self._fused = None if needs_rows else _chunk_encoder(self._pipeline.schema, options)
        self._masked = cell_masker(self.schema, self._pipeline.schema, masks) if masks else None

    def rows(self, cells: list[bytes], null: bytes) -> list[Row]:
        """The rows before any transform."""
        columns = (
            [None if cell == null else read(cell) for cell in cells[index :: len(self._readers)]]
            for index, read in enumerate(self._readers.values())
        )
        return [dict(zip(self._readers, values, strict=True)) for values in zip(*columns, strict=True)]

    def encode(self, cells: list[bytes], null: bytes) -> EncodedChunk:
        """A transform may drop rows, so there can be fewer records than rows."""
        if self._fused:
            keys, images = self._fused(self._masked(cells, null) if self._masked else cells, null)
            return EncodedChunk(keys, partial(self._pipeline.format.envelope.snapshot, images))
        changes = [RowChange(None, row) for row in self.rows(cells, null)]
        batch = self._pipeline.transform(ChangeBatch(self.schema, changes, is_snapshot=True))
        format = self._pipeline.format
        return EncodedChunk(
            [format.key(change.after) for change in batch.changes if change.after is not None],
            lambda source: format.encode(batch, source)[1],
        )
