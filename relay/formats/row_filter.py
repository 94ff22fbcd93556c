"""Publishes only the rows for which a condition is true."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from relay.core.errors import Stop
from relay.formats.conditions import BadCondition, Condition, Predicate, bind
from relay.formats.python_values import as_text
from relay.formats.row_transform import RowFunction, RowTransform
from relay.formats.values import Converter, as_float32
from relay.model.changes import Row
from relay.model.schema import Column, TableSchema

# None is SQL's "unknown", which a comparison with NULL gives.
Truth = Callable[[Row], bool | None]

# The constant comes first, so each is the other way round.
_COMPARE = {"<": operator.gt, "<=": operator.ge, ">": operator.lt, ">=": operator.le}
_COMPARABLE: dict[str, Converter] = {"decimal": Decimal, "float": as_float32}


@dataclass(frozen=True)
class FilterRows(RowTransform):
    condition: Condition = field(repr=False)

    def schema(self, schema: TableSchema) -> TableSchema:
        self._bound(schema)
        return schema

    def row_function(self, schema: TableSchema) -> RowFunction:
        holds = _truth(self._bound(schema), schema)
        return lambda row: row if holds(row) else None

    def _bound(self, schema: TableSchema) -> Condition:
        try:
            return bind(self.condition, schema)
        except BadCondition as error:
            raise Stop(
                f"The --filter of {schema} {error}. It has to fit the table as it was at the relay's "
                "position, so after DDL, change it only once the relay has stopped there."
            ) from None


def _truth(condition: Condition, schema: TableSchema) -> Truth:
    if isinstance(condition, Predicate):
        name = condition.column
        if condition.operator == "null":
            return lambda row: row[name] is None
        test = _test(condition, schema.column(name))
        return lambda row: None if (value := row[name]) is None else test(value)
    terms = [_truth(term, schema) for term in condition.terms]
    if condition.operator == "not":
        return lambda row: None if (truth := terms[0](row)) is None else not truth
    decisive = condition.operator == "or"

    def joined(row: Row) -> bool | None:
        truths = [term(row) for term in terms]
        return decisive if decisive in truths else None if None in truths else not decisive

    return joined


def _test(predicate: Predicate, column: Column) -> Callable[[Any], bool]:
    if predicate.operator == "matches":
        matches, text = re.compile(predicate.values[0], re.DOTALL).match, as_text(column)
        return lambda value: matches(text(value)) is not None
    test: Callable[[Any], bool] = (
        frozenset(predicate.values).__contains__
        if predicate.operator == "in"
        else partial(_COMPARE[predicate.operator], predicate.values[0])
    )
    if convert := _COMPARABLE.get(column.type):
        return lambda value: test(convert(value))
    return test
