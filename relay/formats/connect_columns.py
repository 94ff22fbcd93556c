"""The Connect schema that Debezium gives a column."""

from dataclasses import replace

from relay.formats.connect_schema import (
    BYTES,
    DOUBLE,
    INT32,
    INT64,
    STRING,
    ConnectSchema,
    ConnectType,
    struct,
)
from relay.formats.modes import ValueModes
from relay.formats.values import BYTES_TYPES, label_texts
from relay.model.schema import GEOMETRY_TYPES, Column

# Signed, and unsigned.
_INTEGERS: dict[str, tuple[ConnectType, ConnectType]] = {
    "tinyint": ("int16", "int16"),
    "smallint": ("int16", "int32"),
    "mediumint": ("int32", "int32"),
    "int": ("int32", "int64"),
    "bigint": ("int64", "int64"),
}


def logical(plain: ConnectSchema, name: str, **parameters: object) -> ConnectSchema:
    texts = tuple((key, str(value)) for key, value in parameters.items())
    return replace(plain, name=name, version=1, parameters=texts)


_SHAPE = {"wkb": BYTES.or_null(), "srid": INT32.or_null()}
_POINT = struct("io.debezium.data.geometry.Point", 1, x=DOUBLE, y=DOUBLE, **_SHAPE)
_GEOMETRY = struct(
    "io.debezium.data.geometry.Geometry",
    1,
    **_SHAPE | {"wkb": BYTES},
    extensions=ConnectSchema("map", optional=True, items=STRING),
)
_BY_TYPE = {
    "float": ConnectSchema("float"),
    "double": DOUBLE,
    "year": logical(INT32, "io.debezium.time.Year"),
    "timestamp": logical(STRING, "io.debezium.time.ZonedTimestamp"),
    "json": logical(STRING, "io.debezium.data.Json"),
    "vector": logical(ConnectSchema("array", items=ConnectSchema("float")), "io.debezium.data.FloatVector"),
    **dict.fromkeys(GEOMETRY_TYPES, replace(_GEOMETRY, doc="Geometry")),
    "point": replace(_POINT, doc="Geometry (POINT)"),
}
_CONNECT_TIMES = {
    "date": logical(INT32, "org.apache.kafka.connect.data.Date"),
    "time": logical(INT32, "org.apache.kafka.connect.data.Time"),
    "datetime": logical(INT64, "org.apache.kafka.connect.data.Timestamp"),
}
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def column_schema(column: Column, modes: ValueModes) -> ConnectSchema:
    """Without the column's default, which the binlog lacks."""
    return replace(_type_schema(column, modes), optional=column.nullable)


def _type_schema(column: Column, modes: ValueModes) -> ConnectSchema:
    kind = column.type
    if kind == "bigint" and column.unsigned and modes.unsigned_bigint == "precise":
        return logical(BYTES, _DECIMAL, scale=0)
    if kind in _INTEGERS:
        return ConnectSchema(_INTEGERS[kind][column.unsigned])
    if kind == "decimal":
        precise = logical(BYTES, _DECIMAL, scale=column.scale, **{"connect.decimal.precision": column.length})
        return {"precise": precise, "double": DOUBLE, "string": STRING}[modes.decimal]
    if kind in _CONNECT_TIMES:
        return _CONNECT_TIMES[kind] if modes.time == "connect" else _adaptive_time(column)
    if kind in BYTES_TYPES:
        return BYTES if modes.binary == "bytes" else STRING
    if kind == "bit":
        bits = logical(BYTES, "io.debezium.data.Bits", length=column.length)
        return ConnectSchema("boolean") if column.length == 1 else bits
    if kind in ("enum", "set"):
        allowed = ",".join(label.replace(",", "\\,") for label in label_texts(column))
        return logical(STRING, f"io.debezium.data.{'Enum' if kind == 'enum' else 'EnumSet'}", allowed=allowed)
    return _BY_TYPE.get(kind, STRING)


def _adaptive_time(column: Column) -> ConnectSchema:
    if column.type == "date":
        return logical(INT32, "io.debezium.time.Date")
    if column.type == "time":
        return logical(INT64, "io.debezium.time.MicroTime")
    return logical(INT64, f"io.debezium.time.{'MicroTimestamp' if column.scale > 3 else 'Timestamp'}")
