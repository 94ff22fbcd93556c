"""`--table`: one row for each aggregate, with its latest event."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NoReturn

from confluent_kafka import Message

from relay.core import advice
from relay.core.errors import BadInput, BadRecord, Stop
from relay.kafka.headers import record_headers
from relay.model.generation import HEADER
from relay.model.sink_tables import OFFSETS, is_sink_table
from relay.mysql.session import quote
from relay.outbox.names import AGGREGATE_TYPE_HEADER
from relay.sink import inspection
from relay.sink.applier import Applier, Runs, Write
from relay.sink.handlers.aggregate_types import AggregateTypes
from relay.sink.handlers.event import default_aggregate_type
from relay.sink.offsets import UNSET
from relay.sink.state import TABLE_OPTIONS
from relay.sink.target import TargetConnection, joined

log = logging.getLogger(__name__)

_KEY = ("aggregate_type", "aggregate_id")
# The last two decide which of two events is the later, so they must be assigned last.
_COLUMNS = {
    "aggregate_type": "VARCHAR(255) NOT NULL",
    "aggregate_id": "VARCHAR(255) NOT NULL",
    "event_id": "VARCHAR(255) NULL",
    "event_type": "VARCHAR(255) NULL",
    "payload": "LONGBLOB NOT NULL",
    "kafka_offset": "BIGINT NOT NULL",
    "kafka_timestamp_ms": "BIGINT NOT NULL",
    "kafka_partition": "INT NOT NULL",
}
_DEFINITION = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
# After a topic gains partitions, an aggregate's older events may arrive last, from its old partition.
_IS_LATER = "{0}.kafka_partition = {1}.kafka_partition OR {0}.kafka_timestamp_ms >= {1}.kafka_timestamp_ms"
_PAGE = 1000

# A record and its headers.
_Event = tuple[Message, Mapping[str, bytes | None]]


class Projection(Applier):
    def __init__(self, target: TargetConnection, table: str, types: AggregateTypes) -> None:
        if not 0 < len(table) <= 64 or is_sink_table(table):
            raise BadInput(f"{table!r} cannot be --table. Use 1 to 64 characters, and no leading _relay_.")
        self.description = f"table {table}"
        self._target = target
        self.table = table
        self._types = types
        self._synced: set[str] = set()
        name = quote(table)
        alias = "newer" if table.lower() == "new" else "new"
        is_later = _IS_LATER.format(alias, name)
        updates = (f"{c} = IF({is_later}, {alias}.{c}, {name}.{c})" for c in _COLUMNS if c not in _KEY)
        self._insert = f"INSERT INTO {name} ({', '.join(_COLUMNS)}) VALUES ".encode()
        self._update = f" AS {alias} ON DUPLICATE KEY UPDATE {', '.join(updates)}".encode()
        self._delete = f"DELETE {name} FROM {name} FORCE INDEX (PRIMARY) WHERE ".encode()

    def check(self) -> None:
        session, table = self._target.session, self.table
        if not (columns := inspection.columns(session, table)):
            return
        if missing := [name for name in _COLUMNS if name not in columns]:
            raise Stop(
                f"{session.place}: the table {table} lacks {', '.join(missing)}. "
                f"Choose a new --table, or give it these columns: {_DEFINITION}. "
                f"To have the sink create its own, run: {inspection.renaming(session, table)}"
            )
        inspection.require_plain(session, table, None, dict.fromkeys(_KEY))

    def start(self) -> None:
        session, table = self._target.session, self.table
        if inspection.columns(session, table):
            return
        # Otherwise a table that was dropped would come back without the events that were applied to it.
        rewind = f"UPDATE {OFFSETS} SET next_offset = {UNSET} WHERE applier = %s"
        if session.execute(rewind, [self.description]):
            log.warning("The table %s is gone. Building it again from what its topics still hold.", table)
        definition = f"{_DEFINITION}, PRIMARY KEY ({', '.join(_KEY)})"
        self._target.alter(f"CREATE TABLE IF NOT EXISTS {quote(table)} ({definition}) {TABLE_OPTIONS}")

    def clear_cache(self) -> None:
        self._synced.clear()

    def sync_schema(self, topics: Collection[str]) -> None:
        """Rows stored with a topic's name as their aggregate type get the type that a template shows."""
        for topic in sorted(set(topics) - self._synced):
            old, kind = default_aggregate_type(topic), self._types.of(topic)
            while kind and kind != old and (keys := self._keys(old, _PAGE)):
                with self._target.transaction():
                    self._retype(old, kind.encode(), keys)
            self._synced.add(topic)

    def prepare(self, runs: Runs) -> Write:
        statements: list[bytes] = []
        untyped: list[tuple[str, bytes, Collection[bytes]]] = []
        for (topic, number), run in runs.items():
            of_topic = self._types.of(topic)
            latest = self._latest(topic, of_topic or default_aggregate_type(topic), run)
            for kind, records in latest.items():
                statements += self._statements(_string(kind), number, records.values())
                if of_topic is None and kind != topic.encode():
                    untyped.append((topic, kind, records.keys()))

        def write() -> None:
            with inspection.staying_plain(self._target.session, {self.table: None}):
                # Where no template shows the type, only an aggregate's next event does.
                for topic, kind, keys in untyped:
                    if self._keys(topic, 1):
                        self._retype(topic, kind, keys)
                for statement in statements:
                    self._target.write(statement)

        return write

    def _latest(self, topic: str, of_topic: str, run: Sequence[Message]) -> dict[bytes, dict[bytes, _Event]]:
        """By aggregate type and id."""
        default, is_untyped = of_topic.encode(), of_topic == topic and self._types.of(topic) is None
        latest: dict[bytes, dict[bytes, _Event]] = defaultdict(dict)
        for record in run:
            headers = dict(record_headers(record))
            if HEADER in headers and "id" not in headers:
                refuse_changes(topic)
            if (key := record.key()) is None:
                raise BadRecord("The record has no key, so it belongs to no aggregate.")
            if kind := headers.get(AGGREGATE_TYPE_HEADER):
                if is_untyped and default in latest:
                    latest[default].pop(key, None)
                latest[kind][key] = record, headers
            else:
                latest[default][key] = record, headers
        return latest

    def _statements(self, kind: bytes, partition: int, events: Iterable[_Event]) -> list[bytes]:
        rows, deletions = [], []
        for record, headers in events:
            key, payload, time = record.key(), record.value(), record.timestamp()[1]
            if payload is None:
                deletions.append(
                    b"(aggregate_type=%b AND aggregate_id=%b "
                    b"AND (kafka_partition=%d OR kafka_timestamp_ms<=%d))"
                    % (kind, _string(key), partition, time)
                )
                continue
            texts = b",".join(map(_string, (key, headers.get("id"), headers.get("type"), payload)))
            rows.append(b"(%b,%b,%d,%d,%d)" % (kind, texts, record.offset() or 0, time, partition))
        return [
            *(self._insert + values + self._update for values in joined(rows)),
            *(self._delete + keys for keys in joined(deletions, 500, b" OR ")),
        ]

    def _keys(self, kind: str, most: int) -> list[bytes]:
        query = f"SELECT aggregate_id FROM {quote(self.table)} WHERE aggregate_type = %s LIMIT {most}"
        rows = self._target.session.rows(query, [kind])
        return [key.encode() if isinstance(key, str) else key for (key,) in rows]

    def _retype(self, old: str, kind: bytes, keys: Iterable[bytes]) -> None:
        """If an aggregate has a row under both types, the one under `old` is the later and is kept."""
        table, before, after = quote(self.table).encode(), _string(old.encode()), _string(kind)
        for ids in joined(list(map(_string, keys))):
            chosen = b"a.aggregate_type = %b AND a.aggregate_id IN (%b)" % (before, ids)
            self._target.write(
                b"DELETE b FROM %b a STRAIGHT_JOIN %b b ON b.aggregate_type = %b "
                b"AND b.aggregate_id = a.aggregate_id WHERE %b" % (table, table, after, chosen)
            )
            self._target.write(b"UPDATE %b a SET aggregate_type = %b WHERE %b" % (table, after, chosen))


def refuse_changes(topic: str, *, alone: bool = False) -> NoReturn:
    """`alone` says that the user meant to mirror just this topic."""
    mirroring = advice.again(table=None, topic=topic) if alone else advice.again(table=None)
    raise BadInput(
        f"{topic} holds the row changes of `relay cdc`, and --table keeps outbox events. To mirror tables, "
        f"leave out --table and RELAY_SINK_TABLE, and choose them with --topic. Run {mirroring}."
    )


def _string(value: bytes | None) -> bytes:
    """Text where it can be, since a JSON column takes no binary string."""
    if value is None:
        return b"NULL"
    try:
        value.decode()
    except UnicodeDecodeError:
        return b"X'%b'" % value.hex().encode()
    return b"'%b'" % value.replace(b"\\", b"\\\\").replace(b"'", b"''")
