"""Updates logged with binlog_row_value_options=PARTIAL_JSON, where a JSON column may hold only diffs."""

import re
from typing import Any, NamedTuple, TypeAlias

import orjson

from relay.binlog.protocol.cursor import ByteCursor
from relay.binlog.rows.binary_json import json_writer, members
from relay.binlog.rows.images import Images
from relay.binlog.rows.json_spelling import LARGE_ARRAY
from relay.formats.envelope import RecordOptions
from relay.model.changes import Row
from relay.model.schema import TableSchema

_REPLACE, _INSERT, _REMOVE = range(3)
_HAS_DIFFS = 1
_LEG = re.compile(rb'\.("(?:[^"\\]|\\.)*")|\.([^.\["]+)|\[(\d+)\]|\[last(?:-(\d+))?\]', re.DOTALL)


class _Stored(NamedTuple):
    """A value that no diff has looked into."""

    kind: int
    data: bytes
    at: int


_Node: TypeAlias = "_Stored | dict[bytes, _Node] | list[_Node]"


class PartialUpdates:
    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._images = Images(schema, options, raw_json=True)
        self._documents = [column.name for column in schema.columns if column.type == "json"]
        self._writer = json_writer(options.format)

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
                before[name] = self._writer.document(old)
            if new is not None and with_diffs >> index & 1:
                after[name] = (
                    self._writer.spelling.finish(self._text(_patched(old, new))) if new else before[name]
                )
            elif new is not None:
                after[name] = self._writer.document(new)
        return at

    def _text(self, node: _Node) -> bytes:
        if isinstance(node, _Stored):
            return self._writer.value(*node)
        if isinstance(node, list):
            return self._writer.spelling.container(None, list(map(self._text, node)))
        keys = sorted(node, key=lambda key: (len(key), key))
        return self._writer.spelling.container(keys, [self._text(node[key]) for key in keys])


def _patched(document: bytes, diffs: bytes) -> _Node:
    root: list[_Node] = [_Stored(document[0], document, 1)]
    cursor = ByteCursor(diffs)
    while cursor:
        operation = range(3)[cursor.integer()]
        legs = _legs(cursor.packed_bytes())
        value = b"" if operation == _REMOVE else cursor.packed_bytes()
        _apply(root, legs, operation, value)
    return root[0]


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
    if not isinstance(node, _Stored) or node.kind > LARGE_ARRAY:
        return node
    keys, values = members(*node)
    children: list[_Node] = [_Stored(kind, node.data, at) for kind, at in values]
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
        parent.insert(place, _Stored(value[0], value, 1))
    elif operation == _REPLACE and isinstance(parent, dict) and place not in parent:
        raise ValueError("a JSON diff does not fit its document")
    else:
        parent[place] = _Stored(value[0], value, 1)
