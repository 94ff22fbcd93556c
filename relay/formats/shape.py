"""The shape of a relay's records, and what a format has to offer so that records can take any shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from orjson import dumps

from relay.formats.connect_schema import ConnectSchema

FlatDeletes = Literal["tombstone", "drop", "rewrite", "rewrite-with-tombstone"]


@dataclass(frozen=True, slots=True)
class Flattening:
    """A value is the row itself, as Debezium's ExtractNewRecordState writes it."""

    deletes: FlatDeletes = "tombstone"
    # Each is a name in the record, and the path of its value in the envelope, such as ("source", "table").
    fields: tuple[tuple[str, tuple[str, ...]], ...] = ()
    headers: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(frozen=True, slots=True)
class Shape:
    """That of one table's records. The default is the envelope under the table's own key."""

    flattening: Flattening | None = None
    tombstones: bool = True
    # They replace the table's own key.
    key_columns: tuple[str, ...] = ()
    # The name and value of a field that tells the keys of several tables in one topic apart.
    key_field: tuple[str, str] | None = None

    @property
    def keeps_envelope_and_key(self) -> bool:
        return not (self.flattening or self.key_columns or self.key_field)


StructWriter = Callable[[dict[str, Any]], bytes]
"""Takes a struct's values by field name, as JSON holds them: so `bytes` are base64."""


class StructFormat(Protocol):
    """Writes any struct in one format, as a converter does in Kafka Connect. Shapes need no more of it."""

    def __call__(self, schema: ConnectSchema, topic: str, part: Literal["key", "value"]) -> StructWriter:
        """The capture loop calls it once for each schema. It may block, or raise `Retry` or `Stop`."""


def plain_json(schema: ConnectSchema, topic: str, part: str) -> StructWriter:
    # A copy, since orjson's results hold kilobytes of spare room.
    return lambda values: bytes(memoryview(dumps(values)))
