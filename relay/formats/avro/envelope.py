"""Debezium's envelope in Avro, with all that is constant written once."""

from collections.abc import Iterable
from dataclasses import replace
from time import time_ns

from relay.core.memo import Memo
from relay.formats.avro.binary import FIRST, INNER, SECOND, long, sized, unsigned
from relay.formats.avro.layout import layout_of
from relay.formats.envelope import VERSION, RecordOptions, SourceInfo
from relay.model.schema import TableSchema

# An optional field without a default starts with one of these.
NULL, PRESENT = FIRST, SECOND


def _text(text: str) -> bytes:
    return sized(text.encode())


def _ending(key: tuple[bytes, int | None, int]) -> bytes:
    op, thread, now_ms = key
    times = b"".join(PRESENT + long(now_ms * unit) for unit in (1, 1000, 1_000_000))
    query = transaction = NULL
    return (NULL if thread is None else PRESENT + long(thread)) + query + transaction + sized(op) + times


_ENDINGS = Memo(_ending, 64)
_TEXTS = Memo(_text, 64)
_NUMBERS = Memo(long, 64)
_GTID_STARTS: Memo[int, bytes] = Memo(lambda size: PRESENT + long(size) if size else NULL, 64)
# The last bytes of a time seldom change, so they are looked up. A time this near to 1970 lacks them.
_HIGH_BITS = Memo(unsigned, 256)
_SHORT_TIME = 1 << 27
_STREAMED, _IN_SNAPSHOT = FIRST + _text("false"), FIRST + _text("true")


def ending(op: bytes, source: SourceInfo) -> bytes:
    """The end of a value, from after the row's number. It holds the relay's own time, in milliseconds."""
    return _ENDINGS[op, source.thread, time_ns() // 1_000_000]


class AvroEnvelope:
    """A value is a tag, `before`, `after`, `source`, the row's number in its event, and `ending`."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self.layout = layout_of(schema, options)
        self._to_ms = _text(VERSION) + _text("mysql") + _text(options.prefix)
        self._to_us = _STREAMED + _text(schema.database) + NULL + PRESENT
        self._to_server = PRESENT + _text(schema.table)

    def source(self, source: SourceInfo) -> bytes:
        """It must be fast: it runs for each event, which is once a row where transactions are small."""
        us, place = source.commit_us, source.position
        ms, ns, gtid = us // 1000, us * 1000, (source.gtid or "").encode()
        if us < _SHORT_TIME:
            times = (self._to_ms, long(ms), self._to_us, long(us), PRESENT, long(ns))
            origin = (long(source.server_id), _GTID_STARTS[len(gtid)], gtid, _text(source.file), long(place))
            return b"".join((*times, self._to_server, *origin))
        return b"".join(
            (
                self._to_ms, INNER[ms << 1 & 16383], _HIGH_BITS[ms >> 13],
                self._to_us, INNER[us << 1 & 16383], INNER[us >> 13 & 16383], _HIGH_BITS[us >> 27],
                PRESENT, INNER[ns << 1 & 16383], INNER[ns >> 13 & 16383], _HIGH_BITS[ns >> 27],
                self._to_server, _NUMBERS[source.server_id],
                _GTID_STARTS[len(gtid)], gtid, _TEXTS[source.file], long(place),
            )
        )  # fmt: skip

    def snapshot(self, rows: Iterable[bytes], source: SourceInfo) -> list[bytes]:
        """The value of a snapshot's record, for each row's datum."""
        source = replace(source, server_id=0)  # No server logged a snapshot's rows.
        place = self.source(source).replace(_STREAMED, _IN_SNAPSHOT, 1)
        around = (self.layout.tag + NULL + PRESENT, place + long(0) + ending(b"r", source))
        return [row.join(around) for row in rows]

    def truncate(self, source: SourceInfo) -> bytes:
        return self.layout.tag + NULL + NULL + self.source(source) + long(0) + ending(b"t", source)
