"""Reads outbox rows in ascending order, a bounded number of bytes at a time."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from relay.mysql.packing import Packer, size_limit
from relay.mysql.session import Session
from relay.poller.position import Span, clipped, span_holding
from relay.poller.routing import Events

BATCH_BYTES = 3 * 1024 * 1024
BATCH_ROWS = 10_000
LARGEST_ID = 2**64 - 1
# MySQL gives up on the index when a query lists very many ranges.
SPANS_PER_QUERY = 500

_TEXTS = (
    "id",
    "IF(payload IS NULL, 'y', '')",
    "event_id",
    "aggregate_type",
    "aggregate_id",
    "event_type",
    "IFNULL(topic, '')",
    "IFNULL(headers, '')",
)
_PAYLOAD = "IFNULL(payload, '')"
_UNPACKED = ", ".join([*(f"CAST({text} AS BINARY)" for text in _TEXTS), _PAYLOAD])
# UTF-8 never holds this byte. A payload may hold any bytes, so payloads are packed apart from the texts.
_TEXT_PACKER = Packer(_TEXTS, b"\xff")
# From this mean size on, the copies that packing takes cost more than the parsing that it saves.
_LARGE_ROW = 16_000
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
        end = b"\xff" + bytes(secrets.randbelow(0xFF) for _ in range(7))
        self._payload_packer = Packer([_PAYLOAD], end)
        self._packed = f"COUNT(*), {_TEXT_PACKER.sql}, {self._payload_packer.sql}"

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
        if not self._rows_are_large:
            self._send(spans, condition, "NULL", _UNLIMITED)
            if page := self.receive(_UNLIMITED)[0]:
                return page
        self._send(spans, condition, "NULL", None)
        return self.receive()[0] or EMPTY_PAGE

    def request(self, spans: Sequence[Span], extra: str) -> None:
        """Has MySQL start on spans that probably fit. The session is busy until `receive`.

        `extra` is an expression to evaluate in the same snapshot.
        """
        if self._rows_are_large and (fitting := self.fitting(spans)[0]):
            self._send(fitting, "TRUE", extra, None)
        else:
            self._send(spans, "TRUE", extra, _GUESS_LIMIT)

    def receive(self, limit: int = _GUESS_LIMIT) -> tuple[Page | None, Any]:
        """The page and the extra value. No page if packing failed, or the rows did not fit one batch."""
        if not (rows := self._session.receive()):
            return EMPTY_PAGE, None
        if self._is_packed:
            [(_, count, texts, payloads)] = rows
            page = self._unpack(count, texts or b"", payloads or b"", limit) if count else EMPTY_PAGE
        else:
            columns = list(map(list, zip(*rows, strict=True)))[1:]
            page = _page(columns, sum(map(len, chain(*columns))) + _PACKING_BYTES * len(rows))
        if page and page.ids:
            self._rows_are_large = page.size >= _LARGE_ROW * len(page.ids)
        return page, rows[0][0]

    def _send(self, spans: Sequence[Span], condition: str, extra: str, packing_limit: int | None) -> None:
        self._is_packed = packing_limit is not None
        hint = "" if packing_limit is None else f"/*+ {size_limit(packing_limit)} */"
        columns = self._packed if self._is_packed else _UNPACKED
        self._session.send(
            f"SELECT {hint} {extra} AS extra, {columns} FROM outbox FORCE INDEX (PRIMARY)"
            f" WHERE {ids_in(spans)} AND {condition}"
        )

    def _unpack(self, count: int, packed_texts: bytes, packed_payloads: bytes, limit: int) -> Page | None:
        if (size := len(packed_texts) + len(packed_payloads)) >= limit:
            return None
        texts, payloads = (
            _TEXT_PACKER.split(packed_texts, count),
            self._payload_packer.split(packed_payloads, count),
        )
        if texts is None or payloads is None:
            return None
        return _page([*(texts[index :: len(_TEXTS)] for index in range(len(_TEXTS))), payloads], size)


def _page(fields: Sequence[Sequence[bytes]], size: int) -> Page:
    id_texts, tombstones, *columns = fields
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
