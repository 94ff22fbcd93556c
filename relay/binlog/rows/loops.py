"""The fused path of the stream: a generated loop that turns the rows of an event into records.

It must give the same bytes as the formats in formats/json_formats.py. It makes few calls, since each
costs a tenth of a row.
"""

from collections.abc import Callable
from typing import Protocol

from orjson import dumps
from pymysqlreplication.constants import BINLOG

from relay.binlog.rows.images import Images
from relay.core.codegen import indented
from relay.formats.envelope import Envelope, RecordOptions, Records, SourceInfo, ending, object_template
from relay.formats.fused_masks import fused_masks
from relay.formats.json_types import TypedJson, types_field
from relay.formats.modes import mode_converter
from relay.model.changes import Row
from relay.model.schema import INTEGER_BYTES, TableSchema

WRITE = BINLOG.WRITE_ROWS_EVENT_V2
UPDATE = BINLOG.UPDATE_ROWS_EVENT_V2
DELETE = BINLOG.DELETE_ROWS_EVENT_V2
PARTIAL_UPDATE = BINLOG.PARTIAL_UPDATE_ROWS_EVENT

Loop = Callable[[bytes, int, int, Row, bytes, SourceInfo, Records, Records], int]
"""Appends the records of the rows from `at` to `end`, and returns the number of rows.

`row` is a dict for it to overwrite, and `place` is what `Envelope.source` gives for `source`.
"""
_PARAMETERS = "data, at, end, row, place, source, keys, values"

_OPS = {WRITE: b"c", UPDATE: b"u", DELETE: b"d"}


class RecordCode(Protocol):
    """The parts of a loop that depend on the format. Each string is an expression."""

    images: Images
    source: Callable[[SourceInfo], bytes]
    ending: Callable[[bytes, SourceInfo], bytes]
    # The key of `row`, and the whole of it as a `before`.
    key: str
    image: str

    def value(self, op: bytes, before: str, last: str) -> str:
        """A record's value, whose `after` is `row`. `last` is its ending."""


class JsonCode:
    def __init__(
        self, schema: TableSchema, options: RecordOptions, on_new_bitmap: Callable[[], None]
    ) -> None:
        self.images = Images(schema, options.excluded, options.format, on_new_bitmap, modes=options.modes)
        self.images.mask(fused_masks(schema, options) or {})
        self.source: Callable[[SourceInfo], bytes] = Envelope(schema, options).source
        self.ending: Callable[[bytes, SourceInfo], bytes] = ending
        bind = self.images.scope.bind
        slots, arguments = [], ""
        for column in schema.key_columns:
            value = f"row[{bind(column.name)}]"
            is_number = column.type in INTEGER_BYTES and not mode_converter(column, options.modes)
            slots.append(b"%d" if is_number else b"%b")
            arguments += f"{value}, " if is_number else f"{bind(dumps)}({value}), "
        self.key = f"{bind(object_template(schema.key_columns, slots))} % ({arguments})" if slots else "None"
        self.image = f"{bind(dumps)}(row)"

    def value(self, op: bytes, before: str, last: str) -> str:
        bind, documents, after = self.images.scope.bind, self.images.documents, self.image
        if documents:
            typed = " or ".join(f"type(row[{bind(name)}]) is {bind(TypedJson)}" for name in documents)
            after += f", {bind(types_field)}(row, {bind(documents)}) if {typed} else b''"
        rows = {
            b"c": f"""b'{{"before":null,"after":', {after}""",
            b"u": f"""b'{{"before":', {before}, b',"after":', {after}""",
            b"d": f"""b'{{"before":', {before}, b',"after":null'""",
        }[op]
        return f"{bind(b''.join)}(({rows}, place, b'%d' % count, {last}))"


def record_code(schema: TableSchema, options: RecordOptions, on_new_bitmap: Callable[[], None]) -> RecordCode:
    if options.format != "avro":
        return JsonCode(schema, options, on_new_bitmap)
    from relay.binlog.rows.avro_code import AvroCode

    return AvroCode(schema, options, on_new_bitmap)


def row_loop(event_type: int, schema: TableSchema, code: RecordCode) -> Loop:
    images = code.images

    def end_of(op: bytes) -> str:
        return f"{images.scope.bind(code.ending)}({op!r}, source)"

    def record(op: bytes, key: str) -> list[str]:
        before = code.image if event_type == DELETE else "old"
        last = "last" if op == _OPS[event_type] else end_of(op)
        lines = [f"keys.append({key})", f"values.append({code.value(op, before, last)})"]
        # A tombstone without a key would remove nothing.
        return (
            [*lines, "keys.append(keys[-1])", "values.append(None)"] if op == b"d" and schema.key else lines
        )

    if event_type in (WRITE, DELETE):
        body = [*images.reading(), *record(_OPS[event_type], code.key)]
    else:
        body = [
            *images.reading(marking=True),
            f"old, old_key = {code.image}, {code.key}",
            *images.rereading(),
            f"if (key := {code.key}) == old_key:",
            *indented(record(b"u", "key")),
            "else:",
            *indented([*record(b"d", "old_key"), *record(b"c", "key")]),
        ]
    return images.scope.function(
        "encode_rows",
        _PARAMETERS,
        [
            f"count, last = 0, {end_of(_OPS[event_type])}",
            "while at < end:",
            *indented([*body, "count += 1"]),
            "if at != end: raise ValueError('its last row is cut short')",
            "return count",
        ],
    )
