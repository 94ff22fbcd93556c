"""A table as its last published schema, and the statements since, describe it. No I/O."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

from relay.cdc.ddl.columns import Traits
from relay.core.stored import validate
from relay.model.evolution import by_identity, identity
from relay.model.names import fold_name
from relay.model.schema import Column, TableSchema


@dataclass(frozen=True)
class KnownTable:
    # Without the excluded columns. A column that a statement has added has no identity yet. Statements
    # leave order and visibility as they were, since those never decide what happens to a value.
    schema: TableSchema
    # By its present name, each added column's value in the rows that existed.
    fills: dict[str, Any] = field(default_factory=dict)
    # In lower case.
    excluded: tuple[str, ...] = ()
    # None where they are unknown.
    traits: Traits | None = None

    @classmethod
    def of(cls, schema: TableSchema, excluded: Iterable[str] = (), traits: Traits | None = None) -> Self:
        columns = tuple(replace(each, identity=identity(each)) for each in schema.columns)
        return cls(replace(schema, columns=columns), {}, tuple(map(fold_name, excluded)), traits)

    def to_json(self) -> dict[str, Any]:
        """Without the traits, which a generation stores by themselves."""
        return {"schema": self.schema.to_json(), "fills": self.fills, "excluded": list(self.excluded)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return validate(cls, stored | {"schema": TableSchema.from_json(stored.get("schema"))})

    def hides_a_change_from(self, schema: TableSchema) -> bool:
        """Whether it has the same names, but not for the same columns."""
        ours = {each.name: each.identity for each in self.schema.columns}
        theirs = {each.name: identity(each) for each in schema.columns}
        return ours.keys() == theirs.keys() and ours != theirs

    def without_added(self, names: Collection[str]) -> Self:
        """Takes added columns that turn out to be excluded. Their default is one of their values."""
        gone = self.fills.keys() & names
        columns = tuple(each for each in self.schema.columns if each.name not in gone)
        return replace(
            self,
            schema=replace(self.schema, columns=columns),
            fills={name: value for name, value in self.fills.items() if name not in gone},
            excluded=(*self.excluded, *sorted(map(fold_name, gone))),
        )

    def successor(
        self, seen: TableSchema, history: list[TableSchema]
    ) -> tuple[TableSchema, dict[str, Any]] | None:
        """The schema that follows the generation's `history`, and its new fills by identity.

        None unless the server has shown, in `seen`, just the columns that the statements led to.
        """
        if seen.key != self.schema.key or _unordered(seen) != _unordered(self.schema):
            return None
        identities = {each.name: each.identity for each in self.schema.columns}
        taken = {key for schema in history for key in by_identity(schema)}
        for name in self.fills:
            identities[name] = next(
                key for n in count() if (key := f"{name}#{n}" if n else name) not in taken
            )
            taken.add(identities[name])
        kept = tuple(each for each in seen.columns if each.name not in self.fills)
        only_adds = kept == history[-1].columns and all(name == key for name, key in identities.items())
        if not (only_adds or seen.key):
            return None
        if not only_adds or history[-1].version > 1:
            seen = replace(seen, columns=tuple(replace(c, identity=identities[c.name]) for c in seen.columns))
        return seen, {identities[name]: value for name, value in self.fills.items()}


def _unordered(schema: TableSchema) -> set[Column]:
    return {replace(each, invisible=False) for each in schema.columns}
