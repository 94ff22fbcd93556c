"""Generates the code for values that follow one another in a row image."""

import re
import struct
from itertools import compress

from relay.binlog.rows.fields import Field
from relay.core.codegen import Scope

_PLACEHOLDER = re.compile(r"@(\d+)")


def _byte_order(code: str) -> str:
    return "" if code[-1] in "bBs" else ">" if code[0] == ">" else "<"


def _size(code: str) -> int:
    return struct.calcsize("<" + code.lstrip(">"))


class Block:
    """Its code moves `at` only where a size is not constant."""

    def __init__(self, scope: Scope, offset: int) -> None:
        self._scope = scope
        self._lines: list[str] = []
        self._offset = offset
        self._layout: list[str] = []
        self._variables: list[str] = []
        self._assignments: list[str] = []

    def add(self, field: Field, target: str | None) -> None:
        first = len(self._layout)

        def named(expression: str) -> str:
            return _PLACEHOLDER.sub(lambda found: f"v{first + int(found[1])}", expression)

        self._layout += field.layout
        if target and field.value == "@0":
            self._variables.append(target)
            return
        self._variables += [f"v{first + index}" for index in range(len(field.layout))]
        if field.size is None:
            self._assignments += [f"{target} = {named(field.value)}"] if target else []
            return
        self._unpack()
        self._lines += [f"start = at + {self._offset}", f"at = start + {named(field.size)}"]
        self._offset = 0
        if target and field.fallback:
            self._lines += [
                f"try: {target} = {field.value.replace('raw', 'data[start:at]')}",
                f"except UnicodeDecodeError: {target} = {field.fallback.replace('raw', 'data[start:at]')}",
            ]
        elif target:
            self._lines += ["raw = data[start:at]", f"{target} = {named(field.value)}"]

    def mark(self, variable: str) -> None:
        """Notes where the next value starts."""
        offset = self._offset + sum(map(_size, self._layout))
        self._lines.append(f"{variable} = at + {offset}" if offset else f"{variable} = at")

    def _unpack(self) -> None:
        sizes = list(map(_size, self._layout))
        orders = list(map(_byte_order, self._layout))
        # A struct has one byte order, so a run takes up to two. Single bytes ride with the first.
        needed = sorted(set(orders) - {""}) or ["<"]
        for order in needed:
            taken = [(own or needed[0]) == order for own in orders]
            codes = (
                c.lstrip(">") if t else f"{s}x" for c, t, s in zip(self._layout, taken, sizes, strict=True)
            )
            self._read(order + "".join(codes), list(compress(self._variables, taken)))
        self._lines += self._assignments
        self._offset += sum(sizes)
        self._layout, self._variables, self._assignments = [], [], []

    def _read(self, layout: str, variables: list[str]) -> None:
        where = f"at + {self._offset}" if self._offset else "at"
        if layout == "<B":
            self._lines.append(f"{variables[0]} = data[{where}]")
        elif variables:
            unpack = self._scope.bind(struct.Struct(layout).unpack_from)
            self._lines.append(f"{', '.join(variables)}, = {unpack}(data, {where})")

    def finish(self) -> list[str]:
        self._unpack()
        return [*self._lines, f"at += {self._offset}"] if self._offset else self._lines
