"""The types inside a JSON document that its text cannot show, and how a record carries them.

A date prints like a string, a DECIMAL like a double, and an integer shows no sign of being unsigned.
"""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, Self

import orjson

Types = dict[str, list[int]]
"""For each type, the places of its values among the document's scalars, from 0 and in the text's order."""

FIELD = "json_types"
# MySQL's parser reads an integer as unsigned from here on.
FIRST_UNSIGNED = 2**32
# No document's text holds this byte.
TYPES_FOLLOW = b"\0"

_NAMES = {
    **{name: name.lower() for name in ("DATE", "TIME", "DATETIME", "TIMESTAMP", "DECIMAL")},
    **dict.fromkeys(("BIT", "BLOB", "OPAQUE"), "binary"),
    "INTEGER": "signed",
    "UNSIGNED INTEGER": "unsigned",
}


class TypedJson(str):
    """The text of a document that has such values. Any other document is a plain `str`."""

    types: Types

    @classmethod
    def of(cls, text: str, types: Types) -> Self:
        document = cls(text)
        document.types = types
        return document


def types_field(row: Mapping[str, Any], names: Iterable[str]) -> bytes:
    """The member of the envelope that follows `after`, if one of these columns needs it."""
    types = {name: row[name].types for name in names if type(row[name]) is TypedJson}
    return b',"%b":%b' % (FIELD.encode(), orjson.dumps(types)) if types else b""


def typed_after(change: Mapping[str, Any]) -> dict[str, Any]:
    """The `after` of a record that has the field, with the types back on their documents."""
    after: dict[str, Any] = change["after"]
    return after | {name: TypedJson.of(after[name], types) for name, types in dict(change[FIELD]).items()}


def types_sql(column: str) -> str:
    """Lists such values of a quoted column, or is NULL.

    SQL can't read a document's stored bytes, so this visits every value. An entry is the JSON_TYPE,
    then the value's number among all members of objects, then its number among all items of arrays.
    """
    value = "COALESCE(_relay_member, _relay_item, _relay_root)"
    return (
        f"(SELECT JSON_ARRAYAGG(JSON_ARRAY(JSON_TYPE({value}), _relay_members, _relay_items)) "
        f"FROM JSON_TABLE({column}, '$' COLUMNS("
        "NESTED PATH '$' COLUMNS(_relay_root JSON PATH '$'), "
        "NESTED PATH '$**.*' COLUMNS(_relay_members FOR ORDINALITY, _relay_member JSON PATH '$'), "
        "NESTED PATH '$**[*]' COLUMNS(_relay_items FOR ORDINALITY, _relay_item JSON PATH '$')"
        ")) AS _relay_values "
        f"WHERE CASE CAST(JSON_TYPE({value}) AS BINARY) WHEN 'STRING' THEN 0 "
        f"WHEN 'INTEGER' THEN {value} >= {FIRST_UNSIGNED} "
        "WHEN 'OBJECT' THEN 0 WHEN 'ARRAY' THEN 0 WHEN 'DOUBLE' THEN 0 "
        "WHEN 'BOOLEAN' THEN 0 WHEN 'NULL' THEN 0 "
        f"WHEN 'UNSIGNED INTEGER' THEN {value} < {FIRST_UNSIGNED} ELSE {value} IS NOT NULL END)"
    )


def typed_sql(column: str) -> str:
    """The document's text, then its `types_sql`, if it has any."""
    types = f"CONCAT(x'{TYPES_FOLLOW.hex()}', CAST({types_sql(column)} AS BINARY))"
    return f"CONCAT(CAST({column} AS BINARY), IFNULL({types}, x''))"


def from_selected(raw: bytes) -> TypedJson:
    """Reads what `typed_sql` gives for a document that has types."""
    text, listed = raw.split(TYPES_FOLLOW)
    wanted = {(member, item): _NAMES[name] for name, member, item in orjson.loads(listed)}
    members, items, places = count(1), count(1), count()
    types: Types = {}

    def visit(node: Any, numbers: tuple[int | None, int | None]) -> None:
        # MySQL numbers all the children of a container before it looks into any of them.
        children: list[tuple[Any, tuple[int | None, int | None]]] = []
        if type(node) is dict:
            children = [(child, (next(members), None)) for child in node.values()]
        elif type(node) is list:
            children = [(child, (None, next(items))) for child in node]
        elif numbers in wanted:
            types.setdefault(wanted[numbers], []).append(next(places))
        else:
            next(places)
        for child in children:
            visit(*child)

    visit(orjson.loads(text), (None, None))
    return TypedJson.of(text.decode(), types)
