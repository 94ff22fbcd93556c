"""Has the source show a table as its relay publishes it, as far as SQL can without the salt."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from relay.formats.conditions import BadCondition, Condition, Logic, bind, parse
from relay.formats.values import BYTES_TYPES
from relay.model.generation import Generation
from relay.model.masks import Mask
from relay.model.names import fold_name
from relay.model.schema import Column, TableSchema
from relay.mysql.session import quote
from relay.verify.digest import cell_sql


@dataclass
class PublishedView:
    # By folded name.
    masks: dict[str, Mask] = field(default_factory=dict)
    # The source's rows that the mirror should have.
    where: str = "TRUE"
    # Set where it is unknown which rows the relay has dropped.
    may_lack_rows: bool = False
    # Set where a function may have changed any value outside the key.
    has_unknown_values: bool = False
    has_hashed_key: bool = False
    # What cannot be compared, and why.
    limits: list[str] = field(default_factory=list)


def published_view(generation: Generation | None, source: TableSchema) -> PublishedView:
    if generation is None:
        return PublishedView()
    view = PublishedView({fold_name(name): mask for name, mask in generation.masks.items()})
    view.has_hashed_key = any(fold_name(part.name) in view.masks for part in source.key)
    if stored := generation.options.get("filter"):
        try:
            view.where = condition_sql(bind(parse(stored["condition"]), source), source)
        except (KeyError, BadCondition):
            view.may_lack_rows = True
            reason = "no longer fits the table" if "condition" in stored else "reads a masked column"
            view.limits.append(f"which rows the mirror should have, since its --filter {reason}")
    if generation.options.get("transform"):
        view.may_lack_rows = view.has_unknown_values = True
        view.limits.append("all but its keys, and whether rows are missing, since --transform decides those")
    elif hashed := [name for name, mask in generation.masks.items() if mask.kind == "hash"]:
        view.limits.append(f"the hashes in {', '.join(hashed)}, apart from their length and NULLs")
    return view


def cells(view: PublishedView, source: TableSchema, target: TableSchema) -> tuple[list[str], list[str]]:
    """The SQL of each column's cell: for the source's side, and for the target's."""
    pairs = [
        _masked_cells(mask, ours, theirs)
        if (mask := view.masks.get(fold_name(ours.name)))
        else (cell_sql(ours, theirs), cell_sql(theirs, ours))
        for ours, theirs in zip(source.columns, target.columns, strict=True)
    ]
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]


def _masked_cells(mask: Mask, source: Column, target: Column) -> tuple[str, str]:
    ours, theirs = quote(source.name), quote(target.name)
    if mask.kind == "hash":
        # A hash's column is as long as the hash.
        ours, theirs = f"IF({ours} IS NULL, NULL, {target.length})", f"CHAR_LENGTH({theirs})"
    elif mask.kind == "mask":
        ours, theirs = f"REPEAT('*', {mask.length})", f"CONVERT({theirs} USING utf8mb4)"
    elif source.type in BYTES_TYPES:
        ours = f"LEFT({ours}, {mask.length})"
    else:
        # The length counts UTF-16's units, and half of a pair is dropped.
        ours, theirs = (f"CAST(CONVERT({name} USING utf16) AS BINARY)" for name in (ours, theirs))
        size = 2 * mask.length
        ours = f"LEFT({ours}, {size} - 2 * (ASCII(SUBSTRING({ours}, {size - 1}, 1)) BETWEEN 216 AND 219))"
    return f"IFNULL(SHA2({ours}, 256), 'N')", f"IFNULL(SHA2({theirs}, 256), 'N')"


def condition_sql(condition: Condition, schema: TableSchema) -> str:
    """It must agree with `row_filter`. The text that came from the topic never reaches MySQL as it is."""
    if isinstance(condition, Logic):
        terms = [condition_sql(term, schema) for term in condition.terms]
        operator = condition.operator.upper()
        return f"(NOT {terms[0]})" if operator == "NOT" else f"({f' {operator} '.join(terms)})"
    column, name = schema.column(condition.column), quote(condition.column)
    if condition.operator == "null":
        # IS NULL would also find a zero date.
        return f"({name} <=> NULL)"
    if condition.operator == "matches":
        pattern = condition.values[0].replace(r"\Z", r"\z").encode().hex()
        text = f"CONVERT({name} USING utf8mb4) COLLATE utf8mb4_bin"
        return f"REGEXP_LIKE({text}, _utf8mb4 x'{pattern}', 'cn')"
    if column.type in ("date", "datetime", "timestamp"):
        name = f"CAST({name} AS BINARY)"
    elif column.type in ("year", "bit"):
        name = f"CAST({name} AS UNSIGNED)"
    constants = ", ".join(map(_constant_sql, condition.values))
    return f"({name} {condition.operator.upper()} ({constants}))"


def _constant_sql(value: Any) -> str:
    if isinstance(value, str):
        return f"x'{value.removesuffix('Z').replace('T', ' ').encode().hex()}'"
    return f"{value:f}" if isinstance(value, Decimal) else f"{value:.17e}"
