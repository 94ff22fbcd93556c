"""Debezium's envelope around a row, with all that is constant rendered once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from time import time_ns
from typing import Protocol

from orjson import dumps

from relay.core.memo import Memo
from relay.formats.modes import DEFAULT_MODES, ValueModes
from relay.formats.transforms import Transform
from relay.formats.values import Format
from relay.model.schema import Column, TableSchema

__all__ = ["Envelope", "Format", "RecordOptions", "Records", "SourceInfo", "object_template"]

Records = list[bytes | None]
"""The keys, or the values, of several records."""

VERSION = version("outbox-relay")


@dataclass(frozen=True, slots=True)
class RecordOptions:
    format: Format = "json"
    prefix: str = "cdc"
    excluded: frozenset[str] = frozenset()
    """Names of the columns to leave out of every image."""
    transforms: tuple[Transform, ...] = ()
    """They run in this order, on rows that already lack the excluded columns."""
    modes: ValueModes = DEFAULT_MODES
    defaults: tuple[tuple[str, str], ...] = ()
    """For a format with schemas: the names of columns in lower case, and their defaults as SQL."""


@dataclass(slots=True)
class SourceInfo:
    """Where in the binlog a change stands."""

    commit_us: int = 0
    server_id: int = 0
    gtid: str | None = None
    """Letters, digits and punctuation that JSON does not escape."""
    file: str = ""
    position: int = 0
    thread: int | None = None


def _constant(text: str) -> bytes:
    return dumps(text).replace(b"%", b"%%")


def object_template(columns: Iterable[Column], slots: Iterable[bytes]) -> bytes:
    """A %-template for a JSON object of these columns."""
    members = (_constant(column.name) + b":" + slot for column, slot in zip(columns, slots, strict=True))
    return b"{" + b",".join(members) + b"}"


def _ending(key: tuple[bytes, int | None, int]) -> bytes:
    op, thread, now_ms = key
    times = b'"ts_ms":%d,"ts_us":%d000,"ts_ns":%d000000' % (now_ms, now_ms, now_ms)
    return b',"thread":%b,"query":null},"transaction":null,"op":"%b",%b}' % (dumps(thread), op, times)


_ENDINGS = Memo(_ending, 64)
_QUOTED: Memo[str, str] = Memo(lambda text: dumps(text).decode(), 64)


def ending(op: bytes, source: SourceInfo) -> bytes:
    """The end of a value, from after the row's number. It holds the relay's own time, in milliseconds."""
    return _ENDINGS[op, source.thread, time_ns() // 1_000_000]


class RecordEnvelope(Protocol):
    """What surrounds the rows of one table in one format."""

    def source(self, source: SourceInfo) -> bytes:
        """The part of a value that says where its event is, up to the row's number."""

    def snapshot(self, rows: Iterable[bytes], source: SourceInfo) -> list[bytes]: ...

    def truncate(self, source: SourceInfo) -> bytes: ...


class Envelope:
    """A value is {"before":…,"after":…, then `source`, the row's number in its event, and `ending`."""

    def __init__(self, schema: TableSchema, options: RecordOptions) -> None:
        product = f'"version":{_QUOTED[VERSION]},"connector":"mysql"'
        self._constants = (
            f',"source":{{{product},"name":{_QUOTED[options.prefix]},"ts_ms":',
            f',"snapshot":"false","db":{_QUOTED[schema.database]},"sequence":null,"ts_us":',
            f',"table":{_QUOTED[schema.table]},"server_id":',
        )

    def source(self, source: SourceInfo) -> bytes:
        """It must be fast: it runs for each event, which is once a row where transactions are small."""
        to_ms, to_us, to_server = self._constants
        us = f"{source.commit_us}"
        gtid = f'"{source.gtid}"' if source.gtid else "null"
        return (
            f'{to_ms}{us[:-3] or 0}{to_us}{us},"ts_ns":{us}{"000" if us != "0" else ""}{to_server}'
            f'{source.server_id},"gtid":{gtid},"file":{_QUOTED[source.file]},"pos":{source.position},"row":'
        ).encode()

    def snapshot(self, rows: Iterable[bytes], source: SourceInfo) -> list[bytes]:
        """The value of a snapshot's record, for each row's JSON."""
        source = replace(source, server_id=0)  # No server logged a snapshot's rows.
        place = self.source(source).replace(b'"snapshot":"false"', b'"snapshot":"true"', 1)
        around = (b'{"before":null,"after":', place + b"0" + ending(b"r", source))
        return [row.join(around) for row in rows]

    def truncate(self, source: SourceInfo) -> bytes:
        return b'{"before":null,"after":null' + self.source(source) + b"0" + ending(b"t", source)
