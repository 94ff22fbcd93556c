"""A table map event -> the table's schema. `body` follows the event's header and has no checksum."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from pymysqlreplication.constants import FIELD_TYPE
from pymysqlreplication.constants.CHARSET import charset_by_id

from relay.binlog.protocol.cursor import DAMAGE, ByteCursor
from relay.core.errors import Stop
from relay.model.charsets import charset
from relay.model.schema import (
    BLOB_TYPES,
    GEOMETRY_TYPES,
    INTEGER_BYTES,
    TEXT_TYPES,
    Column,
    KeyPart,
    TableSchema,
)
from relay.mysql.session import quote

_POST_HEADER = 8
_VECTOR = 242
_WITHOUT_METADATA = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.DATE: "date",
}
_SIZE_IS_IMPLIED = {
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
    _VECTOR: "vector",
}
_FRACTIONAL = {FIELD_TYPE.TIMESTAMP2: "timestamp", FIELD_TYPE.DATETIME2: "datetime", FIELD_TYPE.TIME2: "time"}
_OBSOLETE = (FIELD_TYPE.TIMESTAMP, FIELD_TYPE.DATETIME, FIELD_TYPE.TIME, FIELD_TYPE.DECIMAL)
_BINARY_TWIN = {"char": "binary", "varchar": "varbinary"} | dict(zip(TEXT_TYPES, BLOB_TYPES, strict=True))
_SIGNED = (*INTEGER_BYTES, "decimal", "float", "double", "year")

# The fields of the optional metadata.
_SIGNEDNESS = 1
_CHARSETS = (2, 3)
_NAMES = 4
_LABELS = {"set": 5, "enum": 6}
_GEOMETRY_TYPE = 7
_SIMPLE_KEY = 8
_PREFIX_KEY = 9
_LABEL_CHARSETS = (10, 11)
_VISIBILITY = 12
_DIMENSIONS = 13


def table_name(body: bytes) -> tuple[str, str]:
    try:
        return _names(ByteCursor(body, _POST_HEADER))
    except DAMAGE as error:
        raise _damaged("a table", error) from error


def parse_table_map(body: bytes) -> TableSchema:
    place = ".".join(table_name(body))
    try:
        return _parse(ByteCursor(body, _POST_HEADER), place)
    except DAMAGE as error:
        raise _damaged(place, error) from error


def _damaged(place: str, error: Exception) -> Stop:
    return Stop(f"The binlog's description of {place} is damaged ({error!r}). Check it with mysqlbinlog.")


def _names(cursor: ByteCursor) -> tuple[str, str]:
    database, table = (cursor.take(cursor.packed_integer() + 1)[:-1].decode() for _ in range(2))
    return database, table


def _parse(cursor: ByteCursor, place: str) -> TableSchema:
    database, table = _names(cursor)
    types = cursor.packed_bytes()
    metadata = ByteCursor(cursor.packed_bytes())
    nullable = cursor.integer((len(types) + 7) // 8)
    fields: dict[int, bytes] = {}
    while cursor:
        field = cursor.integer()
        fields[field] = cursor.packed_bytes()
    if _NAMES not in fields:
        raise Stop(
            f"This change to {place} was logged without column names. For later changes, run: "
            "SET PERSIST binlog_row_metadata = 'FULL';"
        )
    names = ByteCursor(fields[_NAMES])
    bare = [_bare_column(names.packed_bytes().decode(), code, metadata, (database, table)) for code in types]
    if names or metadata or len({column.name for column in bare}) != len(types):
        raise ValueError("its lists of columns disagree")
    details = _Details(fields)
    try:
        columns = [details.complete(c, bool(nullable >> index & 1)) for index, c in enumerate(bare)]
    except StopIteration:
        raise ValueError("a list of its columns is too short") from None
    key = [KeyPart(columns[index].name) for index in _integers(fields.get(_SIMPLE_KEY, b""))]
    pairs = _integers(fields.get(_PREFIX_KEY, b""))
    key += [KeyPart(columns[index].name, prefix) for index, prefix in zip(pairs, pairs, strict=True)]
    return TableSchema(database, table, tuple(columns), tuple(key))


def _bare_column(name: str, code: int, metadata: ByteCursor, table: tuple[str, str]) -> Column:
    """Strings are taken for text, with their length in bytes, until their collation is known."""
    if code in _WITHOUT_METADATA:
        return Column(name, _WITHOUT_METADATA[code])
    if code in _SIZE_IS_IMPLIED:
        metadata.take(1)
        return Column(name, _SIZE_IS_IMPLIED[code])
    if code in _FRACTIONAL:
        return Column(name, _FRACTIONAL[code], scale=range(7)[metadata.integer()])
    if code == FIELD_TYPE.BLOB:
        return Column(name, dict(enumerate(TEXT_TYPES, 1))[metadata.integer()])
    if code == FIELD_TYPE.VARCHAR:
        return Column(name, "varchar", length=metadata.integer(2))
    if code == FIELD_TYPE.NEWDECIMAL:
        precision, scale = metadata.take(2)
        if not (0 < precision <= 65 and scale <= precision):
            raise ValueError("a DECIMAL has an impossible size")
        return Column(name, "decimal", length=precision, scale=scale)
    if code == FIELD_TYPE.BIT:
        bits, whole_bytes = metadata.take(2)
        return Column(name, "bit", length=range(65)[whole_bytes * 8 + bits])
    if code == FIELD_TYPE.STRING:
        real_type, size = metadata.take(2)
        if real_type in (FIELD_TYPE.ENUM, FIELD_TYPE.SET):
            return Column(name, "enum" if real_type == FIELD_TYPE.ENUM else "set")
        # Two more bits of the size are stored, inverted, in the type.
        return Column(name, "char", length=size | (~real_type & 0x30) << 4)
    place = ".".join(table)
    if code in _OBSOLETE:
        raise Stop(
            f"Column {name} of {place} is stored in a format from before MySQL 5.6.4. "
            f"Exclude the table, or rebuild it: ALTER TABLE {quote(*table)} FORCE;"
        )
    raise Stop(
        f"Column {name} of {place} has type code {code}, which this relay does not know. "
        "Upgrade outbox-relay, or exclude the table."
    )


def _integers(field: bytes) -> Iterator[int]:
    cursor = ByteCursor(field)
    while cursor:
        yield cursor.packed_integer()


def _flags(field: bytes) -> Iterator[bool]:
    return (bool(byte & 0x80 >> bit) for byte in field for bit in range(8))


def _collation_ids(fields: dict[int, bytes], by_default: int, by_column: int) -> Iterator[int]:
    """The server lists either every column's collation, or a default and its exceptions."""
    if by_default not in fields:
        return _integers(fields.get(by_column, b""))
    default, *pairs = _integers(fields[by_default])
    exceptions = dict(zip(pairs[::2], pairs[1::2], strict=True))
    return (exceptions.get(index, default) for index in count())


