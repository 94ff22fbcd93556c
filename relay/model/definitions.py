"""What the source's catalog says and its binlog does not: indexes, defaults, comments and views."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import msgspec
import orjson

from relay.core.stored import Count, require
from relay.model.schema import TableName
from relay.model.sql_text import is_one_term

# These are written into SQL, and a definition may come from a topic.
_Word = Annotated[str, msgspec.Meta(pattern=r"^\w*$")]
_NumericType = Annotated[str, msgspec.Meta(pattern=r"^([a-z]+(\(\d+(,\d+)?\))?( unsigned)?( zerofill)?)?$")]


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:8]


@dataclass(frozen=True)
class ColumnDefinition:
    name: str
    # For a number with a display width, such as "int(5) unsigned zerofill" or "float(7,2)".
    display: _NumericType = ""
    srid: Count | None = None
    # As SQL. None also stands for NULL.
    default: str | None = None
    comment: str = ""

    def __post_init__(self) -> None:
        require(self.default is None or is_one_term(self.default), "a default is not one term")


@dataclass(frozen=True)
class IndexDefinition:
    name: str
    kind: Literal["PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", ""]
    # As SQL, with its brackets.
    parts: str
    parser: _Word = ""
    visible: bool = True
    comment: str = ""

    def __post_init__(self) -> None:
        require(is_one_term(self.parts), "the parts of an index are not one term")


@dataclass(frozen=True)
class TableDefinition:
    columns: tuple[ColumnDefinition, ...]
    indexes: tuple[IndexDefinition, ...]
    comment: str = ""
    # Whether InnoDB stores all these columns at the source. If so, it can store them in a mirror.
    fits_innodb: bool = True
    # The generation and the schema that it was read for. The number is 0 while it has to be read again.
    generation: Count = 0
    schema_id: str = ""

    @cached_property
    def by_column(self) -> dict[str, ColumnDefinition]:
        return {column.name: column for column in self.columns}


@dataclass(frozen=True)
class ViewDefinition:
    database: str
    name: str
    # All that follows the view's name in CREATE VIEW. It names no database.
    sql: str
    # The tables and views that it reads.
    reads: tuple[TableName, ...]
    algorithm: Literal["UNDEFINED", "MERGE", "TEMPTABLE"]
    # That of its string literals.
    collation: _Word
