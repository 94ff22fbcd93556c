"""The language of --filter: the part of SQL's WHERE that Python and MySQL can be made to agree on.

`parse` gives a tree that knows no table. `bind` turns each of its tests into one that leaves nothing to a
collation or a conversion, so that `row_filter` and `verify` cannot read it differently.
"""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from relay.formats.values import STRING_TYPES, as_float32
from relay.model.names import fold_name
from relay.model.schema import INTEGER_BYTES, Column, TableSchema

# Once a test is bound, "like" is gone, and "matches" holds text against a regular expression.
Operator = Literal["null", "in", "like", "matches", "<", "<=", ">", ">="]

_LONGEST = 10_000
_DEEPEST = 30
_COMPARISONS: dict[str, Operator] = {"EQ": "in", "NEQ": "in", "LT": "<", "LTE": "<=", "GT": ">", "GTE": ">="}
_MIRRORED: dict[Operator, Operator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,6}))?)?", re.ASCII)


class BadCondition(ValueError):
    """The message goes on from "the filter ...". It quotes no constant, since one may be private."""


@dataclass(frozen=True, slots=True)
class Predicate:
    column: str
    operator: Operator
    values: tuple[Any, ...] = ()


@dataclass(frozen=True, slots=True)
class Logic:
    operator: Literal["and", "or", "not"]
    terms: tuple["Condition", ...]


Condition = Predicate | Logic


def column_names(condition: Condition) -> set[str]:
    if isinstance(condition, Predicate):
        return {fold_name(condition.column)}
    return {name for term in condition.terms for name in column_names(term)}


@lru_cache(maxsize=256)
def parse(text: str) -> Condition:
    # It takes a tenth of a second to load, which a relay without a filter is spared.
    import sqlglot

    if len(text) > _LONGEST:
        raise BadCondition(f"is longer than {_LONGEST:,} characters, which is the limit")
    try:
        mysql = sqlglot.Dialect.get_or_raise("mysql")
        [tree] = mysql.parse_into(sqlglot.exp.Condition, text)
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        raise BadCondition("is not one SQL condition. Check its quotes and brackets") from None
    if any(token.comments or token.token_type.name == "SEMICOLON" for token in mysql.tokenize(text)):
        raise BadCondition("has a comment or a semicolon. Remove it")
    return _condition(tree, 0)


def _condition(node: Any, depth: int) -> Condition:
    if depth > _DEEPEST:
        raise BadCondition(f"is nested more than {_DEEPEST} deep, which is the limit")
    kind = type(node).__name__
    if kind == "Paren":
        return _condition(node.this, depth + 1)
    if kind in ("And", "Or"):
        terms = tuple(_condition(each, depth + 1) for each in node.flatten())
        return Logic("and" if kind == "And" else "or", terms)
    if kind == "Not":
        return _not(_condition(node.this, depth + 1))
    if kind == "Column":
        return _not(Predicate(_name(node), "in", (Decimal(0),)))
    test = _test(node, kind)
    return _not(test) if kind == "NEQ" or node.args.get("negate") else test


def _test(node: Any, kind: str) -> Condition:
    if kind in _COMPARISONS:
        operator = _COMPARISONS[kind]
        if type(node.this).__name__ != "Column":
            return Predicate(
                _name(node.expression), _MIRRORED.get(operator, operator), (_constant(node.this),)
            )
        return Predicate(_name(node.this), operator, (_constant(node.expression),))
    if kind == "In" and node.expressions:
        return Predicate(_name(node.this), "in", tuple(map(_constant, node.expressions)))
    if kind == "Like":
        return Predicate(_name(node.this), "like", (_constant(node.expression),))
    if kind == "Is" and type(node.expression).__name__ == "Null":
        return Predicate(_name(node.this), "null")
    if kind == "Between" and not node.args.get("symmetric"):
        name, low, high = _name(node.this), _constant(node.args["low"]), _constant(node.args["high"])
        return Logic("and", (Predicate(name, ">=", (low,)), Predicate(name, "<=", (high,))))
    raise _unsupported()


def _not(condition: Condition) -> Logic:
    return Logic("not", (condition,))


def _name(node: Any) -> str:
    if type(node).__name__ != "Column" or node.table:
        raise _unsupported()
    return str(node.name)


