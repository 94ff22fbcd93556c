"""Reads virtual columns in the server's time zone, and every TIMESTAMP in UTC.

MySQL computes a virtual column such as DATE(ts) in the reader's zone. Our sessions use UTC, while the
binlog has what the writer's session computed, which by default is in the server's zone.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from relay.model.schema import Column, TableSchema
from relay.mysql.generated import generated_columns
from relay.mysql.session import Session, quote
from relay.mysql.sql import key_after, key_up_to

# A range's lowest and highest key. None leaves that end open.
Bounds = tuple[Sequence[Any] | None, Sequence[Any] | None]

# MySQL compares a TIMESTAMP in local time, which daylight saving turns back by up to this much.
_CLOCK_CHANGE = timedelta(hours=2, seconds=1)


class RowSource:
    """For one pass over a table. Its rows are read with `SELECT /*+ {hint} */ ... {clauses(...)}`."""

    def __init__(self, session: Session, schema: TableSchema, table: str, index_hint: str) -> None:
        self._schema = schema
        self._table = table
        self._index_hint = self.hint = index_hint
        self._zone = _needed_zone(session, schema)
        if self._zone:
            self.hint = f"SET_VAR(time_zone = {session.connection.escape(self._zone)})"

    def clauses(self, where: str, ranges: Sequence[Bounds]) -> str:
        """FROM and WHERE. The `ranges` must hold every row that `where` selects."""
        if not self._zone:
            return f"FROM {self._table} WHERE {where}"
        columns = ", ".join(map(_in_utc, self._schema.columns))
        near = " OR ".join(map(self._near, ranges)) or "TRUE"
        return (
            f"FROM (SELECT /*+ {self._index_hint} */ {columns} FROM {self._table} WHERE {near}) in_utc "
            f"WHERE {where}"
        )

    def _near(self, bounds: Bounds) -> str:
        """No index serves a converted TIMESTAMP in the key, so this seeks to a slightly wider range."""
        key, terms = self._schema.key_columns, []
        at = next((index for index, column in enumerate(key) if column.type == "timestamp"), None)
        for bound, compare, sign in zip(bounds, (key_after, key_up_to), (-1, 1), strict=True):
            # Near its limits a widened TIMESTAMP would be invalid.
            if at is not None and bound and "1970-01-02" < bound[at] < "2038-01-18":
                widened = datetime.fromisoformat(bound[at]) + sign * _CLOCK_CHANGE
                terms.append(compare(key[: at + 1], [*bound[:at], widened.isoformat(" ")]))
        return " AND ".join(terms) or "TRUE"


def _needed_zone(session: Session, schema: TableSchema) -> str | None:
    [(zone, system_zone)] = session.rows("SELECT @@global.time_zone, @@system_time_zone")
    if (system_zone if zone == "SYSTEM" else zone) in ("UTC", "+00:00"):
        return None
    read = {column.name for column in schema.columns}
    generated = generated_columns(session, schema.database, schema.table)
    is_needed = any(each.follows_zone and not each.is_stored and each.name in read for each in generated)
    return str(zone) if is_needed else None


def _in_utc(column: Column) -> str:
    name = quote(column.name)
    if column.type != "timestamp":
        return name
    # CAST ... AT TIME ZONE would drop the fraction, and make 1970 of the zero value.
    seconds = f"UNIX_TIMESTAMP({name})"
    return f"IF({seconds} = 0, {name}, TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {seconds} SECOND) AS {name}"
