"""Debezium's envelope around a row, with all that is constant rendered once."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from time import time_ns

from orjson import dumps

from relay.records.memo import Memo
from relay.records.schema import Column, TableSchema
from relay.records.values import Format

__all__ = ["Envelope", "Format", "Origin", "RecordOptions", "object_template"]

_VERSION = version("outbox-relay")


@dataclass(frozen=True, slots=True)
class RecordOptions:
    format: Format = "json"
    prefix: str = "cdc"
    excluded: frozenset[str] = frozenset()
    """Names of the columns to leave out of every image."""


@dataclass(slots=True)
class Origin:
    """Where in the binlog a change stands."""

    commit_us: int = 0
    server_id: int = 0
    gtid: str | None = None
    file: str = ""
    position: int = 0
    thread: int | None = None


def _constant(text: str) -> bytes:
    return dumps(text).replace(b"%", b"%%")


def object_template(columns: Iterable[Column], slots: Iterable[bytes]) -> bytes:
    """A %-template for a JSON object of these columns."""
    members = (_constant(column.name) + b":" + slot for column, slot in zip(columns, slots, strict=True))
    return b"{" + b",".join(members) + b"}"


def _relay_time(now_ms: int) -> bytes:
    return b'","ts_ms":%d,"ts_us":%d000,"ts_ns":%d000000}' % (now_ms, now_ms, now_ms)


_RELAY_TIMES = Memo(_relay_time, 4)


def ending(op: bytes, origin: Origin) -> bytes:
    """All that follows the row's number. The relay's own time has millisecond steps."""
    now = _RELAY_TIMES[time_ns() // 1_000_000]
    return b"".join(
        (b',"thread":', dumps(origin.thread), b',"query":null},"transaction":null,"op":"', op, now)
    )


class Envelope:
    """A value is {"before":…,"after":…, then `source`, the row's number in its event, and `ending`."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._first = b',"source":{"version":%b,"connector":"mysql","name":%b,"ts_ms":' % (
            dumps(_VERSION),
            dumps(options.prefix),
        )
        self._second = b',"snapshot":"false","db":%b,"sequence":null,"ts_us":' % dumps(schema.database)
        self._third = b',"table":%b,"server_id":' % dumps(schema.table)

    def source(self, origin: Origin) -> bytes:
        # orjson prints a number in half the time that % takes.
        commit_us = origin.commit_us
        return b"".join(
            (
                self._first,
                dumps(commit_us // 1000),
                self._second,
                dumps(commit_us),
                b',"ts_ns":',
                dumps(commit_us * 1000),
                self._third,
                dumps(origin.server_id),
                b',"gtid":',
                dumps(origin.gtid),
                b',"file":',
                dumps(origin.file),
                b',"pos":',
                dumps(origin.position),
                b',"row":',
            )
        )

    def snapshot(self, rows: Iterable[bytes], origin: Origin, snapshot: str = "true") -> list[bytes]:
        """`snapshot` is Debezium's marker: "true", "first", "last" or "incremental"."""
        source = self.source(origin).replace(b'"snapshot":"false"', b'"snapshot":' + dumps(snapshot), 1)
        around = (b'{"before":null,"after":', source + b"0" + ending(b"r", origin))
        return [row.join(around) for row in rows]

    def truncate(self, origin: Origin) -> bytes:
        return b'{"before":null,"after":null' + self.source(origin) + b"0" + ending(b"t", origin)