def _constant(node: Any) -> str | Decimal:
    kind = type(node).__name__
    if kind == "Null":
        raise BadCondition("compares with NULL, which is never true. Write IS NULL or IS NOT NULL")
    if kind == "Boolean":
        return Decimal(node.this)
    if kind == "Literal" and node.is_string:
        return str(node.this)
    digits = node.this if kind == "Neg" else node
    is_number = type(digits).__name__ == "Literal" and not digits.is_string
    if not is_number or not re.fullmatch(r"\d{1,35}(\.\d{0,30})?", digits.this):
        raise _unsupported()
    return Decimal(f"-{digits.this}" if kind == "Neg" else digits.this)


def _unsupported() -> BadCondition:
    return BadCondition(
        "may only compare a column with constants, by =, <>, <, <=, >, >=, IN, BETWEEN, LIKE and IS NULL, "
        "and join those by AND, OR and NOT. Put text in quotes. For anything else, use --transform"
    )


def bind(condition: Condition, schema: TableSchema) -> Condition:
    """With each name as the table has it, and each constant as a row's value would be."""
    if isinstance(condition, Logic):
        return replace(condition, terms=tuple(bind(term, schema) for term in condition.terms))
    column = next((c for c in schema.columns if fold_name(c.name) == fold_name(condition.column)), None)
    if column is None:
        raise BadCondition(f"names the column {condition.column}, which is missing or excluded")
    test = replace(condition, column=column.name)
    if test.operator == "null":
        return test
    if column.type in (*STRING_TYPES, "enum", "set"):
        if test.operator not in ("in", "like") or not all(isinstance(each, str) for each in test.values):
            raise BadCondition(f"may compare the text {column.name} only with text, by =, <>, IN and LIKE")
        return Predicate(column.name, "matches", (_regex(test, column),))
    if test.operator == "like":
        raise BadCondition(f"has LIKE for {column.name}, which is not text")
    return replace(test, values=tuple(_as_value(each, column) for each in test.values))


def _as_value(constant: str | Decimal, column: Column) -> Any:
    if column.type in ("date", "datetime", "timestamp"):
        return _moment(constant, column)
    if column.type not in (*INTEGER_BYTES, "decimal", "year", "bit", "float", "double"):
        raise BadCondition(f"may test the {column.type} column {column.name} only by IS NULL")
    if isinstance(constant, str):
        raise BadCondition(f"compares the number {column.name} with text. Remove the quotes")
    if column.type in ("float", "double"):
        return as_float32(float(constant)) if column.type == "float" else float(constant)
    return constant


def _moment(constant: str | Decimal, column: Column) -> str:
    """Written as the column's values are, so that the order of the texts is that of the times."""
    if not (isinstance(constant, str) and (parts := _MOMENT.fullmatch(constant))):
        raise BadCondition(f"may compare {column.name} only with text like '2024-05-01 10:00:00'")
    day, clock, seconds, fraction = parts.groups("")
    if fraction[column.scale :].strip("0") or (clock and column.type == "date"):
        raise BadCondition(f"compares {column.name} with a time that is finer than the column's")
    if column.type == "date":
        return day
    fraction = f".{fraction:0<6}"[: column.scale + 1] if column.scale else ""
    return f"{day}T{clock or '00:00'}{seconds or ':00'}{fraction}{'Z' * (column.type == 'timestamp')}"


def _regex(test: Predicate, column: Column) -> str:
    r"""In the syntax that Python and MySQL share, except that MySQL writes \z for \Z."""
    ignores_case = (column.collation or "").endswith("_ci")

    def character(one: str) -> str:
        cases = {one, one.lower(), one.upper()} if ignores_case else {one}
        return "[" + "".join(f"\\U{ord(each):08x}" for each in sorted(cases) if len(each) == 1) + "]"

    if test.operator == "in":
        return rf"\A(?:{'|'.join(''.join(map(character, text)) for text in test.values)})\Z"
    pieces = [""]
    for token in re.findall(r"\\?.", test.values[0], re.DOTALL):
        if token == "%":
            pieces.append("")
        else:
            pieces[-1] += "." if token == "_" else character(token[-1])
    if len(pieces) == 1:
        return rf"\A{pieces[0]}\Z"
    # The first place where a piece fits is the best, so no other is tried. That keeps the time linear.
    middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])
    return rf"\A{pieces[0]}{middle}" + (rf".*{pieces[-1]}\Z" if pieces[-1] else "")
