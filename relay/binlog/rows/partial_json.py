"""Updates logged with binlog_row_value_options=PARTIAL_JSON, where a JSON column may hold only diffs."""

import re
from functools import lru_cache
from typing import Any, TypeAlias

import orjson

from relay.binlog.protocol.cursor import ByteCursor
from relay.binlog.rows.binary_json import json_writer, members
from relay.binlog.rows.images import Images
from relay.binlog.rows.json_printer import LARGE_ARRAY
from relay.model.changes import Row
from relay.model.schema import TableSchema

_REPLACE, _INSERT, _REMOVE = range(3)
_HAS_DIFFS = 1
_LEG = re.compile(rb'\.("(?:[^"\\]|\\.)*")|\.([^.\["]+)|\[(\d+)\]|\[last(?:-(\d+))?\]', re.DOTALL)

_Stored = tuple[int, bytes, int]
"""A value that no diff has looked into: its type, the document that holds it, and its position."""
_Node: TypeAlias = "_Stored | dict[bytes, _Node] | list[_Node]"


class PartialUpdates:
    def __init__(self, schema: TableSchema, excluded: frozenset[str]) -> None:
        self._images = Images(schema, excluded, raw_json=True)
        self._documents = [column.name for column in schema.columns if column.type == "json"]
        self._writer = json_writer("json")
        self._read_document = self._writer.column_reader()

    def read(self, data: bytes, at: int, before: Row, after: Row) -> int:
        """Fills both rows with whole documents, and returns the end of the pair."""
        cursor = ByteCursor(data, self._images.read(data, at, before))
        value_options = cursor.packed_integer()
        if value_options & ~_HAS_DIFFS:
            raise ValueError("it uses a binlog_row_value_options that this relay does not know")
        with_diffs = cursor.integer((len(self._documents) + 7) // 8) if value_options else 0
        at = self._images.read(data, cursor.position, after)
        for index, name in enumerate(self._documents):
            if name not in before:
                continue
            old, new = before[name], after[name]
            if old is not None:
                before[name] = self._read_document(old)
            if new is not None and with_diffs >> index & 1:
                after[name] = (
                    self._writer.printer.finish(self._text(_patched(old, new))) if new else before[name]
                )
            elif new is not None:
                after[name] = self._read_document(new)
        return at

    def _text(self, node: _Node) -> bytes:
        if isinstance(node, tuple):
            return self._writer.value(*node)
        if isinstance(node, list):
            return self._writer.printer.container(None, list(map(self._text, node)))
        return self._writer.printer.container(list(node), list(map(self._text, node.values())))


def _patched(document: bytes, diffs: bytes) -> _Node:
    root: list[_Node] = [(document[0], document, 1)]
    cursor = ByteCursor(diffs)
    while cursor:
        operation = range(3)[cursor.integer()]
        legs = _legs(cursor.packed_bytes())
        value = b"" if operation == _REMOVE else cursor.packed_bytes()
        _apply(root, legs, operation, value)
    return root[0]


@lru_cache(maxsize=256)
def _legs(path: bytes) -> list[bytes | int]:
    """Keys and indexes. A negative index counts from the end."""
    if _LEG.sub(b"", path) != b"$":
        raise ValueError("a JSON diff has a path that this relay can't read")
    legs: list[bytes | int] = []
    for quoted, bare, index, from_end in _LEG.findall(path):
        if quoted or bare:
            legs.append(bare or orjson.loads(quoted).encode())
        else:
            legs.append(int(index) if index else -1 - int(from_end or 0))
    return legs


def _opened(node: _Node) -> _Node:
    if not isinstance(node, tuple) or node[0] > LARGE_ARRAY:
        return node
    document = node[1]
    keys, values = members(*node)
    children: list[_Node] = [(kind, document, at) for kind, at in values]
    return children if keys is None else dict(zip(keys, children, strict=True))


def _apply(root: list[_Node], legs: list[bytes | int], operation: int, value: bytes) -> None:
    parent: Any = root
    place: bytes | int = 0
    for leg in legs:
        node = parent[place] = _opened(parent[place])
        if isinstance(node, dict if isinstance(leg, bytes) else list):
            parent, place = node, leg
        elif leg not in (0, -1):  # To MySQL, anything else is an array of just itself.
            raise ValueError("a JSON diff does not fit its document")
    if operation == _REMOVE:
        del parent[place]
    elif operation == _INSERT and isinstance(parent, list) and isinstance(place, int):
        parent.insert(place, (value[0], value, 1))
    elif isinstance(parent, dict) and place not in parent:
        if operation == _REPLACE:
            raise ValueError("a JSON diff does not fit its document")
        parent[place] = (value[0], value, 1)
        # MySQL keeps an object's keys in this order.
        for key in sorted(parent, key=lambda key: (len(key), key)):
            parent[key] = parent.pop(key)
    else:
        parent[place] = (value[0], value, 1)
