"""Avro's binary encoding, as Python expressions for generated code. A library's encoder is ten times slower.

An expression may overwrite the variables `x` and `y`.
"""

import struct
from binascii import a2b_base64
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from relay.core.codegen import Scope
from relay.core.errors import Stop
from relay.formats.avro.schemas import null_comes_first
from relay.formats.connect_schema import ConnectSchema

# A number is written seven bits to a byte, lowest first, and the very lowest bit is its sign.
# These tables hold two bytes an entry. One is for the end of a number, and one for where it goes on.
LAST = [bytes([n]) if n < 128 else bytes([n & 127 | 128, n >> 7]) for n in range(1 << 14)]
INNER = [bytes([n & 127 | 128, n >> 7 | 128]) for n in range(1 << 14)]
_FLOATS = {"float": "f", "double": "d"}
# A length or a number below this has an entry of its own.
SHORT = 1 << 13
FIRST, SECOND = b"\0", b"\2"
"""What says which type of a union follows."""


def long(number: int) -> bytes:
    """Raises OverflowError beyond 64 bits."""
    bits = number << 1 if number >= 0 else ~number << 1 | 1
    if bits < 1 << 28:
        return LAST[bits] if bits < 1 << 14 else INNER[bits & 16383] + LAST[bits >> 14]
    start = INNER[bits & 16383] + INNER[bits >> 14 & 16383]
    if (bits := bits >> 28) < 1 << 28:
        return start + (LAST[bits] if bits < 1 << 14 else INNER[bits & 16383] + LAST[bits >> 14])
    if bits >> 36:
        raise OverflowError
    return start + INNER[bits & 16383] + INNER[bits >> 14 & 16383] + LAST[bits >> 28]


def unsigned(bits: int) -> bytes:
    """Seven bits to a byte, with no sign."""
    return long(~(bits >> 1) if bits & 1 else bits >> 1)


def sized(raw: bytes) -> bytes:
    return long(len(raw)) + raw


def null(schema: ConnectSchema) -> bytes:
    return FIRST if null_comes_first(schema) else SECOND


@cache
def _starts(branch: bytes) -> tuple[list[bytes], list[bytes]]:
    """For the lowest 13 bits of a number that is not negative: if that is all, and if more follows."""
    return [branch + each for each in LAST[::2]], [branch + each for each in INNER[::2]]


class Expressions:
    """For one field. Each method takes the code of a value, and returns the code of its bytes."""

    def __init__(self, name: str, schema: ConnectSchema, scope: Scope) -> None:
        self._name = name
        self._schema = schema
        self._bind = scope.bind
        self._branch = b"" if not schema.optional else SECOND if null_comes_first(schema) else FIRST
        # What precedes a short string of each length.
        self.lengths = _starts(self._branch)[0]

    def nullable(self, value: str) -> str:
        """Like `present`, for a value that may be None where the field is optional."""
        if not self._schema.optional:
            return self.present(value)
        return f"({null(self._schema)!r} if (x := ({value})) is None else {self.present('x')})"

    def present(self, value: str) -> str:
        """The value is what Connect's JSON converter writes, so `bytes` are base64."""
        schema, bind = self._schema, self._bind
        if schema.type.startswith("int"):
            return self._integer(value)
        if schema.type == "string":
            return self.raw(f"({value}).encode()")
        if schema.type == "bytes":
            return self.raw(f"{bind(a2b_base64)}({value})")
        if schema.type == "boolean":
            return f"({self._branch + bytes([1])!r} if ({value}) else {self._branch + bytes([0])!r})"
        if schema.type in _FLOATS:
            pack = struct.Struct(f"<{len(self._branch)}s{_FLOATS[schema.type]}").pack
            return f"{bind(pack)}({self._branch!r}, {value})"
        write = struct_writer(schema) if schema.type == "struct" else _collection_writer(self._name, schema)
        return self.encoded(f"{bind(write)}({value})")

    def raw(self, value: str) -> str:
        """From the bytes of a `bytes` field, or the UTF-8 of a string."""
        short = self._bind(self.lengths)
        longer = f"{self._branch!r} + {self._bind(sized)}(x)"
        return f"({short}[y] + x if (y := len(x := ({value}))) < {SHORT} else {longer})"

    def stored_text(self, raw: str, size: str, decode: Callable[[bytes], str]) -> str:
        """From a variable that holds text in a character set of which ASCII is a part, and its size."""
        short, other = self._bind(self.lengths), self.present(f"{self._bind(decode)}({raw})")
        return f"({short}[{size}] + {raw} if {size} < {SHORT} and {raw}.isascii() else {other})"

    def encoded(self, value: str) -> str:
        """From bytes that are Avro's already."""
        return f"({self._branch!r} + {value})" if self._branch else value

    def unscaled(self, value: str) -> str:
        """From a decimal's digits as an int."""
        short = self._bind(self.lengths)
        return (
            f"({short}[(y := x.bit_length() + 8 >> 3)] + x.to_bytes(y) if (x := ({value})) >= 0 "
            f"else {short}[(y := (~x).bit_length() + 8 >> 3)] + x.to_bytes(y, signed=True))"
        )

    def _integer(self, value: str) -> str:
        short, low = map(self._bind, _starts(self._branch))
        last, inner = self._bind(LAST), self._bind(INNER)
        other = f"{self._bind(partial(_any_integer, self._name, self._branch))}(x)"
        return (
            f"(({short}[x] if x >= 0 else {other}) if (x := ({value})) < {SHORT} "
            f"else {low}[x & 8191] + {last}[x >> 13] if x < {1 << 27} "
            f"else {low}[x & 8191] + {inner}[(x := x >> 13) & 16383] + {last}[x >> 14] if x < {1 << 41} "
            f"else {low}[x & 8191] + {inner}[x >> 13 & 16383] + {inner}[(x := x >> 27) & 16383] "
            f"+ {last}[x >> 14] if x < {1 << 55} else {other})"
        )


def _any_integer(name: str, branch: bytes, number: int) -> bytes:
    try:
        return branch + long(number)
    except OverflowError:
        raise Stop(
            f"Column {name} holds a BIGINT UNSIGNED of 2^63 or more, which is too large for Avro's long. "
            "Add --unsigned-bigint-mode precise, or exclude the column."
        ) from None


def struct_writer(schema: ConnectSchema, start: bytes = b"") -> Callable[[dict[str, Any]], bytes]:
    """Writes `start` and then the fields. It takes them by name, as Connect's JSON converter writes them."""
    scope = Scope()
    fields = "".join(
        Expressions(name, field, scope).nullable(f"values[{scope.bind(name)}]") + ", "
        for name, field in schema.fields
    )
    return scope.function("write_struct", "values", [f"return b''.join(({scope.bind(start)}, {fields}))"])


def _collection_writer(name: str, schema: ConnectSchema) -> Callable[[Any], bytes]:
    assert schema.items is not None
    scope = Scope()
    item = Expressions(name, schema.items, scope).nullable("item")
    write_item = scope.function("write_item", "item", [f"return {item}"])

    def write(items: Any) -> bytes:
        if isinstance(items, str):
            # A VECTOR with a NaN is base64 in JSON, and its bytes are Avro's floats already.
            raw = a2b_base64(items)
            return long(len(raw) // 4) + raw + b"\0"
        if schema.type == "map":
            parts = [sized(key.encode()) + write_item(value) for key, value in items.items()]
        else:
            parts = list(map(write_item, items))
        return b"".join([long(len(parts)), *parts, b"\0"]) if parts else b"\0"

    return write
