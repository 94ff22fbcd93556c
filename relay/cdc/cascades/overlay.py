"""What has changed since a read view was opened, and the rows of one cascade. Both may exceed memory."""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from relay.binlog.items import EventData
from relay.cdc.cascades.child_table import ChildTable, Reference
from relay.cdc.cascades.reach import ForeignKey
from relay.cdc.cascades.views import Doubt, Place, ReadView
from relay.model.changes import Row

PAGE_ROWS = 500
PAGE_BYTES = 500_000
_PAGE_KEYS = 10_000

# A row as it stands from a place on: present (1) or gone (-1).
Version = tuple[Place, Row, int]

_SETUP = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16000;
    CREATE TABLE events (journal INT, last_place INT, events BLOB);
    CREATE TABLE found (step INT, id BLOB, page INT, copies INT, row BLOB, PRIMARY KEY (step, id));
    BEGIN;
"""
# Equal rows of a table without a key add up. Two parents on different pages may find the same row again.
_COUNT_ONCE = (
    "ON CONFLICT (step, id) DO UPDATE SET copies = copies + excluded.copies WHERE page = excluded.page"
)


class Overlay:
    """A nameless SQLite database, which moves to a temporary file once it outgrows its cache.

    For a table with a key it holds each changed row's latest version, which replaces the view's. For one
    without, it holds every version, and they add to or take from the view's rows. It raises `sqlite3.Error`.
    """

    def __init__(self) -> None:
        # By the number of each child table that has versions, the place of its latest.
        self._latest: dict[int, Place] = {}
        self._pruned_to: Place = 0

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect("", isolation_level=None)
        db.executescript(_SETUP)
        return db

    def close(self) -> None:
        if db := vars(self).pop("_db", None):
            db.close()
        self._latest.clear()

    def prune(self, place: Place) -> None:
        """Forgets what happened before this place."""
        if place <= self._pruned_to or "_db" not in vars(self):
            return
        self._pruned_to = place
        self._db.execute("DELETE FROM events WHERE last_place < ?", [place])
        for number, latest in list(self._latest.items()):
            if latest < place:
                del self._latest[number]
                self._db.execute(f"DROP TABLE t{number}")
            else:
                self._db.execute(f"DELETE FROM t{number} WHERE place < ?", [place])

    def store_events(self, journal: int, last_place: Place, events: list[EventData]) -> None:
        self._db.execute("INSERT INTO events VALUES (?, ?, ?)", [journal, last_place, pickle.dumps(events)])

    def take_events(self, journal: int) -> Iterator[list[EventData]]:
        query = "SELECT rowid, events FROM events WHERE journal = ? ORDER BY rowid LIMIT 1"
        while found := self._db.execute(query, [journal]).fetchone():
            self._db.execute("DELETE FROM events WHERE rowid = ?", found[:1])
            yield pickle.loads(found[1])

    def put(self, table: ChildTable, versions: Sequence[Version]) -> None:
        if not versions:
            return
        self._extend(table, versions[-1][0])
        has_key = bool(table.schema.key)
        if has_key:
            versions = list({table.identity(version[1]): version for version in versions}.values())
        # That a key is gone is all there is to know about it.
        whole = [version for version in versions if version[2] > 0 or not has_key]
        gone = [(table.identity(row), place) for place, row, sign in versions if sign < 0 and has_key]
        rows = [row for _, row, _ in whole]
        references = [table.comparable(key, table.references(key, rows)) for key in table.keys]
        self._db.executemany(f"REPLACE INTO t{table.number} (id, place) VALUES (?, ?)", gone)
        self._db.executemany(
            f"REPLACE INTO t{table.number} VALUES (?, ?, ?, ?{', ?' * len(references)})",
            (
                (table.identity(row), place, sign, pickle.dumps(row), *matched)
                for (place, row, sign), *matched in zip(whole, *references, strict=True)
            ),
        )

    def put_deleted(self, table: ChildTable, step: int, place: Place) -> Iterator[None]:
        """As `put` for the deletes of a step's rows, without decoding them. The table must have a key."""
        self._extend(table, place)
        page = f"(SELECT id FROM found WHERE step = {step} AND id > ? ORDER BY id LIMIT {_PAGE_KEYS})"
        last = b""
        while last is not None:
            self._db.execute(
                f"REPLACE INTO t{table.number} (id, place) SELECT id, {place} FROM {page}", [last]
            )
            [(last,)] = self._db.execute(f"SELECT MAX(id) FROM {page}", [last])
            yield

    def require_settled(self, table: ChildTable, view: ReadView) -> None:
        """Without a key, nothing tells whether a view shows a change that committed while it opened."""
        if table.number in self._latest and not table.schema.key:
            query = f"SELECT 1 FROM t{table.number} WHERE place >= ? AND place < ?"
            if self._db.execute(query, [view.low, view.high]).fetchone():
                raise Doubt("the table has no key, and changed just as the read view was opened")

    def clear_found(self) -> None:
        self._db.execute("DELETE FROM found")

    def find_changed(
        self, step: int, page: int, table: ChildTable, key: ForeignKey, references: list[Reference]
    ) -> None:
        """Adds the versions that refer to these parents to the step's rows."""
        if table.number in self._latest:
            wanted = table.comparable(key, references)
            self._db.execute(
                f"INSERT INTO found SELECT ?, id, ?, sign, row FROM t{table.number} "
                f"WHERE k{table.keys.index(key)} IN ({', '.join('?' * len(wanted))}) {_COUNT_ONCE}",
                [step, page, *wanted],
            )

    def add_viewed(self, step: int, page: int, table: ChildTable, rows: list[Row]) -> None:
        """Adds a view's rows to the step's, but for those that have changed since."""
        is_unchanged = "TRUE"
        if table.number in self._latest and table.schema.key:
            is_unchanged = f"NOT EXISTS (SELECT 1 FROM t{table.number} WHERE id = ?1)"
        self._db.executemany(
            f"INSERT INTO found SELECT {step}, ?1, {page}, 1, ?2 WHERE {is_unchanged} {_COUNT_ONCE}",
            zip(map(table.identity, rows), map(pickle.dumps, rows), strict=True),
        )

    def has_found(self, step: int) -> bool:
        query = "SELECT 1 FROM found WHERE step = ? AND copies <> 0"
        return self._db.execute(query, [step]).fetchone() is not None

    def found(self, step: int) -> Iterator[list[Row]]:
        """The step's rows, a page at a time. Their order does not depend on the view that they came from."""
        query = "SELECT id, copies, row FROM found WHERE step = ? AND id > ? ORDER BY id"
        last = b""
        while True:
            page: list[Any] = []
            size, cursor = 0, self._db.execute(query, [step, last])
            for identity, copies, row in cursor:
                if copies < 0:
                    raise Doubt("the stream has removed a row that the read view lacks")
                page += [pickle.loads(row)] * copies
                last, size = identity, size + len(row)
                if len(page) >= PAGE_ROWS or size >= PAGE_BYTES:
                    break
            cursor.close()
            if not size:
                return
            yield from (page[start : start + PAGE_ROWS] for start in range(0, len(page), PAGE_ROWS))

    def _extend(self, table: ChildTable, place: Place) -> None:
        if table.number not in self._latest:
            self._create(table)
        self._latest[table.number] = max(self._latest.get(table.number, 0), place)

    def _create(self, table: ChildTable) -> None:
        name, references = f"t{table.number}", [f"k{index}" for index in range(len(table.keys))]
        identity = "id BLOB PRIMARY KEY" if table.schema.key else "id BLOB"
        self._db.execute(f"CREATE TABLE {name} ({identity}, place, sign, row, {', '.join(references)})")
        self._db.execute(f"CREATE INDEX {name}_place ON {name} (place)")
        for column in references:
            self._db.execute(f"CREATE INDEX {name}_{column} ON {name} ({column}) WHERE {column} IS NOT NULL")