class _Details:
    """Each optional field has an entry for just the columns that it applies to, in their order."""

    def __init__(self, fields: dict[int, bytes]) -> None:
        self._unsigned = _flags(fields.get(_SIGNEDNESS, b""))
        self._visible = _flags(fields[_VISIBILITY]) if _VISIBILITY in fields else None
        self._collations = _collation_ids(fields, *_CHARSETS)
        self._label_collations = _collation_ids(fields, *_LABEL_CHARSETS)
        self._labels = {kind: ByteCursor(fields.get(field, b"")) for kind, field in _LABELS.items()}
        self._geometries = _integers(fields.get(_GEOMETRY_TYPE, b""))
        self._dimensions = _integers(fields.get(_DIMENSIONS, b""))

    def complete(self, column: Column, nullable: bool) -> Column:
        invisible = self._visible is not None and not next(self._visible)
        column = replace(column, nullable=nullable, invisible=invisible)
        if column.type in _SIGNED:
            return replace(column, unsigned=next(self._unsigned) and column.type != "year")
        if column.type in _LABELS:
            cursor = self._labels[column.type]
            labels = tuple(cursor.packed_bytes() for _ in range(cursor.packed_integer()))
            return replace(column, labels=labels, collation=_collation(next(self._label_collations)))
        if column.type == "geometry":
            return replace(column, type=GEOMETRY_TYPES[next(self._geometries)])
        if column.type == "vector":
            next(self._collations)
            return replace(column, length=next(self._dimensions))
        if column.type not in _BINARY_TWIN:
            return column
        column = replace(column, collation=_collation(next(self._collations)))
        if column.collation == "binary":
            return replace(column, type=_BINARY_TWIN[column.type], collation=None)
        return replace(column, length=column.length // charset(column.charset or "").width)


def _collation(number: int) -> str:
    known = charset_by_id(number)
    if known is None:
        raise Stop(
            f"A column has collation number {number}, which is not one of MySQL's own. "
            "Convert it to a built-in collation, or exclude its table."
        )
    return str(known.collation)
