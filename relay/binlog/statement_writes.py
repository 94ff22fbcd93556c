"""Judges writes that a session logged as SQL text, and not as rows."""

import re

from relay.binlog.capture import Capture
from relay.binlog.protocol.events import Query

# pt-table-checksum reads captured tables, and writes the result into a table of its own.
_CHECKSUM = re.compile(
    rb"REPLACE INTO `([^`]+)`\.`[^`]+` "
    rb"\(db, tbl, chunk, chunk_index, lower_boundary, upper_boundary, this_cnt, this_crc\) SELECT"
)


def may_change_captured_rows(query: Query, capture: Capture) -> bool:
    """A trigger, a function or a view can write to a table that the text does not name.

    MySQL lists the databases that a statement opened, but not whether it read them or wrote to them.
    """
    if checksum := _CHECKSUM.match(query.text):
        return capture.wants_database(checksum[1].decode(errors="replace"))
    opened = query.session().databases
    # There is no list for more than 16 databases, or where a foreign key refers to one of the tables.
    return opened is None or any(map(capture.wants_database, opened))
