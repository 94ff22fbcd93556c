"""The fused path of a snapshot in Avro: a generated loop over the values that a SELECT returned."""

from relay.core.codegen import Scope, indented
from relay.core.memo import Memo
from relay.formats.avro.binary import Expressions, null
from relay.formats.avro.layout import layout_of
from relay.formats.envelope import RecordOptions
from relay.formats.modes import ValueModes, mode_converter
from relay.formats.snapshot import EncodeChunk
from relay.formats.values import ASCII_SUPERSETS, BYTES_TYPES, STRING_TYPES, from_wire
from relay.model.schema import Column, TableSchema

_FEW_VALUES = ("tinyint", "year", "enum", "set", "date")
_VALUES_KEPT = 4096


def chunk_encoder(schema: TableSchema, options: RecordOptions) -> EncodeChunk:
    scope, fields, body = Scope(), layout_of(schema, options).columns, []
    variables = {column.name: f"c{index}" for index, column in enumerate(schema.columns)}
    for column in schema.columns:
        cell, field = variables[column.name], fields[column.name]
        write = Expressions(column.name, field, scope)
        value = _expression(column, column in schema.key_columns, cell, write, options.modes, scope)
        if column.type in _FEW_VALUES:
            compute = scope.function("write_cell", cell, [f"return {value}"])
            value = f"{scope.bind(Memo(compute, _VALUES_KEPT))}[{cell}]"
        if column.nullable:
            value = f"{null(field)!r} if {cell} == null else {value}"
        body.append(f"{cell} = {value}")
    row = "".join(f"{variable}, " for variable in variables.values())
    key = " + ".join(variables[part.name] for part in schema.key) or "None"
    return scope.function(
        "encode_chunk",
        "cells, null",
        [
            "keys, rows = [], []",
            f"for {row} in zip(*[iter(cells)] * {len(variables)}):",
            *indented([*body, f"keys.append({key})", f"rows.append(b''.join(({row})))"]),
            "return keys, rows",
        ],
    )


def _expression(
    column: Column, in_key: bool, cell: str, write: Expressions, modes: ValueModes, scope: Scope
) -> str:
    if by_mode := mode_converter(column, modes):
        return write.nullable(f"{scope.bind(by_mode)}({scope.bind(from_wire(column))}({cell}))")
    read = from_wire(column, "debezium", in_key)
    if column.type in STRING_TYPES and column.charset in ASCII_SUPERSETS:
        return write.stored_text(cell, read)
    if column.type in BYTES_TYPES and modes.binary == "bytes":
        return write.raw(cell)
    if column.type == "decimal":
        return write.unscaled(f"int({cell}.replace(b'.', b''))")
    return write.nullable(f"{scope.bind(read)}({cell})")
