"""What a statement says of a column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from relay.cdc.ddl.cursor import NotUnderstood, TokenCursor
from relay.cdc.ddl.tokens import Token
from relay.model.charsets import charset
from relay.model.names import fold_name
from relay.model.schema import BLOB_TYPES, COLUMN_TYPES, TEXT_TYPES, Column

# A literal's kind ("null", "number", "string", or "implicit" where no default is given) and its text.
Default = tuple[str, str]

_SYNONYMS = {
    "integer": "int",
    "bool": "tinyint",
    "boolean": "tinyint",
    "character": "char",
    "real": "double",
    "int1": "tinyint",
    "int2": "smallint",
    "int3": "mediumint",
    "int4": "int",
    "int8": "bigint",
    "numeric": "decimal",
    "dec": "decimal",
    "fixed": "decimal",
    "geometrycollection": "geomcollection",
}
_DEFAULT_LENGTHS = {
    "char": 1,
    "binary": 1,
    "bit": 1,
    "decimal": 10,
    "varchar": 0,
    "varbinary": 0,
    "vector": 2048,
}
_CONSTANTS = {"NULL": ("null", ""), "TRUE": ("number", "1"), "FALSE": ("number", "0")}
_COLLATED = ("char", "varchar", "enum", "set", *TEXT_TYPES)


@dataclass
class Definition:
    """A column's type and attributes, as written."""

    type: str
    sizes: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    unsigned: bool = False
    charset: str | None = None
    collation: str | None = None
    # The attribute BINARY, which asks for the character set's binary collation.
    is_binary: bool = False
    nullable: bool | None = None
    # None for an expression.
    default: Default | None = ("implicit", "")
    is_auto_increment: bool = False

    def column(self, name: str, table_collation: str, default_collations: Mapping[str, str]) -> Column:
        """The column that MySQL makes of it. Raises `NotUnderstood`."""
        length, scale = [*self.sizes, 0, 0][:2]
        if self.type in _DEFAULT_LENGTHS:
            length = length if self.sizes else _DEFAULT_LENGTHS[self.type]
        else:
            length, scale = 0, length if self.type in ("datetime", "timestamp", "time") else 0
        try:
            collation = self._collation(table_collation, default_collations)
            encode = charset((collation or "binary").partition("_")[0]).encode
            labels = tuple(encode(label.rstrip(" ")) for label in self.labels)
        except (KeyError, UnicodeEncodeError):
            raise NotUnderstood from None
        nullable = self.nullable is not False and not self.is_auto_increment
        return Column(name, self.type, nullable, self.unsigned, length, scale, collation, labels)

    def _collation(self, table_collation: str, default_collations: Mapping[str, str]) -> str | None:
        if self.type not in _COLLATED:
            return None
        found = self.collation or (default_collations[self.charset] if self.charset else table_collation)
        if not found.isidentifier() or found == "binary":
            raise NotUnderstood
        return f"{found.partition('_')[0]}_bin" if self.is_binary and not self.collation else found


class ColumnChange(NamedTuple):
    """All the changes of one statement name the columns as they were before it."""

    # None where the column is added.
    old: str | None
    # None where it is dropped.
    new: str | None
    # None where it keeps the one that it has.
    definition: Definition | None = None


@dataclass(frozen=True)
class Traits:
    """What the binlog does not mark."""

    # The columns whose values MySQL makes itself, in lower case.
    auto_increment: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()
    # Beside the primary key. It stays true when that key is dropped.
    may_have_unique_key: bool = False

    @classmethod
    def declared_by(cls, columns: list[list[Token]]) -> Self:
        """Takes each column's part of a CREATE TABLE."""

        def having(*words: str) -> tuple[str, ...]:
            return tuple(
                fold_name(name.text) for name, *rest in columns if any(t.keyword in words for t in rest)
            )

        return cls(having("AUTO_INCREMENT", "SERIAL"), having("AS"))

    def with_keys_of(self, tokens: list[Token]) -> Self:
        """Takes a statement on the table."""
        adds_key = any(each.keyword in ("UNIQUE", "SERIAL") for each in tokens)
        return replace(self, may_have_unique_key=True) if adds_key else self

    def after(self, changes: Iterable[ColumnChange]) -> Self:
        by_name = {fold_name(each.old): each for each in changes if each.old}

        def carried(names: tuple[str, ...]) -> list[str]:
            found = (by_name.get(name, ColumnChange(name, name)) for name in names)
            return [fold_name(each.new) for each in found if each.new and not each.definition]

        declared = [
            fold_name(new)
            for _, new, definition in changes
            if new and definition and definition.is_auto_increment
        ]
        return replace(
            self,
            auto_increment=(*carried(self.auto_increment), *declared),
            generated=tuple(carried(self.generated)),
        )


