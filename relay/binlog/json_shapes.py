"""Generates a writer for the small JSON containers that have the same keys and value types.

Most documents of a column have a few such shapes, and a writer is several times faster than a loop.
"""

import struct
from collections.abc import Callable

from relay.binlog.json_spelling import (
    DOUBLE,
    INT16,
    LARGE_ARRAY,
    LITERAL,
    LITERALS,
    NUMBERS,
    QUOTE,
    STRING,
    UINT16,
    Spelling,
    sized,
)
from relay.records.codegen import Scope

Writer = Callable[[bytes, int], bytes]
# No value prints more than this many times its own size.
MAX_GROWTH = 40


def shape_writer(
    keys: list[bytes] | None,
    kinds: list[int],
    spelling: Spelling,
    any_value: Callable[[int, bytes, int], bytes],
) -> Writer:
    scope = Scope()
    lines, slots, values = [], [], ""
    for index, kind in enumerate(kinds):
        entry = f"e{index}"
        slot, value = b"%b", f"{scope.bind(spelling.scalar)}({kind}, data, at + {entry})"
        if kind in (INT16, UINT16):
            slot, value = b"%d", entry
        elif kind == LITERAL:
            value = f"{scope.bind(LITERALS)}[{entry}]"
        elif kind == STRING:
            lines.append(f"size = data[p := at + {entry}]")
            lines.append(
                f"{entry} = data[p + 1 : p + 1 + size] if size < 128 else {scope.bind(sized)}(data, p)"
            )
            slot, value = QUOTE + b"%b" + QUOTE, entry
        elif kind in NUMBERS:
            value = f"{scope.bind(NUMBERS[kind].unpack_from)}(data, at + {entry})[0]"
            slot, value = (
                (b"%b", f"{scope.bind(spelling.double)}({value}).encode()")
                if kind == DOUBLE
                else (b"%d", value)
            )
        elif kind <= LARGE_ARRAY:
            value = f"{scope.bind(any_value)}({kind}, data, at + {entry})"
        slots.append(slot)
        values += value + ", "
    entries = struct.Struct(
        f"<{4 + 4 * len(keys or ())}x" + "".join("xh" if k == INT16 else "xH" for k in kinds)
    )
    targets = "".join(f"e{index}, " for index in range(len(kinds)))
    constant = spelling.container(keys and [key.replace(b"%", b"%%") for key in keys], slots)
    lines = [f"({targets}) = {scope.bind(entries.unpack_from)}(data, at)", *lines]
    lines.append(f"text = {scope.bind(constant)} % ({values})")
    if sum(kind <= LARGE_ARRAY for kind in kinds) > 1:
        lines.append(f"if len(text) > {MAX_GROWTH} * len(data): raise ValueError('JSON values overlap')")
    return scope.function("data, at", [*lines, "return text"])
