"""The fused path of a snapshot in Avro: a column at a time, so that most loops run in C."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import repeat
from operator import sub
from typing import Any

import orjson

from relay.core.codegen import Scope
from relay.formats.avro.binary import SHORT, Expressions, null
from relay.formats.avro.layout import layout_of
from relay.formats.connect_schema import ConnectSchema
from relay.formats.envelope import RecordOptions
from relay.formats.modes import ValueModes, mode_converter
from relay.formats.values import ASCII_SUPERSETS, BYTES_TYPES, STRING_TYPES, UTF8, from_wire
from relay.model.schema import INTEGER_BYTES, Column, TableSchema

Cells = list[bytes]

_EPOCH = datetime(1970, 1, 1)
# If this many values have few distinct ones among them, each of the column's values is written only once.
_SAMPLE, _FEW = 64, 16


class AvroChunkEncoder:
    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        fields = layout_of(schema, options).columns
        self._writers = [
            _ColumnWriter(column, fields[column.name], column in schema.key_columns, options.modes)
            for column in schema.columns
        ]
        self._key = list(map(schema.columns.index, schema.key_columns))

    def encode(self, cells: Cells, null: bytes) -> tuple[Sequence[bytes | None], list[bytes]]:
        """Keys and rows, from the `exact_sql` values of row after row. `null` stands for NULL."""
        step = len(self._writers)
        columns = [writer.write(cells[index::step], null) for index, writer in enumerate(self._writers)]
        rows = _joined(columns)
        return _joined([columns[index] for index in self._key]) or [None] * len(rows), rows


def _joined(columns: list[Cells]) -> Cells:
    return columns[0] if len(columns) == 1 else list(map(b"".join, zip(*columns, strict=True)))


class _ColumnWriter:
    def __init__(self, column: Column, field: ConnectSchema, in_key: bool, modes: ValueModes) -> None:
        self._column = column
        self._null = null(field)
        self._scope = Scope()
        write, read = Expressions(column.name, field, self._scope), from_wire(column, "debezium", in_key)
        self._lengths = write.lengths
        self._read = read
        # Where the value may be None, it is a zero date.
        self._write_values = self._loop(write.nullable("value"))
        self._write_cells: Callable[[Cells], Cells] = self._one_by_one
        if by_mode := mode_converter(column, modes):
            plain = from_wire(column)
            self._read = lambda cell: by_mode(plain(cell))
        elif column.type in INTEGER_BYTES:
            self._write_cells = self._integers
        elif column.type in STRING_TYPES and column.charset in ASCII_SUPERSETS:
            self._write_cells = self._texts
        elif column.type in BYTES_TYPES and modes.binary == "bytes":
            self._write_cells = self._loop(write.raw("value"))
        elif column.type == "decimal":
            self._write_values, self._write_cells = self._loop(write.unscaled("value")), self._decimals
        elif column.type == "datetime":
            seconds = "(value.days * 86400 + value.seconds)"
            fraction = (
                "1000000 + value.microseconds" if column.scale > 3 else "1000 + value.microseconds // 1000"
            )
            self._write_durations = self._loop(write.present(f"{seconds} * {fraction}"))
            self._write_cells = self._datetimes

    def write(self, cells: Cells, null: bytes) -> Cells:
        if self._column.type == "date" or len(set(cells[:_SAMPLE])) <= _FEW:
            distinct = list(set(cells) - {null})
            written = dict(zip(distinct, self._present(distinct), strict=True)) | {null: self._null}
            return list(map(written.__getitem__, cells))
        if not (self._column.nullable and null in cells):
            return self._present(cells)
        following = iter(self._present([cell for cell in cells if cell != null]))
        return [self._null if cell == null else next(following) for cell in cells]

    def _present(self, cells: Cells) -> Cells:
        return self._write_cells(cells) if cells else []

    def _loop(self, expression: str) -> Callable[[Iterable[Any]], Cells]:
        body = ["written = []", f"for value in values: written.append({expression})", "return written"]
        return self._scope.function("write_column", "values", body)

    def _one_by_one(self, cells: Cells) -> Cells:
        return self._write_values(map(self._read, cells))

    def _integers(self, cells: Cells) -> Cells:
        return self._write_values(orjson.loads(b"[%b]" % b",".join(cells)))

    def _texts(self, cells: Cells) -> Cells:
        everything, lengths = b" ".join(cells), self._lengths
        if max(map(len, cells)) < SHORT:
            with suppress(UnicodeDecodeError):
                everything.decode("utf-8" if self._column.charset in UTF8 else "ascii")
                return [lengths[len(cell)] + cell for cell in cells]
        return self._one_by_one(cells)

    def _decimals(self, cells: Cells) -> Cells:
        return self._write_values(map(int, b",".join(cells).replace(b".", b"").split(b",")))

    def _datetimes(self, cells: Cells) -> Cells:
        try:
            moments = map(datetime.fromisoformat, b",".join(cells).decode().split(","))
            return self._write_durations(map(sub, moments, repeat(_EPOCH)))
        except ValueError:  # Python has no year 0 and no zero date.
            return self._one_by_one(cells)
