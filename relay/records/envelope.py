"""Debezium's envelope around a row, with all that is constant rendered once."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from time import time_ns

import orjson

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
    return orjson.dumps(text).replace(b"%", b"%%")


def object_template(columns: Iterable[Column], slots: Iterable[bytes]) -> bytes:
    """A %-template for a JSON object of these columns."""
    members = (_constant(column.name) + b":" + slot for column, slot in zip(columns, slots, strict=True))
    return b"{" + b",".join(members) + b"}"


def _ending(key: tuple[bytes, int | None, int]) -> bytes:
    op, thread, now_ms = key
    return (
        b',"thread":%b,"query":null},"transaction":null,"op":"%b","ts_ms":%d,"ts_us":%d000,"ts_ns":%d000000}'
        % (orjson.dumps(thread), op, now_ms, now_ms, now_ms)
    )


_ENDINGS = Memo(_ending, 64)
_FILES: Memo[str, bytes] = Memo(orjson.dumps, 16)


def ending(op: bytes, origin: Origin) -> bytes:
    """All that follows the row's number. The relay's own time has millisecond steps."""
    return _ENDINGS[op, origin.thread, time_ns() // 1_000_000]


class Envelope:
    """A value is {"before":…,"after":…, then `source`, the row's number in its event, and `ending`."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        self._template = (
            b',"source":{"version":%b,"connector":"mysql","name":%b,"ts_ms":%%d,"snapshot":"%%b","db":%b,'
            b'"sequence":null,"ts_us":%%b,"ts_ns":%%b,"table":%b,"server_id":%%d,"gtid":%%b,"file":%%b,'
            b'"pos":%%d,"row":'
        ) % tuple(map(_constant, (_VERSION, options.prefix, schema.database, schema.table)))

    def source(self, origin: Origin, snapshot: bytes = b"false") -> bytes:
        commit_us = origin.commit_us
        digits = b"%d" % commit_us
        return self._template % (
            commit_us // 1000,
            snapshot,
            digits,
            digits + b"000" if commit_us else digits,
            origin.server_id,
            orjson.dumps(origin.gtid),
            _FILES[origin.file],
            origin.position,
        )

    def snapshot(self, rows: Iterable[bytes], origin: Origin, snapshot: str = "true") -> list[bytes]:
        """`snapshot` is Debezium's marker: "true", "first", "last" or "incremental"."""
        around = (
            b'{"before":null,"after":',
            self.source(origin, snapshot.encode()) + b"0" + ending(b"r", origin),
        )
        return [row.join(around) for row in rows]

    def truncate(self, origin: Origin) -> bytes:
        return b'{"before":null,"after":null' + self.source(origin) + b"0" + ending(b"t", origin)
