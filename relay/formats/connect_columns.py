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
from relay.formats.modes import TimeMode, ValueModes
from relay.formats.values import BYTES_TYPES, label_texts
from relay.model.schema import GEOMETRY_TYPES, Column

# Signed, and unsigned.
_INTEGERS: dict[str, tuple[ConnectType, ConnectType]] = {
    "tinyint": ("int8", "int16"),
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
    2,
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
_TIME_NAMES = {"date": "Date", "time": "Time", "datetime": "Timestamp"}
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_PRECISION = "connect.decimal.precision"


def column_schema(column: Column, modes: ValueModes) -> ConnectSchema:
    """Without the column's default, which the binlog lacks."""
    is_always_optional = column.type in GEOMETRY_TYPES and column.type != "point"
    return replace(_type_schema(column, modes), optional=column.nullable or is_always_optional)


def _type_schema(column: Column, modes: ValueModes) -> ConnectSchema:
    kind = column.type
    if kind == "bigint" and column.unsigned and modes.unsigned_bigint == "precise":
        return logical(BYTES, _DECIMAL, scale=0, **{_PRECISION: 20})
    if modes.is_boolean(column):
        return ConnectSchema("boolean")
    if kind in _INTEGERS:
        return ConnectSchema(_INTEGERS[kind][column.unsigned])
    if kind == "decimal":
        precise = logical(BYTES, _DECIMAL, scale=column.scale, **{_PRECISION: column.length})
        return {"precise": precise, "double": DOUBLE, "string": STRING}[modes.decimal]
    if kind in _TIME_NAMES:
        return _time_schema(column, modes.time)
    if kind in BYTES_TYPES:
        return BYTES if modes.binary == "bytes" else STRING
    if kind == "bit":
        bits = logical(BYTES, "io.debezium.data.Bits", length=column.length)
        return ConnectSchema("boolean") if column.length == 1 else bits
    if kind in ("enum", "set"):
        allowed = ",".join(label.replace(",", "\\,") for label in label_texts(column))
        return logical(STRING, f"io.debezium.data.{'Enum' if kind == 'enum' else 'EnumSet'}", allowed=allowed)
    return _BY_TYPE.get(kind, STRING)


def _time_schema(column: Column, mode: TimeMode) -> ConnectSchema:
    name = _TIME_NAMES[column.type]
    if mode == "connect":
        return logical(INT64 if column.type == "datetime" else INT32, f"org.apache.kafka.connect.data.{name}")
    if mode == "isostring":
        return logical(STRING, f"io.debezium.time.Iso{name}")
    if column.type == "date":
        return logical(INT32, "io.debezium.time.Date")
    adaptive = "Micro" if column.type == "time" or column.scale > 3 else ""
    unit = {"microseconds": "Micro", "nanoseconds": "Nano"}.get(mode, adaptive)
    return logical(INT64, f"io.debezium.time.{unit}{name}")
