"""The records for those keys of a repair that the table lacks."""

from dataclasses import replace
from typing import Any

import orjson

from relay.cdc.snapshot.chunk_task import ChunkResult, KeyList
from relay.cdc.snapshot.reader import ChunkReader
from relay.formats.envelope import RecordOptions, Records, SourceInfo
from relay.formats.pipeline import RecordPipeline
from relay.model.changes import ChangeBatch, RowChange
from relay.model.generation import Generation
from relay.mysql.equal_keys import is_text


def deletes_of(
    result: ChunkResult,
    generation: Generation,
    reader: ChunkReader,
    options: RecordOptions,
    source: SourceInfo,
) -> tuple[Records, Records, list[list[Any]]]:
    """A delete and a tombstone for each, but none for a key that the stream has changed since the read.

    Nothing is known of such a row but its key, so `before` holds only that. The third result is
    the keys that have to be read again.
    """
    if not (isinstance(result.task.rows, KeyList) and result.schema and result.chunk):
        return [], [], []
    schema = replace(result.schema, columns=result.schema.key_columns)
    # A row that a filter drops is absent too. No filter could judge a key alone, and no key here is hashed.
    pipeline = RecordPipeline(schema, replace(options, transforms=()))
    names = [part.name for part in schema.key]
    # By their bytes: a lookup of 'abc' may find the row 'ABC', whose records have another key.
    settled = {*result.chunk.encoded.keys, *result.changed_keys}
    listed = (dict(zip(names, key, strict=True)) for key in result.task.rows.keys)
    absent = [row for row in listed if pipeline.format.key(row) not in settled]
    # A numbered generation's mirror compares keys as the source does. There, a delete of 'abc' would also
    # remove an 'ABC' that the stream has just published.
    again = []
    if absent and generation.numbered and any(map(is_text, schema.columns)):
        changed = [list(orjson.loads(key).values()) for key in result.changed_keys if key]
        contested = reader.equal_to_any(schema, [list(row.values()) for row in absent], changed)
        again = [list(absent[index].values()) for index in sorted(contested)]
        absent = [row for index, row in enumerate(absent) if index not in contested]
    return *pipeline.encode(ChangeBatch(schema, [RowChange(row, None) for row in absent]), source), again
