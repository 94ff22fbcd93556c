"""Generates the code that reads one row image of one table into a dict."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from relay.binlog.rows.blocks import Block
from relay.binlog.rows.fields import field_of
from relay.core.codegen import Scope, indented
from relay.core.memo import Frequent
from relay.formats.modes import DEFAULT_MODES, ValueModes
from relay.formats.values import Converter, Format
from relay.model.changes import Row
from relay.model.schema import BLOB_TYPES, TEXT_TYPES, TableSchema

# Writing the code for a pattern of NULLs costs about as much as it then saves on this many rows.
_ROWS_BEFORE_SPECIALISING = 2000
_MAX_SPECIALISED = 6
_MAX_COUNTED = 256
_COSTLY = {"json", "vector", *TEXT_TYPES, *BLOB_TYPES}
_NULL_ERROR = "raise ValueError('a NOT NULL column is NULL')"


class Images:
    """An image is a bitmap of its NULLs, then the other values.

    `read` tests each nullable column. A bitmap that keeps coming gets code of its own in `reading`,
    which tests nothing and unpacks each run of fixed-size values in one call.
    """

    def __init__(
        self,
        schema: TableSchema,
        excluded: frozenset[str],
        format: Format = "json",
        on_new_bitmap: Callable[[], None] = lambda: None,
        raw_json: bool = False,
        modes: ValueModes = DEFAULT_MODES,
    ) -> None:
        self.bitmap_size = (len(schema.columns) + 7) // 8
        self.scope = Scope()
        self._columns = schema.columns
        self._required = sum(1 << index for index, column in enumerate(schema.columns) if not column.nullable)
        self._excluded = excluded
        self.documents = [each.name for each in schema.without(excluded).columns if each.type == "json"]
        self._on_new_bitmap = on_new_bitmap
        self.fields = [field_of(column, format, self.scope, raw_json, modes) for column in schema.columns]
        self._frequent = Frequent(_ROWS_BEFORE_SPECIALISING, _MAX_COUNTED)
        self._specialised: list[bytes] = []

    def mask(self, masks: Mapping[str, Converter]) -> None:
        """Masks each value as it is decoded, so one that an update keeps is not masked twice."""
        for index, column in enumerate(self._columns):
            if mask := masks.get(column.name):
                plain, call = field_of(column, "json", self.scope), self.scope.bind(mask)
                self.fields[index] = replace(
                    plain,
                    value=f"{call}({plain.value})",
                    fallback=plain.fallback and f"{call}({plain.fallback})",
                    null=self.scope.bind(mask(None)),
                )

    @cached_property
    def read(self) -> Callable[[bytes, int, Row], int]:
        """Overwrites the row with the image at this position, and returns the image's end."""
        return self.scope.function("read_image", "data, at, row", [*self._image(None), "return at"])

    def reading(self, *, marking: bool = False) -> list[str]:
        """Code that does what `read` does, for the variables `data`, `at` and `row`.

        With `marking`, it also notes what `rereading` needs.
        """
        bind = self.scope.bind
        lines = [f"bitmap = data[at : at + {self.bitmap_size}]"]
        for bitmap in self._specialised:
            lines += [f"{'if' if len(lines) == 1 else 'elif'} bitmap == {bind(bitmap)}:"]
            lines += indented(self._image(int.from_bytes(bitmap, "little"), marking))
        others = self._image(None, marking)
        if len(self._specialised) < _MAX_SPECIALISED:
            others += [f"if {bind(self._frequent.saw)}(bitmap): {bind(self._add)}(bitmap)"]
        return [*lines, "else:", *indented(others)] if self._specialised else lines + others

    def rereading(self) -> list[str]:
        """Code that turns `row` into the next image, and decodes only the groups of columns that differ."""
        number = self.scope.bind(int.from_bytes)
        lines = [
            f"nulls = data[at : (at := at + {self.bitmap_size})]",
            f"flipped = 0 if nulls == bitmap else {number}(nulls, 'little') ^ {number}(bitmap, 'little')",
            f"if flipped and flipped & {self._required:#x}: {_NULL_ERROR}",
        ]
        for group in self._groups:
            mask = (1 << group.stop) - (1 << group.start)
            nullable_bytes = {index // 8 for index in group if self._columns[index].nullable}
            lines += [
                f"if not (flipped and flipped & {mask:#x}) "
                f"and data.startswith(same := data[m{group.start} : m{group.stop}], at): at += len(same)",
                "else:",
                *indented(f"n{byte} = nulls[{byte}]" for byte in sorted(nullable_bytes)),
                *indented(self._values(group, None, 0)),
            ]
        return lines

    @cached_property
    def _groups(self) -> list[range]:
        """Comparing a group costs as much as decoding a value, so larger tables get larger groups."""
        size = max(3, math.isqrt(len(self._columns)))
        starts = set(range(0, len(self._columns), size))
        for index, column in enumerate(self._columns):
            if column.type in _COSTLY:
                starts |= {index, index + 1}
        return [range(*ends) for ends in pairwise(sorted({*starts, len(self._columns)}))]

    def _add(self, bitmap: bytes) -> None:
        if bitmap not in self._specialised and len(self._specialised) < _MAX_SPECIALISED:
            self._specialised.append(bitmap)
            self._on_new_bitmap()

    def _image(self, nulls: int | None, marking: bool = False) -> list[str]:
        """For one bitmap, or for any. The variable `m3` marks where column 3 starts."""
        everything = range(len(self._columns))
        marks = {group.start for group in self._groups} if marking else ()
        return [
            *(self._bitmap_code() if nulls is None else ()),
            *self._values(everything, nulls, self.bitmap_size, marks),
            *([f"m{everything.stop} = at"] if marking else ()),
        ]

    def _values(
        self, columns: range, nulls: int | None, offset: int, marks: Container[int] = ()
    ) -> list[str]:
        body = []
        block = Block(self.scope, offset)
        for index in columns:
            column, field = self._columns[index], self.fields[index]
            if index in marks:
                block.mark(f"m{index}")
            place = field.variable or f"row[{self.scope.bind(column.name)}]"
            target = None if column.name in self._excluded else place
            set_null = f"{target} = {field.null}" if target else "pass"
            if nulls is None and column.nullable:
                branch = Block(self.scope, 0)
                branch.add(field, target)
                body += [*block.finish(), f"if n{index // 8} & {1 << index % 8}: {set_null}", "else:"]
                body += indented(branch.finish())
                block = Block(self.scope, 0)
            elif nulls is not None and nulls >> index & 1:
                body.append(set_null)
            else:
                block.add(field, target)
        return [*body, *block.finish()]

    def _bitmap_code(self) -> list[str]:
        masks = enumerate(self._required.to_bytes(self.bitmap_size, "little"))
        violated = " or ".join(f"n{byte} & {mask}" for byte, mask in masks if mask) or "False"
        return [
            *(f"n{byte} = data[at + {byte}]" for byte in range(self.bitmap_size)),
            f"if {violated}: {_NULL_ERROR}",
        ]
