"""The schemas with which a table's records are written, and the tag by which a value names them.

Encoders know no registry, since they may not block and some run in a second process. A key is a bare datum,
and a value starts with a tag. `cdc/avro_framing.py` replaces that with the registry's ids.
"""

from dataclasses import dataclass
from hashlib import blake2b

from relay.formats.connect_schema import ConnectSchema
from relay.formats.connect_tables import envelope_schema, key_schema
from relay.formats.envelope import RecordOptions
from relay.model.schema import TableSchema

TAG_SIZE = 8
# Reshaping tells by its first byte that a value is no JSON.
_NOT_JSON = b"\xff"


@dataclass(frozen=True, slots=True)
class AvroLayout:
    key: ConnectSchema | None
    value: ConnectSchema
    tag: bytes
    """The same in every process."""

    @property
    def columns(self) -> dict[str, ConnectSchema]:
        return dict(dict(self.value.fields)["after"].fields)


# The relay makes each encoder itself before the second process does, so it knows every tag that it meets.
LAYOUTS: dict[bytes, AvroLayout] = {}


def layout_of(schema: TableSchema, options: RecordOptions) -> AvroLayout:
    """`schema` is that of the records, after any transforms."""
    key, value = key_schema(schema, options), envelope_schema(schema, options)
    tag = _NOT_JSON + blake2b(repr((key, value)).encode(), digest_size=TAG_SIZE - 1).digest()
    return LAYOUTS.setdefault(tag, AvroLayout(key, value, tag))
