"""Reads outbox rows in ascending order, a bounded number of bytes at a time."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from relay.errors import Stop
from relay.mysql.session import Session
from relay.outbox.position import Span, clipped, span_holding
from relay.outbox.routing import Events

BATCH_BYTES = 3 * 1024 * 1024
BATCH_ROWS = 10_000
# MySQL gives up on the index when a query lists very many ranges.
SPANS_PER_QUERY = 500

# The explicit collation makes a packed value binary, so that nothing in it is converted.
_PAYLOAD = "IFNULL(payload, '') COLLATE `binary`"
# The driver takes longer to parse a row than Kafka takes to store it. So MySQL packs all rows into one value.
_FIELDS = (
    "id",
    "event_id",
    "aggregate_type",
    "aggregate_id",
    "event_type",
    "IFNULL(topic, '')",
    "IFNULL(headers, '')",
    _PAYLOAD,
    "IF(payload IS NULL, 'y', '')",
)
# From this mean size on, the copies that packing takes cost more than the parsing that it saves.
_LARGE_ROW = 16_000
_UNPACKED = ", ".join(field if field == _PAYLOAD else f"CAST({field} AS BINARY)" for field in _FIELDS)
# The id and the separators, which a row's `size` leaves out.
_PACKING_BYTES = 100
_GUESS_LIMIT = 2 * BATCH_BYTES
_UNLIMITED = 2**31


@dataclass(frozen=True)
class Page:
    ids: list[int]
    events: Events
    size: int


EMPTY_PAGE = Page([], Events._make([()] * len(Events._fields)), 0)


def ids_in(spans: Sequence[Span]) -> str:
    return "(" + " OR ".join(f"id BETWEEN {first:d} AND {last:d}" for first, last in spans) + ")"


class RowReader:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows_are_large = False
        self._is_packed = True
        self._choose_separator()

    def fitting(self, spans: Sequence[Span], condition: str = "TRUE") -> tuple[list[Span], bool]:
        """The spans that hold the first rows that fit one batch, and whether any rows may be left over."""
        chosen: list[Span] = []
        room, rows_left = BATCH_BYTES, BATCH_ROWS
        last_id = 0
        for start in range(0, len(spans), SPANS_PER_QUERY):
            for row_id, size in self._session.rows(
                f"SELECT id, size FROM outbox FORCE INDEX (PRIMARY)"
                f" WHERE {ids_in(spans[start : start + SPANS_PER_QUERY])} AND {condition}"
                f" ORDER BY id LIMIT {rows_left + 1}"
            ):
                room -= size + _PACKING_BYTES
                if chosen and (room < 0 or not rows_left or len(chosen) == SPANS_PER_QUERY):
                    return clipped(chosen, last_id), True
                if (span := span_holding(spans, row_id)) and span not in chosen[-1:]:
                    chosen.append(span)
                last_id = row_id
                rows_left -= 1
        return clipped(chosen, last_id), False

    def read(self, spans: Sequence[Span], condition: str = "TRUE") -> Page:
        """For spans that are known to fit."""
        while True:
            self._send(spans, condition, "NULL", None if self._rows_are_large else _UNLIMITED)
            if page := self.receive(_UNLIMITED)[0]:
                return page

    def request(self, spans: Sequence[Span], extra: str) -> None:
        """Has MySQL start on spans that probably fit. The session is busy until `receive`.

        `extra` is an expression to evaluate in the same snapshot.
        """
        if self._rows_are_large and (fitting := self.fitting(spans)[0]):
            self._send(fitting, "TRUE", extra, None)
        else:
            self._send(spans, "TRUE", extra, _GUESS_LIMIT)

    def receive(self, limit: int = _GUESS_LIMIT) -> tuple[Page | None, Any]:
        """The page and the extra value. No page if the rows did not fit one batch, or must be read again."""
        if not (rows := self._session.receive()):
            return EMPTY_PAGE, None
        if self._is_packed:
            page = self._unpack(rows[0][1], rows[0][2], limit)
        else:
            fields = [field for row in rows for field in row[1:]]
            page = _page(fields, sum(map(len, fields)) + _PACKING_BYTES * len(rows))
        if page and page.ids:
            self._rows_are_large = page.size >= _LARGE_ROW * len(page.ids)
        return page, rows[0][0]

    def _send(self, spans: Sequence[Span], condition: str, extra: str, packing_limit: int | None) -> None:
        self._is_packed = packing_limit is not None
        hint = f"/*+ SET_VAR(group_concat_max_len = {packing_limit}) */" if self._is_packed else ""
        columns = f"COUNT(*), {self._packed}" if self._is_packed else _UNPACKED
        self._session.send(
            f"SELECT {hint} {extra} AS extra, {columns} FROM outbox FORCE INDEX (PRIMARY)"
            f" WHERE {ids_in(spans)} AND {condition}"
        )

    def _unpack(self, count: int, packed: bytes, limit: int) -> Page | None:
        if not count:
            return EMPTY_PAGE
        if len(packed) >= limit:
            return None
        fields = packed.split(self._separator)
        if len(fields) < count * len(_FIELDS):
            raise Stop(
                f"{self._session.place} cut a result short. "
                "Connect to MySQL directly, or through a proxy that keeps optimizer hints."
            )
        if len(fields) > count * len(_FIELDS):
            self._choose_separator()  # A payload holds this one.
            return None
        return _page(fields, len(packed))

    def _choose_separator(self) -> None:
        # Its first byte is unlike the others, so a match can never start inside the field before it.
        self._separator = b"\xff" + bytes(secrets.randbelow(0xFF) for _ in range(5))
        literal = f"x'{self._separator.hex()}'"
        self._packed = f"GROUP_CONCAT({f', {literal}, '.join(_FIELDS)} SEPARATOR {literal}) AS packed"


def _page(fields: list[bytes], size: int) -> Page:
    id_texts, *columns, tombstones = (fields[index :: len(_FIELDS)] for index in range(len(_FIELDS)))
    ids = list(map(int, id_texts))
    events = Events._make(columns)
    if any(tombstones):
        payloads = [
            None if null else payload for payload, null in zip(events.payloads, tombstones, strict=True)
        ]
        events = events._replace(payloads=payloads)
    # An index scan ascends in practice, and asking MySQL to promise it would cost a sort.
    if ids != sorted(ids):
        order = sorted(range(len(ids)), key=ids.__getitem__)
        ids, events = sorted(ids), Events._make([column[index] for index in order] for column in events)
    return Page(ids, events, size)
