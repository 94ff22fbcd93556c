"""Generates a writer for the small JSON containers that have the same keys and value types.

Most documents of a column have a few such shapes, and a writer is several times faster than a loop.
"""

import struct
from collections.abc import Callable

from relay.binlog.rows.json_printer import (
    DOUBLE,
    INT16,
    INT64,
    LITERAL,
    LITERALS,
    NUMBERS,
    QUOTE,
    SMALL_ARRAY,
    STRING,
    UINT16,
    JsonPrinter,
    sized,
)
from relay.core.codegen import Scope

Writer = Callable[[bytes, int], bytes]
"""Prints the value at a position."""
Shape = tuple[bytes, bytes, bytes]
"""A container's value types, key entries and keys, as stored."""

# No value prints more than this many times its own size. The `debezium` format prints the eight
# bytes of the smallest double as over a thousand digits.
MAX_GROWTH = 140
_MAX_MEMBERS = 64
_MAX_KEY_BYTES = 2048
_KEY_ENTRY = struct.Struct("<HH").unpack_from


def shape_of(kind: int, data: bytes, at: int) -> Shape | None:
    """None for a container that is too large, or empty."""
    count = data[at]
    if kind & 1 or data[at + 1] or not 0 < count <= _MAX_MEMBERS:
        return None
    if kind == SMALL_ARRAY:
        return data[at + 4 : at + 4 + 3 * count : 3], b"", b""
    values = at + 4 + 4 * count
    keys = values + 3 * count
    last_key, length = _KEY_ENTRY(data, values - 4)
    if last_key + length > _MAX_KEY_BYTES:
        return None
    return data[values:keys:3], data[at + 4 : values], data[keys : at + last_key + length]


def shape_writer(
    shape: Shape,
    names: list[bytes] | None,
    nested: dict[int, Writer],
    otherwise: Writer,
    printer: JsonPrinter,
) -> Writer:
    """`nested` has a writer for each member that is a container.

    The result checks the shape itself, and leaves any other to `otherwise`. So a parent can guess
    that its members will be shaped as they were last time, and save looking them up.
    """
    kinds, key_entries, keys = shape
    scope = Scope()
    lines, slots, values = [], [], ""
    for index, kind in enumerate(kinds):
        entry, slot = f"e{index}", b"%b"
        if index in nested:
            value = f"{scope.bind(nested[index])}(data, at + {entry})"
        elif kind in (INT16, UINT16):
            slot, value = printer.integer_slot(kind), entry
        elif kind == LITERAL:
            value = f"{scope.bind(LITERALS)}[{entry}]"
        elif kind == STRING:
            lines.append(f"size = data[p := at + {entry}]")
            lines.append(
                f"{entry} = data[(p := p + 1) : p + size] if size < 128 else {scope.bind(sized)}(data, p)"
            )
            slot, value = QUOTE + b"%b" + QUOTE, entry
        elif kind in NUMBERS and kind != INT64:
            number = f"{scope.bind(NUMBERS[kind].unpack_from)}(data, at + {entry})[0]"
            slot, value = (
                (b"%b", f"{scope.bind(printer.double)}({number})")
                if kind == DOUBLE
                else (printer.integer_slot(kind), number)
            )
        else:
            value = f"{scope.bind(printer.scalar)}({kind}, data, at + {entry})"
        slots.append(slot)
        values += value + ", "
    template = printer.container(names and [name.replace(b"%", b"%%") for name in names], slots)
    lines.append(f"text = {scope.bind(template)} % ({values})")
    if len(nested) > 1:
        lines.append(f"if len(text) > {MAX_GROWTH} * len(data): raise ValueError('JSON values overlap')")

    entries = "".join("Bh" if kind == INT16 else "BH" for kind in kinds)
    unpack = scope.bind(struct.Struct(f"<H2x{len(key_entries)}s{entries}{len(keys)}s").unpack_from)
    members = "".join(f"k{index}, e{index}, " for index in range(len(kinds)))
    differs = [f"count != {len(kinds)}", *(f"k{index} != {kind}" for index, kind in enumerate(kinds))]
    if names:
        differs += [f"keys != {scope.bind(keys)}", f"key_entries != {scope.bind(key_entries)}"]
    leave = f"return {scope.bind(otherwise)}(data, at)"
    check = [
        f"try: count, key_entries, {members}keys = {unpack}(data, at)",
        f"except {scope.bind(struct.error)}: {leave}",
        f"if {' or '.join(differs)}: {leave}",
    ]
    return scope.function("print_container", "data, at", [*check, *lines, "return text"])
