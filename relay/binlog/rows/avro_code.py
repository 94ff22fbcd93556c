"""The fused path of the stream in Avro. Each column has a variable that holds its Avro bytes."""

from collections.abc import Callable
from dataclasses import replace

from relay.binlog.rows.decimals import decimal_unpacking
from relay.binlog.rows.fields import Field
from relay.binlog.rows.images import Images
from relay.core.memo import Memo
from relay.formats.avro.binary import Expressions, long, null
from relay.formats.avro.envelope import NULL, PRESENT, AvroEnvelope, ending
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.formats.fused_masks import fused_masks
from relay.formats.modes import ValueModes, mode_converter
from relay.formats.pipeline import RecordPipeline
from relay.formats.values import ASCII_SUPERSETS, BYTES_TYPES, STRING_TYPES, from_stored
from relay.model.schema import Column, TableSchema

_FEW_VALUES = ("year", "enum", "set", "date")
_MAY_BE_ZERO_DATES = ("date", "datetime", "timestamp")
_VALUES_KEPT = 4096
_ROW_NUMBERS = Memo(long, _VALUES_KEPT)


class AvroCode:
    """A `RecordCode`. It must give the same bytes as `AvroFormat`."""

    def __init__(
        self, schema: TableSchema, options: RecordOptions, on_new_bitmap: Callable[[], None]
    ) -> None:
        self.images = Images(schema, options.excluded, options.format, on_new_bitmap, modes=options.modes)
        self._scope = self.images.scope
        self.images.mask(masks := fused_masks(schema, options) or {})
        envelope = AvroEnvelope(RecordPipeline(schema, options).schema, options)
        self._tag = envelope.layout.tag
        self.source: Callable[[SourceInfo], bytes] = envelope.source
        self.ending: Callable[[bytes, SourceInfo], bytes] = ending
        fields, variables = envelope.layout.columns, {}
        for index, column in enumerate(schema.columns):
            if field := fields.get(column.name):
                write = Expressions(column.name, field, self._scope)
                decoded = self.images.fields[index]
                if column.name in masks:
                    written = _masked(decoded, write)
                else:
                    written = self._written(column, decoded, write, options.modes)
                    written = replace(written, null=repr(null(field)))
                variable = variables[column.name] = f"c{index}"
                self.images.fields[index] = replace(written, variable=variable)
        self._row = ", ".join(variables.values())
        self.key = " + ".join(variables[part.name] for part in schema.key) or "None"
        self.image = f"b''.join([{self._row}])"

    def value(self, op: bytes, before: str, last: str) -> str:
        rows = {
            b"c": f"{self._scope.bind(self._tag + NULL + PRESENT)}, {self._row}",
            b"u": f"{self._scope.bind(self._tag + PRESENT)}, {before}, {PRESENT!r}, {self._row}",
            b"d": f"{self._scope.bind(self._tag + PRESENT)}, {before}, {NULL!r}",
        }[op]
        return f"b''.join(({rows}, place, {self._scope.bind(_ROW_NUMBERS)}[count], {last}))"

    def _written(self, column: Column, field: Field, write: Expressions, modes: ValueModes) -> Field:
        """`field` gives the value that JSON would hold. Text, bytes and decimals go a shorter way."""
        kind, scope = column.type, self._scope
        if mode_converter(column, modes):
            value = write.nullable(field.value)
        elif kind in STRING_TYPES and column.charset in ASCII_SUPERSETS:
            value = write.stored_text("raw", str(field.size), from_stored(column, "debezium"))
        elif kind in BYTES_TYPES and kind != "binary" and modes.binary == "bytes":
            value = write.raw("raw")
        elif kind in ("float", "double"):
            field, value = replace(field, layout=("4s" if kind == "float" else "8s",)), write.encoded("@0")
        elif kind == "decimal":
            value = write.unscaled(decimal_unpacking(column.length, column.scale, None, scope)[1])
        else:
            value = write.nullable(field.value) if kind in _MAY_BE_ZERO_DATES else write.present(field.value)
        if kind in _FEW_VALUES and len(field.layout) == 1:
            compute = scope.function("write_value", "stored", [f"return {value.replace('@0', 'stored')}"])
            value = f"{scope.bind(Memo(compute, _VALUES_KEPT))}[@0]"
        return replace(field, value=value, fallback=None)


def _masked(field: Field, write: Expressions) -> Field:
    """A masked value is text. That of a NULL may be text too."""
    return replace(
        field,
        value=write.present(field.value),
        fallback=field.fallback and write.present(field.fallback),
        null=write.nullable(field.null),
    )
