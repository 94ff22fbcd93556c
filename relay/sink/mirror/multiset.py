"""Applies the changes of a table without a key.

Its mirror has a key of the sink's own: a hash of the row's exact values, and the number of the copy, from 1.
So a delete finds one copy through the index, and never takes 'a' for 'A'.

While a snapshot arrives, a delete may come before its row. It is kept as a row that is owed, under a hash
that starts with another byte, until the snapshot's row cancels it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, Literal

import orjson
from confluent_kafka import Message

from relay.core.errors import BadRecord
from relay.formats.json_types import FIELD, typed_after
from relay.model.schema import TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql.session import Session, quote
from relay.mysql.sql import row_sql
from relay.sink.target import TargetConnection, joined

_HASH, _COPY = f"{PREFIX}hash", f"{PREFIX}copy"
_KEY = f"{_HASH},{_COPY}".encode()
_OWED, _HELD = b"\0", b"\1"
# For CREATE TABLE.
KEY_DEFINITIONS = (
    f"{_HASH} BINARY(17) NOT NULL INVISIBLE",
    f"{_COPY} BIGINT NOT NULL INVISIBLE",
    f"PRIMARY KEY ({_HASH}, {_COPY})",
)
_MOST_SUBQUERIES = 500

# What to do about the delete of a row that the table lacks.
IfAbsent = Literal["owe", "ignore", "fail"]


class RowAbsent(BadRecord):
    def __init__(self) -> None:
        super().__init__("The source has changed or deleted a row that the mirror does not have.")


class Multiset:
    """What some records, taken in order, remove from a table and then add to it. It raises BadRecord.

    `fills` are the generation's. The hash leaves out a column that has its fill, so that adding the column
    changes no row's hash.
    """

    def __init__(self, schema: TableSchema, fills: Mapping[str, Any], records: Iterable[Message]) -> None:
        self._names = [column.name for column in schema.columns]
        self._fills = dict(fills)
        self._fill_texts = {name: orjson.dumps(fill) for name, fill in fills.items()}
        self._render = row_sql(schema.columns)
        # By hash, each copy's values as SQL.
        self._removed: dict[bytes, list[bytes]] = defaultdict(list)
        self._added: dict[bytes, list[bytes]] = defaultdict(list)
        try:
            for record in records:
                self._note(orjson.loads(record.value() or b""))
        except (LookupError, TypeError, ValueError):
            raise BadRecord("The record is not a change of this table.") from None

    def apply(self, target: TargetConnection, table: str, if_absent: IfAbsent) -> None:
        session, digests = target.session, sorted({*self._removed, *self._added})
        kinds = [_HELD, _OWED] if if_absent == "owe" and has_owed_rows(session, table) else [_HELD]
        counts = _counts(session, table, [kind + digest for kind in kinds for digest in digests])
        gone: list[bytes] = []
        new: list[bytes] = []

        def change(hashed: bytes, kept: int, rows: Sequence[bytes]) -> None:
            start = b"(x'%b'," % hashed.hex().encode()
            gone.extend(b"%b%d)" % (start, n) for n in range(kept + 1, counts.get(hashed, 0) + 1))
            new.extend(b"%b%d,%b" % (start, n, row[1:]) for n, row in enumerate(rows, kept + 1))

        for digest in digests:
            removed, added = self._removed.get(digest, []), self._added.get(digest, [])
            kept = counts.get(_HELD + digest, 0) - len(removed)
            if kept < 0 and if_absent == "fail":
                raise RowAbsent
            if if_absent == "owe" and (kept < 0 or _OWED + digest in counts):
                owed_before = counts.get(_OWED + digest, 0)
                owed = owed_before - min(kept, 0)
                owed, added = max(owed - len(added), 0), added[owed:]
                change(_OWED + digest, min(owed, owed_before), removed[: max(owed - owed_before, 0)])
            change(_HELD + digest, max(kept, 0), added)

        name = quote(table).encode()
        deletion = b"DELETE t FROM %b t FORCE INDEX (PRIMARY) WHERE (%b) IN " % (name, _KEY)
        if sum(session.execute(b"%b(%b)" % (deletion, keys)) for keys in joined(gone)) < len(gone):
            raise RowAbsent
        columns = ",".join(map(quote, self._names)).encode()
        for rows in joined(new):
            target.write(b"INSERT INTO %b (%b,%b) VALUES %b" % (name, _KEY, columns, rows))

    def _note(self, change: Mapping[str, Any]) -> None:
        if change["op"] not in ("c", "u", "r", "d", "t"):
            raise ValueError
        if change["op"] in ("u", "d"):
            before = self._fills | change["before"]
            if copies := self._added.get(digest := self._digest(before)):
                copies.pop()
            else:
                self._removed[digest].append(self._render(before))
        if change["op"] in ("c", "u", "r"):
            after = self._fills | (typed_after(change) if FIELD in change else change["after"])
            self._added[self._digest(after)].append(self._render(after))

    def _digest(self, row: Mapping[str, Any]) -> bytes:
        """Mirrors store it, so it must never change."""
        fills = self._fill_texts
        values = {
            name: row[name]
            for name in self._names
            if name not in fills or orjson.dumps(row[name]) != fills[name]
        }
        return blake2b(orjson.dumps(values), digest_size=16).digest()


def has_owed_rows(session: Session, table: str) -> bool:
    return bool(session.row(f"SELECT 1 FROM {quote(table)} WHERE {_HASH} < x'{_HELD.hex()}' LIMIT 1"))


def _counts(session: Session, table: str, hashes: Sequence[bytes]) -> dict[bytes, int]:
    """It reads two copies of a row at most, and then only the last, however many there are."""
    counts: dict[bytes, int] = {}
    source = f"FROM {quote(table)} FORCE INDEX (PRIMARY) WHERE {_HASH}"
    for listed in joined([b"x'%b'" % each.hex().encode() for each in hashes]):
        query = (
            f"SELECT {_HASH}, MAX({_COPY}) {source} IN ({listed.decode()}) AND {_COPY} IN (1, 2) GROUP BY 1"
        )
        counts.update(session.rows(query))
    lasts = [
        f"(SELECT {_HASH}, {_COPY} {source} = x'{each.hex()}' ORDER BY {_COPY} DESC LIMIT 1)".encode()
        for each, count in counts.items()
        if count > 1
    ]
    for union in joined(lasts, _MOST_SUBQUERIES, b" UNION ALL "):
        counts.update(session.rows(union))
    return counts
