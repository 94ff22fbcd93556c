"""Decodes a key or a value that names its Avro schema in a registry."""

from io import BytesIO
from typing import Any

import fastavro

from relay.core.errors import BadRecord
from relay.core.memo import Memo
from relay.formats.values import base64_text
from relay.kafka.registry import FRAME_SIZE, SchemaRegistry, framed_id

_SCHEMAS_KEPT = 1024


class AvroReader:
    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._schemas: Memo[int, Any] = Memo(self._fetch, _SCHEMAS_KEPT)

    def read(self, record: bytes) -> Any:
        """The datum as JSON values, spelled as in the `debezium` format: so bytes are base64.

        It asks the registry once for each schema, and raises as that does, or `BadRecord`.
        """
        if (schema_id := framed_id(record)) is None:
            raise BadRecord("The record does not start with the id of a schema.")
        schema, datum = self._schemas[schema_id], BytesIO(record[FRAME_SIZE:])
        try:
            value = fastavro.schemaless_reader(datum, schema, None)
            if not datum.read(1):
                return _as_json(value)
        except (EOFError, ValueError, LookupError, OverflowError, MemoryError):
            pass
        raise BadRecord(f"The record does not match the schema {schema_id}, which it names.")

    def _fetch(self, schema_id: int) -> Any:
        try:
            return fastavro.parse_schema(_without_logical_types(self._registry.schema(schema_id)))
        except (ValueError, fastavro.schema.SchemaParseException):
            raise BadRecord(f"The schema {schema_id} is invalid, or refers to other schemas.") from None


def _without_logical_types(schema: Any) -> Any:
    """Python's own types could not hold every value, such as a date in the year 0."""
    if isinstance(schema, dict):
        return {key: _without_logical_types(each) for key, each in schema.items() if key != "logicalType"}
    return list(map(_without_logical_types, schema)) if isinstance(schema, list) else schema


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return base64_text(value) if isinstance(value, bytes) else value
