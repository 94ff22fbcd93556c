"""A table's shape, as far as both a binlog table map and information_schema know it."""

import hashlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
import orjson

from relay.core.errors import Stop
from relay.core.stored import Count, require, validate, versioned

TableName = tuple[str, str]

SCHEMA_VERSION = 2
_Hex = Annotated[str, msgspec.Meta(pattern="^([0-9a-f]{2})*$")]

INTEGER_BYTES = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
# Each is ordered by the size of its length prefix, one to four bytes.
TEXT_TYPES = ("tinytext", "text", "mediumtext", "longtext")
BLOB_TYPES = ("tinyblob", "blob", "mediumblob", "longblob")
# Ordered by the binlog's code for them.
GEOMETRY_TYPES = (
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geomcollection",
)
COLUMN_TYPES = frozenset(
    {*INTEGER_BYTES, *TEXT_TYPES, *BLOB_TYPES, *GEOMETRY_TYPES}
    | {"decimal", "float", "double", "bit", "year", "date", "time", "datetime", "timestamp"}
    | {"char", "varchar", "binary", "varbinary", "enum", "set", "json", "vector"}
)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str
    """As information_schema's DATA_TYPE names it: "int", "varchar", "mediumblob", "point"."""
    nullable: bool = True
    unsigned: bool = False
    length: Count = 0
    """The n of CHAR, VARCHAR, BINARY, VARBINARY, BIT and VECTOR, or the precision of DECIMAL."""
    scale: Count = 0
    """Digits after the point in DECIMAL, DATETIME, TIMESTAMP and TIME."""
    collation: str | None = None
    """Set for text, ENUM and SET."""
    labels: tuple[bytes, ...] = ()
    """The members of an ENUM or SET, in the column's character set."""
    invisible: bool = False
    identity: str = field(default="", compare=False)
    """What outlives its name within a generation. Only a schema of version 2 has it. See `evolution`."""

    @property
    def charset(self) -> str | None:
        return self.collation and self.collation.partition("_")[0]

    def __post_init__(self) -> None:
        # Both are written into SQL, and a schema may come from a topic.
        if self.type not in COLUMN_TYPES or not (self.collation or "binary").isidentifier():
            raise Stop(
                f"Column {self.name} has the type {self.type} {self.collation or ''}".rstrip()
                + ", which this relay does not know. Upgrade outbox-relay, or exclude its table."
            )

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__match_args__}
        if not self.identity:
            del fields["identity"]
        return fields | {"labels": [label.hex() for label in self.labels]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        labels = [bytes.fromhex(label) for label in validate(list[_Hex], stored.get("labels"))]
        required = "nullable unsigned length scale collation invisible"
        return validate(cls, stored | {"labels": labels}, required=required)


@dataclass(frozen=True, slots=True)
class KeyPart:
    name: str
    prefix: Count = 0
    """Characters (bytes, in a binary column) that the index holds; 0 for the whole value."""


@dataclass(frozen=True)
class TableSchema:
    database: str
    table: str
    columns: tuple[Column, ...]
    key: tuple[KeyPart, ...] = ()
    """The primary key, or the NOT NULL unique key that MySQL promotes. Empty if there is neither."""

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    @cached_property
    def id(self) -> str:
        """The same in every process for equal schemas whose columns have the same identities."""
        return hashlib.sha256(orjson.dumps(self.to_json())).hexdigest()[:16]

    @property
    def version(self) -> int:
        return 2 if any(column.identity for column in self.columns) else 1

    @cached_property
    def key_columns(self) -> tuple[Column, ...]:
        return tuple(self.column(part.name) for part in self.key)

    def column(self, name: str) -> Column:
        return {column.name: column for column in self.columns}[name]

    def without(self, excluded: frozenset[str]) -> Self:
        """The schema of the records, once these columns are left out."""
        for part in self.key:
            if part.name in excluded:
                raise Stop(
                    f"Column {part.name} is part of the key of {self}, so it can't be excluded. "
                    "Narrow the exclusion, or exclude the whole table."
                )
        return replace(self, columns=tuple(c for c in self.columns if c.name not in excluded))

    def to_json(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "database": self.database,
            "table": self.table,
            "columns": [column.to_json() for column in self.columns],
            "key": [asdict(part) for part in self.key],
        }

    @classmethod
    def from_json(cls, stored: object) -> Self:
        fields = versioned(stored, SCHEMA_VERSION, "A table schema")
        columns = [Column.from_json(each) for each in validate(list[dict[str, Any]], fields.get("columns"))]
        key = [validate(KeyPart, each, required="prefix") for each in validate(list[Any], fields.get("key"))]
        names = {column.name for column in columns}
        require(all(part.name in names for part in key), "its key has an unknown column")
        return validate(cls, fields | {"columns": columns, "key": key})
