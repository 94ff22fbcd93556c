"""The Connect schemas that Debezium gives a table's keys, rows and envelopes."""

from collections.abc import Iterable
from dataclasses import replace

from relay.formats.connect_columns import column_schema, logical
from relay.formats.connect_defaults import default_value
from relay.formats.connect_schema import INT32, INT64, STRING, ConnectSchema, struct
from relay.formats.envelope import RecordOptions
from relay.formats.masks import MaskColumns
from relay.model.masks import Mask
from relay.model.names import fold_name
from relay.model.schema import Column, TableSchema

_SNAPSHOT_MARKS = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"

SOURCE = struct(
    "io.debezium.connector.mysql.Source",
    1,
    version=STRING,
    connector=STRING,
    name=STRING,
    ts_ms=INT64,
    snapshot=replace(
        logical(STRING, "io.debezium.data.Enum", allowed=_SNAPSHOT_MARKS), optional=True, default="false"
    ),
    db=STRING,
    sequence=STRING.or_null(),
    ts_us=INT64.or_null(),
    ts_ns=INT64.or_null(),
    table=STRING.or_null(),
    server_id=INT64,
    gtid=STRING.or_null(),
    file=STRING,
    pos=INT64,
    row=INT32,
    thread=INT64.or_null(),
    query=STRING.or_null(),
)
TRANSACTION = struct("event.block", 1, id=STRING, total_order=INT64, data_collection_order=INT64).or_null()


def key_schema(schema: TableSchema, options: RecordOptions) -> ConnectSchema | None:
    """`schema` is that of the records, after any transforms. None for a table without a key."""
    return _columns(schema, options, "Key", schema.key_columns) if schema.key else None


def row_schema(schema: TableSchema, options: RecordOptions) -> ConnectSchema:
    """That of `before` and `after`, and so optional."""
    return _columns(schema, options, "Value", schema.columns).or_null()


def envelope_schema(schema: TableSchema, options: RecordOptions) -> ConnectSchema:
    row = row_schema(schema, options)
    return struct(
        _name(schema, options, "Envelope"),
        2,
        before=row,
        after=row,
        source=SOURCE,
        transaction=TRANSACTION,
        op=STRING,
        **dict.fromkeys(("ts_ms", "ts_us", "ts_ns"), INT64.or_null()),
    )


def _name(schema: TableSchema, options: RecordOptions, part: str) -> str:
    return f"{options.prefix}.{schema.database}.{schema.table}.{part}"


def _columns(
    schema: TableSchema, options: RecordOptions, part: str, columns: Iterable[Column]
) -> ConnectSchema:
    defaults, fields = dict(options.defaults), {}
    masks = {
        name: mask
        for each in options.transforms
        if isinstance(each, MaskColumns)
        for name, mask in each.masks
    }
    for column in columns:
        sql = defaults.get(fold_name(column.name))
        default = sql and default_value(column, sql, options.modes)
        field = replace(column_schema(column, options.modes), default=default)
        fields[column.name] = _masked(field, column, masks[column.name]) if column.name in masks else field
    return struct(_name(schema, options, part), **fields)


def _masked(field: ConnectSchema, column: Column, mask: Mask) -> ConnectSchema:
    """Debezium says what it does to the column. Unlike Debezium's, the schema has no default."""
    parameters: tuple[tuple[str, str], ...] = (("masked", "true"),)
    if mask.kind == "truncate":
        parameters = () if 0 < column.length <= mask.length else (("truncateLength", str(mask.length)),)
    return replace(field, parameters=parameters, default=None)
