"""Gives one table's records their final shape and format.

It takes them as the capture loop makes them: JSON envelopes under the table's own key, with tombstones.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

from orjson import dumps, loads

from relay.core.errors import Stop
from relay.core.framed import Framed
from relay.formats.connect_schema import STRING, ConnectSchema
from relay.formats.connect_tables import envelope_schema, key_schema
from relay.formats.envelope import RecordOptions, Records
from relay.formats.flat_json import RowCutter
from relay.formats.json_types import FIELD as JSON_TYPES
from relay.formats.shape import JsonWriter, Shape, Struct, StructFormat
from relay.model.names import fold_name
from relay.model.schema import Column, KeyPart, TableSchema

Encoded = Sequence[bytes | None]
AddedHeaders = list[tuple[str, bytes | None]]


class Event(NamedTuple):
    """One record, parsed, under its final key. Its tombstone is added when it is written."""

    key: Struct | None
    envelope: Struct


class Reshaped(NamedTuple):
    keys: Encoded
    values: Encoded
    # For each record, if the shape adds any.
    headers: list[AddedHeaders] | None = None


class Reshaper:
    """Call `reshape`, or else `events` and then `write`. `name` starts the names of the Connect schemas."""

    def __init__(
        self,
        schema: TableSchema,
        options: RecordOptions,
        shape: Shape,
        format: StructFormat,
        topic: str,
        name: str,
    ) -> None:
        self._shape = shape
        self._cutter = shape.flattening and RowCutter(shape.flattening, self._keeps_tombstones)
        self._key_field = dict([shape.key_field] if shape.key_field else [])
        if shape.key_columns:
            schema = replace(schema, key=tuple(_key_part(schema, each) for each in shape.key_columns))
        self._key_readers = {column.name: _key_reader(column, options) for column in schema.key_columns}
        key = key_schema(schema, options)
        self._write_key = key and format(self._final_key(key, name, schema), topic, "key")
        value = _renamed_envelope(envelope_schema(schema, options), name)
        if shape.flattening:
            value = shape.flattening.schema(dict(value.fields)["after"], str(schema))
        self._write_value = format(value, topic, "value")

    def reshape(self, keys: Encoded, values: Encoded) -> Reshaped:
        """It parses no more than the shape needs."""
        shape, flat, writer = self._shape, self._shape.flattening, self._write_value
        if not isinstance(writer, JsonWriter) or shape.key_columns or (flat and flat.headers):
            return self.write(self.events(keys, values))
        if self._cutter:
            keys, values = self._cutter.cut(keys, values)
        elif not shape.tombstones:
            keys, values, _ = without_tombstones(Reshaped(keys, values))
        if self._key_field:
            ending = b"," + dumps(self._key_field)[1:]
            keys = [key and key[:-1] + ending for key in keys]
        if isinstance(self._write_key, JsonWriter):
            keys = _framed(keys, self._write_key)
        return Reshaped(keys, _framed(values, writer))

    def events(self, keys: Encoded, values: Encoded) -> list[Event]:
        if self._shape.key_columns:
            return list(self._rekeyed(_whole_updates(map(loads, filter(None, values)))))
        pairs = zip(keys, values, strict=True)
        return [Event(loads(key) if key else None, loads(value)) for key, value in pairs if value]

    def write(self, events: Iterable[Event]) -> Reshaped:
        flat, write_key, write_value = self._shape.flattening, self._write_key, self._write_value
        keys: Records = []
        values: Records = []
        headers: list[AddedHeaders] = []
        frame = JsonWriter()
        if isinstance(write_value, JsonWriter):
            frame, write_value = write_value, frame
        for key, envelope in events:
            op = envelope["op"]
            if flat and (op == "t" or (op == "d" and flat.deletes == "drop")):
                continue
            value = flat.row(envelope) if flat else envelope
            keys.append(write_key(key | self._key_field) if key and write_key else None)
            values.append(None if value is None else write_value(value))
            if op == "d" and key and self._keeps_tombstones:
                keys.append(keys[-1])
                values.append(None)
            if flat and flat.headers:
                headers += [[each.header(envelope) for each in flat.headers]] * (len(keys) - len(headers))
        return Reshaped(keys, _framed(values, frame), headers or None)

    @property
    def _keeps_tombstones(self) -> bool:
        """Those that follow a delete's own record."""
        flat = self._shape.flattening
        return self._shape.tombstones and (flat is None or flat.deletes == "rewrite-with-tombstone")

    def _final_key(self, key: ConnectSchema, name: str, table: TableSchema) -> ConnectSchema:
        if taken := self._key_field.keys() & dict(key.fields):
            raise Stop(
                f"The key of {table} has a column named {min(taken)}. Choose another --merge-key-field."
            )
        added = [(field, STRING) for field in self._key_field]
        return replace(key, name=f"{name}.Key", fields=(*key.fields, *added))

    def _rekeyed(self, envelopes: Iterable[Struct]) -> Iterator[Event]:
        for envelope in envelopes:
            old, new = self._key(envelope["before"]), self._key(envelope["after"])
            if old and new and old != new:
                deleted = envelope | {"after": None, "op": "d"}
                deleted.pop(JSON_TYPES, None)
                yield Event(old, deleted)
                yield Event(new, envelope | {"before": None, "op": "c"})
            else:
                yield Event(new or old, envelope)

    def _key(self, row: Struct | None) -> Struct | None:
        readers = self._key_readers.items()
        return row and {name: None if row[name] is None else read(row[name]) for name, read in readers}


def without_tombstones(records: Reshaped) -> Reshaped:
    return Reshaped(list(compress(records.keys, records.values)), list(filter(None, records.values)))


def _key_part(schema: TableSchema, name: str) -> KeyPart:
    for column in schema.columns:
        if fold_name(column.name) == fold_name(name) and column.type != "json":
            return KeyPart(column.name)
    raise Stop(
        f"--key-columns names {name}, but {schema} has no such column, or it is excluded or of type JSON. "
        "Correct the option, and start the relay again."
    )


def _key_reader(column: Column, options: RecordOptions) -> Callable[[Any], Any]:
    """A snapshot spells some values unlike the stream, and a row must have the same key in both."""
    if column.type == "double":
        return float
    if column.type == "timestamp" and column.scale and options.format != "json":
        return lambda text: f"{text[:19]}.{text[20:-1].ljust(column.scale, '0')}Z"
    return lambda value: value


def _whole_updates(envelopes: Iterable[Struct]) -> list[Struct]:
    """Joins the delete and the create that a change of the table's own key has become."""
    whole: list[Struct] = []
    for each in envelopes:
        if each["op"] == "c" and whole and whole[-1]["op"] == "d" and whole[-1]["source"] == each["source"]:
            whole[-1] = each | {"before": whole[-1]["before"], "op": "u"}
        else:
            whole.append(each)
    return whole


def _renamed_envelope(envelope: ConnectSchema, name: str) -> ConnectSchema:
    fields = dict(envelope.fields)
    fields["before"] = fields["after"] = replace(fields["after"], name=f"{name}.Value")
    return replace(envelope, name=f"{name}.Envelope", fields=tuple(fields.items()))


def _framed(documents: Encoded, writer: JsonWriter) -> Encoded:
    return Framed(writer.start, documents, writer.end) if writer.start else documents
