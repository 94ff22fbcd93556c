"""Judges writes that a session logged as SQL text, and not as rows."""

import re

from relay.binlog.capture import Capture
from relay.binlog.events import Query

_NAME = r"`(?:[^`]|``)+`|[\w$]+"
_COPY_TARGET = re.compile(rf"\s*(?:INSERT|REPLACE)\s+(?:IGNORE\s+)?INTO\s+({_NAME})\s*\.", re.IGNORECASE)


def may_change_captured_rows(query: Query, sql: str, capture: Capture) -> bool:
    """A trigger or a view can write to a table that the text does not name, so whole databases count."""
    opened = query.session().databases
    if opened is not None and not any(map(capture.wants_database, opened)):
        return False
    named = {query.database, *map(_unquote, re.findall(rf"(?<![\w$])({_NAME}|\"[^\"]+\")\s*\.", sql))} - {""}
    captured = set(filter(capture.wants_database, named if opened is None else opened))
    # pt-table-checksum reads captured tables, and writes the result into a database of its own.
    target = _COPY_TARGET.match(sql)
    only_reads = target and not capture.wants_database(_unquote(target[1])) and captured <= named
    return bool(captured) and not only_reads


def _unquote(name: str) -> str:
    return name[1:-1].replace("``", "`") if name[0] in '`"' else name
