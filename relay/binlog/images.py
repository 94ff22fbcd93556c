"""Generates the code that reads one row image of one table into a dict."""

import re
import struct
from collections.abc import Callable
from itertools import compress
from typing import Any

from relay.binlog.fields import Field, field_of
from relay.records.codegen import Scope, indented
from relay.records.envelope import RecordOptions
from relay.records.memo import Frequent
from relay.records.schema import TableSchema

Row = dict[str, Any]

# Writing the code for a pattern of NULLs costs about as much as it then saves on this many rows.
_ROWS_BEFORE_SPECIALISING = 2000
_MAX_SPECIALISED = 6
_MAX_COUNTED = 256
_PLACEHOLDER = re.compile(r"@(\d+)")


class Images:
    """An image is a bitmap of its NULLs, then the other values.

    `read` tests each nullable column. A bitmap that keeps coming gets code of its own in `reading`,
    which tests nothing and unpacks each run of fixed-size values in one call.
    """

    def __init__(
        self,
        schema: TableSchema,
        options: RecordOptions,
        on_new_bitmap: Callable[[], None] = lambda: None,
        raw_json: bool = False,
    ) -> None:
        self.bitmap_size = (len(schema.columns) + 7) // 8
        self.scope = Scope()
        self._columns = schema.columns
        self._excluded = options.excluded
        self._on_new_bitmap = on_new_bitmap
        self._fields = [field_of(column, options.format, self.scope, raw_json) for column in schema.columns]
        self._frequent = Frequent(_ROWS_BEFORE_SPECIALISING, _MAX_COUNTED)
        self._specialised: list[bytes] = []
        self.read: Callable[[bytes, int, Row], int] = self.scope.function(
            "data, at, row", [*self._code("row", None), "return at"]
        )
        """Overwrites the row with the image at this position, and returns the image's end."""

    def reading(self, row: str) -> list[str]:
        """Code that does what `read` does, for the variables `data`, `at` and the one named by `row`."""
        lines = [f"bitmap = data[at : at + {self.bitmap_size}]"]
        for bitmap in self._specialised:
            lines += [f"{'if' if len(lines) == 1 else 'elif'} bitmap == {self.scope.bind(bitmap)}:"]
            lines += indented(self._code(row, int.from_bytes(bitmap, "little")))
        others = [f"at = {self.scope.bind(self.read)}(data, at, {row})"]
        if len(self._specialised) < _MAX_SPECIALISED:
            others += [
                f"if {self.scope.bind(self._frequent.saw)}(bitmap): {self.scope.bind(self._add)}(bitmap)"
            ]
        return [*lines, "else:", *indented(others)] if self._specialised else lines + others

    def _add(self, bitmap: bytes) -> None:
        if bitmap not in self._specialised and len(self._specialised) < _MAX_SPECIALISED:
            self._specialised.append(bitmap)
            self._on_new_bitmap()

    def _code(self, row: str, nulls: int | None) -> list[str]:
        """For one bitmap, or for any."""
        body = self._bitmap_code() if nulls is None else []
        block = _Block(self.scope, self.bitmap_size)
        for index, (column, field) in enumerate(zip(self._columns, self._fields, strict=True)):
            target = None if column.name in self._excluded else f"{row}[{self.scope.bind(column.name)}]"
            set_null = f"{target} = None" if target else "pass"
            if nulls is None and column.nullable:
                branch = _Block(self.scope, 0)
                branch.add(field, target)
                body += [*block.finish(), f"if n{index // 8} & {1 << index % 8}: {set_null}", "else:"]
                body += indented(branch.finish())
                block = _Block(self.scope, 0)
            elif nulls is not None and nulls >> index & 1:
                body.append(set_null)
            else:
                block.add(field, target)
        return [*body, *block.finish()]

    def _bitmap_code(self) -> list[str]:
        required = sum(1 << index for index, column in enumerate(self._columns) if not column.nullable)
        masks = enumerate(required.to_bytes(self.bitmap_size, "little"))
        violated = " or ".join(f"n{byte} & {mask}" for byte, mask in masks if mask) or "False"
        return [
            *(f"n{byte} = data[at + {byte}]" for byte in range(self.bitmap_size)),
            f"if {violated}: raise ValueError('a NOT NULL column is NULL')",
        ]


def _byte_order(code: str) -> str:
    return "" if code[-1] in "bBs" else ">" if code[0] == ">" else "<"


class _Block:
    """The code for consecutive values. It moves `at` only where a size is not constant."""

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
            self._lines += ["raw = data[start:at]", f"{target} = {field.value}"]

    def _unpack(self) -> None:
        sizes = [struct.calcsize("<" + code.lstrip(">")) for code in self._layout]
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
