"""Counts the copies of the rows that changed while a table without a key was looked at. No I/O.

A read view sees all that was logged before its low watermark, and nothing from its high watermark on.
Nobody can tell which of the changes in between it sees, so the rows that they touch are in doubt.
Each view bounds the number of copies that such a row had at the start, and settles it if it is untouched.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from relay.binlog.position import End, order
from relay.formats.json_types import FIELD
from relay.model.changes import Row

_MOST_ROWS = 50_000
_MOST_BYTES = 16_000_000


class Window(NamedTuple):
    # None if it is the stream's own position.
    low: End | None
    high: End


@dataclass(slots=True)
class _Doubt:
    # The copies that the stream has added since the start, less those that it has removed.
    gained: int = 0
    # Bounds on the copies at the start.
    least: int = 0
    most: int | None = None
    # Of the present view: what was gained before its window, what happened in it, and what it shows.
    gained_before: int = 0
    added: int = 0
    removed: int = 0
    seen: int = 0
    # The envelope's member for the types inside its JSON documents. A `before` does not show them.
    types: bytes = b""


class Doubts:
    """The start is the stream's position at the first `open`. Give `note` every change from there on.

    For each view: `open`, let the stream reach the high watermark, `sift` all the view's records, `settle`.
    """

    def __init__(self) -> None:
        # By the row's JSON.
        self._rows: dict[bytes, _Doubt] = {}
        self._bytes = 0
        self._views = 0
        self._low = self._high = (0, 0)
        # Once set, the counts are of no use.
        self.are_too_many = False

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def can_settle(self) -> bool:
        """Whether the present view is sure to settle a row."""
        return any(not (doubt.added or doubt.removed) for doubt in self._rows.values())

    def open(self, window: Window) -> None:
        """The view must see all that has been noted so far."""
        self._views += 1
        self._low = order(window.low.file, window.low.offset) if window.low else (0, 0)
        self._high = order(window.high.file, window.high.offset)
        for doubt in self._rows.values():
            doubt.gained_before, doubt.added, doubt.removed, doubt.seen = doubt.gained, 0, 0, 0

    def note(self, values: Iterable[bytes | None]) -> None:
        for change in map(orjson.loads, filter(None, values)):
            place = order(change["source"]["file"], change["source"]["pos"])
            for row, copies in ((change["before"], -1), (change["after"], 1)):
                if row is not None:
                    self._note_row(row, copies, place)

    def sift(self, records: Sequence[bytes | None]) -> Sequence[bytes | None]:
        """Counts the view's rows that are in doubt. Returns the others, if it is the first view."""
        if not self._rows:
            return records
        certain = []
        for record in filter(None, records):
            change = orjson.loads(record)
            if doubt := self._rows.get(orjson.dumps(change["after"])):
                doubt.seen += 1
                if FIELD in change:
                    doubt.types = b',"%b":%b' % (FIELD.encode(), orjson.dumps(change[FIELD]))
            elif self._views == 1:
                certain.append(record)
        return certain

    def settle(self) -> list[tuple[bytes, int]]:
        """The rows that are now certain: each as `Envelope.snapshot` takes it, and its number of copies."""
        for doubt in self._rows.values():
            copies = doubt.seen - doubt.gained_before
            doubt.least = max(doubt.least, copies - doubt.added)
            most = copies + doubt.removed
            doubt.most = most if doubt.most is None else min(doubt.most, most)
        settled = {row: each for row, each in self._rows.items() if each.least >= (each.most or 0)}
        self._rows = {row: each for row, each in self._rows.items() if row not in settled}
        return [(row + each.types, each.least) for row, each in settled.items() if each.least]

    def _note_row(self, row: Row, copies: int, place: tuple[int, int]) -> None:
        text = orjson.dumps(row)
        if (doubt := self._rows.get(text)) is None:
            if self._views > 1 or place >= self._high:
                return
            self.are_too_many |= len(self._rows) >= _MOST_ROWS or self._bytes >= _MOST_BYTES
            if self.are_too_many:
                return
            self._bytes += len(text)
            # A copy, since orjson's results hold kilobytes of spare room.
            doubt = self._rows[bytes(memoryview(text))] = _Doubt()
        doubt.gained += copies
        # A table never has fewer than no copies of a row.
        doubt.least = max(doubt.least, -doubt.gained)
        if place < self._low:
            doubt.gained_before += copies
        elif place < self._high:
            doubt.added += copies > 0
            doubt.removed += copies < 0
