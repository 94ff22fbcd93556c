"""Masks, truncates and hashes columns. Where Debezium has the same mask, the values are equal to its."""

import hashlib
import hmac
from binascii import a2b_base64
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from relay.core.errors import Stop
from relay.formats.python_values import as_text
from relay.formats.row_transform import RowFunction, RowTransform
from relay.formats.values import BYTES_TYPES, STRING_TYPES, Converter, base64_text
from relay.model.changes import Row
from relay.model.masks import Mask
from relay.model.schema import BLOB_TYPES, GEOMETRY_TYPES, TEXT_TYPES, Column, KeyPart, TableSchema

# By Java's name, which Debezium's settings have.
ALGORITHMS = {
    "MD5": "md5",
    "SHA-1": "sha1",
    "SHA-512/224": "sha512_224",
    "SHA-512/256": "sha512_256",
    **{f"SHA-{bits}": f"sha{bits}" for bits in (224, 256, 384, 512)},
    **{f"SHA3-{bits}": f"sha3_{bits}" for bits in (224, 256, 384, 512)},
}
_TEXT = (*STRING_TYPES, "enum", "set")
# One value of these can be written in several ways, which would have different hashes.
_UNHASHABLE = ("float", "double", "json", "vector", *GEOMETRY_TYPES)
# 128 bits. Among a trillion keys, two are then equal with a chance of one in 10^15.
_FEWEST_KEY_DIGITS = 32


def _masked_column(mask: Mask, column: Column, table: TableSchema) -> Column:
    """The column that holds the results. It has no labels, since those are clear values."""
    length, refusal = mask.length, None
    if mask.kind == "hash":
        length = 2 * hashlib.new(ALGORITHMS[mask.algorithm]).digest_size
        if mask.method != "hmac" and column.type in ("char", "varchar"):
            length = min(length, column.length)
        if column.type in _UNHASHABLE:
            refusal = f"its type is {column.type}. Use --mask-column or --exclude-column"
    elif mask.kind == "truncate" and column.type not in (*_TEXT, *BYTES_TYPES):
        refusal = f"its type is {column.type}. Use --mask-column, --hash-column or --exclude-column"
    if column in table.key_columns and (mask.kind != "hash" or length < _FEWEST_KEY_DIGITS):
        refusal = (
            "it is part of the key, which would not stay unique. "
            "Use --hash-column without a method, or exclude the whole table"
        )
    if refusal:
        raise Stop(f"--{mask.kind}-column cannot take {table}.{column.name}, because {refusal}.")
    if mask.kind == "truncate":
        if column.type in (*TEXT_TYPES, *BLOB_TYPES):
            return column
        length = column.length or length
        if column.type in BYTES_TYPES:
            return replace(column, type="varbinary", length=length)
    collation = column.collation or "utf8mb4_bin"
    return Column(column.name, "varchar", column.nullable, False, length, 0, collation, (), column.invisible)


def _converter(mask: Mask, source: Column, masked: Column, salt: bytes) -> Converter:
    """From a row's value to the masked one. It also takes None."""
    if mask.kind == "mask":
        # Also for NULL, since whether there is a value can be private too.
        stars = "*" * mask.length
        return lambda _value: stars
    if mask.kind == "truncate" and source.type in BYTES_TYPES:
        return lambda value: value and base64_text(a2b_base64(value)[: mask.length])
    convert = _truncation(mask.length) if mask.kind == "truncate" else _hash(mask, masked.length, salt)
    text = as_text(source)

    def masked_text(value: Any) -> str | None:
        if type(value) is str:
            return convert(value)
        # Bytes that are no character become a question mark, which every character set has.
        return None if value is None else convert(text(value)).replace("\ufffd", "?")

    return masked_text


def _hash(mask: Mask, digits: int, salt: bytes) -> Callable[[str], str]:
    name = ALGORITHMS[mask.algorithm]
    salted = hmac.new(salt, digestmod=name) if mask.method == "hmac" else hashlib.new(name, salt)
    encode = _java_serialized if mask.method == "v1" else str.encode

    def hashed(text: str) -> str:
        state = salted.copy()
        state.update(encode(text))
        return state.hexdigest()[:digits]

    return hashed


def _truncation(length: int) -> Callable[[str], str]:
    def truncated(text: str) -> str:
        start = text[:length]
        # As in Java, a character beyond U+FFFF counts as two. Half of one is dropped.
        return (
            start
            if start.isascii()
            else start.encode("utf-16-be")[: 2 * length].decode("utf-16-be", "ignore")
        )

    return truncated


def _java_serialized(text: str) -> bytes:
    """A String as Java's ObjectOutputStream writes it, which is what Debezium's first version hashes."""
    if not text.isascii():
        units = memoryview(text.encode("utf-16"))[2:].cast("H")
        text = "".join(map(chr, units))
    raw = text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    size = b"t" + len(raw).to_bytes(2) if len(raw) < 1 << 16 else b"|" + len(raw).to_bytes(8)
    return b"\xac\xed\x00\x05" + size + raw


@dataclass(frozen=True)
class MaskColumns(RowTransform):
    """The last transform, so that no other can bring a clear value back."""

    masks: tuple[tuple[str, Mask], ...]
    salt: bytes = field(default=b"", repr=False)

    def schema(self, schema: TableSchema) -> TableSchema:
        masks = dict(self.masks)
        columns = (_masked_column(masks[c.name], c, schema) if c.name in masks else c for c in schema.columns)
        # A prefix of a hash would not be unique.
        key = (KeyPart(part.name) if part.name in masks else part for part in schema.key)
        return replace(schema, columns=tuple(columns), key=tuple(key))

    def converters(self, schema: TableSchema) -> dict[str, Converter]:
        masked = self.schema(schema)
        return {
            name: _converter(mask, schema.column(name), masked.column(name), self.salt)
            for name, mask in self.masks
        }

    def row_function(self, schema: TableSchema) -> RowFunction:
        converters = list(self.converters(schema).items())

        def masked(row: Row) -> Row:
            row = row.copy()
            for name, convert in converters:
                row[name] = convert(row[name])
            return row

        return masked
