"""Every way to spoil one part of a JSON value."""

import json
from copy import deepcopy

from tests.upgrade.golden_files import compact_json

_OTHER_VALUES = (-1, 1.5, "x", [[]], {"x": []})


def damaged(text, *, spare=()):
    """Pairs of a description and a spoilt text. Nothing inside the fields named in `spare` is touched."""
    for junk in ("", "{}", "[]", "null", text[:-1]):
        yield f"all is {junk[:9]!r}", junk
    value = json.loads(text)
    for path, part in _parts(value, spare):
        if isinstance(path[-1], str):
            yield f"{path} is missing", _changed(value, path)
        for other in _OTHER_VALUES:
            # Null says nothing of its field's type, and JSON has only one type of number.
            is_mistyped = isinstance(other, list | dict) if part is None else type(other) is not type(part)
            if is_mistyped and not (isinstance(part, float) and other == -1):
                yield f"{path} is {other}", _changed(value, path, other)


def _parts(value, spare, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for step, child in children:
        yield (*path, step), child
        if step not in spare:
            yield from _parts(child, spare, (*path, step))


def _changed(value, path, *replacement):
    parent = value = deepcopy(value)
    for step in path[:-1]:
        parent = parent[step]
    if replacement:
        [parent[path[-1]]] = replacement
    else:
        del parent[path[-1]]
    return compact_json(value)