def read_definition(clause: TokenCursor) -> Definition:
    """Takes the rest of the clause. Raises `NotUnderstood`, as for a generated column or a primary key."""
    word = clause.take().keyword.lower()
    if (kind := _SYNONYMS.get(word, word)) not in COLUMN_TYPES:
        raise NotUnderstood
    clause.accept("PRECISION")
    definition = Definition("varchar" if clause.accept("VARYING") else kind)
    for item in clause.clauses() if clause.accept("(") else ():
        token = item.take()
        if token.kind == "string" and not item:
            definition.labels.append(token.text)
        elif token.kind == "number" and token.text.isdigit() and not item:
            definition.sizes.append(int(token.text))
        else:
            raise NotUnderstood
    # MySQL chooses the type by that size.
    if len(definition.sizes) == 1 and kind in ("float", *TEXT_TYPES, *BLOB_TYPES):
        raise NotUnderstood
    while clause:
        _read_attribute(clause, definition)
    return definition


def _read_attribute(clause: TokenCursor, definition: Definition) -> None:
    if clause.accept_any("UNSIGNED", "ZEROFILL"):
        definition.unsigned = True
    elif clause.accept("CHARACTER", "SET") or clause.accept("CHARSET"):
        definition.charset = _charset_or_collation(clause)
    elif clause.accept("COLLATE"):
        definition.collation = _charset_or_collation(clause)
    elif clause.accept("BINARY"):
        definition.is_binary = True
    elif clause.accept("NOT", "NULL"):
        definition.nullable = False
    elif clause.accept("NULL"):
        definition.nullable = True
    elif clause.accept("AUTO_INCREMENT"):
        definition.is_auto_increment = True
    elif clause.accept("DEFAULT"):
        is_first, value = definition.default == ("implicit", ""), read_value(clause)
        definition.default = value if is_first else None
    elif clause.accept("ON", "UPDATE") or clause.accept("CHECK"):
        read_value(clause)
    elif clause.accept_any("COMMENT", "AFTER", "SRID", "COLUMN_FORMAT", "STORAGE", "CONSTRAINT"):
        clause.take()
    elif clause.accept("REFERENCES"):
        clause.clauses()
    elif clause.accept("UNIQUE"):
        clause.accept("KEY")
    elif not clause.accept_any("SIGNED", "FIRST", "VISIBLE", "INVISIBLE"):
        raise NotUnderstood


def _charset_or_collation(clause: TokenCursor) -> str:
    first, mark, rest = clause.take().text.lower().partition("_")
    return ("utf8mb3" if first == "utf8" else first) + mark + rest


def read_value(clause: TokenCursor) -> Default | None:
    """None unless it is a plain literal."""
    if clause.keyword == "(":
        clause.skip_brackets()
        return None
    sign = "-" if clause.accept("-") else ""
    token = clause.take()
    # A call such as NOW(3), or one string in several tokens: 'a' 'b', or b'10'.
    is_plain = clause.keyword != "("
    clause.skip_brackets()
    while clause and clause.rest()[0].kind == "string":
        is_plain = False
        clause.take()
    if not is_plain or (sign and token.kind != "number"):
        return None
    return (
        (token.kind, sign + token.text)
        if token.kind in ("number", "string")
        else _CONSTANTS.get(token.keyword)
    )
