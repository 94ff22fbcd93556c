"""Reads outbox rows in ascending order, a bounded number of bytes at a time."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from relay.errors import Stop
from relay.mysql.session import Session
from relay.outbox.position import Span, clipped, span_holding
from relay.outbox.routing import Events

BATCH_BYTES = 3 * 1024 * 1024
BATCH_ROWS = 10_000
# MySQL gives up on the index when a query lists very many ranges.
SPANS_PER_QUERY = 500

# The driver takes longer to parse a row than Kafka takes to store it. So MySQL packs all rows into one value.
_FIELDS = (
    "id",
    "event_id",
    "aggregate_type",
    "aggregate_id",
    "event_type",
    "IFNULL(topic, '')",
    "IFNULL(headers, '')",
    # The explicit collation makes the whole value binary, so that nothing in it is converted.
    "IFNULL(payload, '') COLLATE `binary`",
    "IF(payload IS NULL, 'y', '')",
)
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
            self.request(spans, condition, _UNLIMITED)
            if page := self.receive(_UNLIMITED):
                return page

    def request(self, spans: Sequence[Span], condition: str = "TRUE", limit: int = _GUESS_LIMIT) -> None:
        """Has MySQL start on spans that probably fit. The session is busy until `receive`."""
        self._session.send(
            f"SELECT /*+ SET_VAR(group_concat_max_len = {limit}) */ COUNT(*), {self._packed}"
            f" FROM outbox FORCE INDEX (PRIMARY) WHERE {ids_in(spans)} AND {condition}"
        )

    def receive(self, limit: int = _GUESS_LIMIT) -> Page | None:
        """None if the rows were too large for one batch, or must be read again."""
        [(count, packed)] = self._session.receive()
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
        self._packed = f"GROUP_CONCAT({f', {literal}, '.join(_FIELDS)} SEPARATOR {literal})"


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
