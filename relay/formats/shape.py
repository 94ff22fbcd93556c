"""The shape of a table's records, and what a format has to offer so that records can take any shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from orjson import dumps

from relay.formats.connect_schema import ConnectSchema
from relay.formats.flat import Flattening

Struct = dict[str, Any]
"""Values by field name, as JSON holds them: so `bytes` are base64."""
StructWriter = Callable[[Struct], bytes]


@dataclass(frozen=True, slots=True)
class Shape:
    """The default is the envelope under the table's own key, and a tombstone after each delete."""

    flattening: Flattening | None = None
    tombstones: bool = True
    # They replace the table's own key.
    key_columns: tuple[str, ...] = ()
    # The name and value of a field that tells the keys of several tables in one topic apart.
    key_field: tuple[str, str] | None = None


class StructFormat(Protocol):
    """Writes any struct in one format, as a converter does in Kafka Connect. Shapes need no more of it."""

    def __call__(self, schema: ConnectSchema, topic: str, part: Literal["key", "value"]) -> StructWriter:
        """The capture loop calls it once for each schema. It may block, or raise `Retry` or `Stop`."""


@dataclass(frozen=True, slots=True)
class JsonWriter:
    """Its parts are open to view, so that JSON which is ready need not be parsed and written again."""

    start: bytes = b""
    end: bytes = b""

    def __call__(self, values: Struct) -> bytes:
        return b"".join((self.start, dumps(values), self.end))


def plain_json(schema: ConnectSchema, topic: str, part: str) -> JsonWriter:
    return JsonWriter()


def json_with_schema(schema: ConnectSchema, topic: str, part: str) -> JsonWriter:
    return JsonWriter(b'{"schema":%b,"payload":' % dumps(schema.to_json()), b"}")
