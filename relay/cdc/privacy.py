"""Which masks, filters and functions each table's rows pass through. No I/O."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from relay.cdc.ddl.columns import ColumnChange
from relay.cdc.selection import Selection, names_column
from relay.formats.conditions import column_names, parse
from relay.formats.masks import MaskColumns
from relay.formats.row_filter import FilterRows
from relay.formats.transforms import Transform
from relay.formats.user_transform import UserTransform
from relay.model.masks import Mask
from relay.model.names import fold_name
from relay.model.schema import TableName, TableSchema


class MaskRule(NamedTuple):
    columns: str
    mask: Mask


class FilterRule(NamedTuple):
    tables: str
    condition: str


class TransformRule(NamedTuple):
    tables: str
    transform: UserTransform


@lru_cache(maxsize=256)
def digest(secret: str) -> str:
    """Shows whether a secret has changed. It is slow to compute, so that guessing the secret is too."""
    return hashlib.scrypt(secret.encode(), salt=b"outbox-relay", n=1 << 13, r=8, p=2, dklen=8).hex()


@dataclass(frozen=True)
class Privacy:
    # The URL's database, which table patterns without one refer to.
    database: str = ""
    # A column takes the first that names it.
    masks: tuple[MaskRule, ...] = ()
    filters: tuple[FilterRule, ...] = field(default=(), repr=False)
    functions: tuple[TransformRule, ...] = ()
    salt: str = field(default="", repr=False)

    def names(self, pattern: str, table: TableName) -> bool:
        """Letter case is ignored, so that a wrong capital cannot let a row through."""
        return self._selection.names(pattern, self._selection.fold(table))

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.database, ignore_case=True)

    def masks_of(self, table: TableName, columns: Iterable[str]) -> dict[str, Mask]:
        found: dict[str, Mask] = {}
        for column in columns if self.masks else ():
            for pattern, mask in self.masks:
                if names_column(pattern, table, column):
                    found.setdefault(column, mask)
        return found

    def condition_of(self, table: TableName) -> str | None:
        """A row must meet every filter that names its table."""
        found = sorted({each.condition for each in self.filters if self.names(each.tables, table)})
        return " AND ".join(f"({each})" for each in found) if len(found) > 1 else next(iter(found), None)

    def functions_of(self, table: TableName) -> list[UserTransform]:
        """Copies, since each keeps what it has prepared for its table."""
        return [replace(each.transform) for each in self.functions if self.names(each.tables, table)]

    def transforms(self, schema: TableSchema, excluded: Collection[str]) -> tuple[Transform, ...]:
        """Empty for a table that no option names, which so keeps the fused path."""
        table = schema.database, schema.table
        condition = self.condition_of(table)
        masks = self.masks_of(table, (each.name for each in schema.columns if each.name not in excluded))
        return (
            *([FilterRows(parse(condition))] if condition else ()),
            *self.functions_of(table),
            *([MaskColumns(tuple(masks.items()), self.salt.encode())] if masks else ()),
        )

    def published(self, schema: TableSchema, excluded: frozenset[str]) -> TableSchema:
        """The schema of the table's records. Raises `Stop` if an option does not fit the table."""
        schema = schema.without(excluded)
        for transform in self.transforms(schema, ()):
            schema = transform.schema(schema)
        return schema

    def why_rows_may_change(self, table: TableName, changes: Iterable[ColumnChange]) -> str | None:
        """Why DDL needs a snapshot even if it keeps every value of the source."""
        altered = {name for change in changes for name in (change.old, change.new) if name}
        if altered and self.functions_of(table):
            return "--transform may give other rows now"
        if masked := self.masks_of(table, altered):
            return f"the column {min(masked)} is masked"
        condition = self.condition_of(table)
        if read := condition and column_names(parse(condition)) & set(map(fold_name, altered)):
            return f"--filter reads the column {min(read)}"
        return None

    def shared(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "filter": sorted(f"{each.tables}: {digest(each.condition)}" for each in self.filters),
            "transform": [f"{each.tables}={each.transform.name}" for each in self.functions],
            "hash-salt-file": self.salt and digest(self.salt),
        }
        for pattern, mask in self.masks:
            options.setdefault(f"{mask.kind}-column", []).append(f"{pattern}={mask.argument}")
        return {name: value for name, value in options.items() if value}

    def of_table(self, name: TableName) -> dict[str, Any]:
        """Masks are not here. They depend on the table's columns, so a generation stores them by column."""
        options: dict[str, Any] = {"transform": [each.name for each in self.functions_of(name)]}
        if condition := self.condition_of(name):
            # Its constants would be clear values of a masked column.
            is_private = self.masks_of(name, column_names(parse(condition)))
            options["filter"] = {"digest": digest(condition)} if is_private else {"condition": condition}
        return {option: value for option, value in options.items() if value}


NO_PRIVACY = Privacy()
