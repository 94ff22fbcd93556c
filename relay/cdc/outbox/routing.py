"""Turns the rows inserted into an outbox table into the records that `relay outbox` would write."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from uuid import UUID

import orjson

from relay.binlog.items import Unskippable
from relay.binlog.rows.decoder import WRITE, row_decoder
from relay.cdc.outbox.sent_events import ForgottenIds, SentEvents
from relay.cdc.rejections import topic_fix
from relay.core import advice
from relay.core.errors import Stop
from relay.core.kafka_names import is_legal_topic, is_reserved_topic
from relay.formats.envelope import RecordOptions
from relay.formats.values import stored_bytes
from relay.kafka.records import Rejected, Run
from relay.model.schema import INTEGER_BYTES, Column, TableSchema
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote
from relay.outbox.names import OUTBOX, OWNER
from relay.poller.routing import Events, Router

# For each field of `Events`, the names that its column may have: ours first, then Debezium's.
_COLUMNS = {
    "event_ids": ("event_id", "id"),
    "aggregate_types": ("aggregate_type", "aggregatetype"),
    "aggregate_ids": ("aggregate_id", "aggregateid"),
    "event_types": ("event_type", "type"),
    "topics": ("topic",),
    "headers": ("headers",),
    "payloads": ("payload",),
}
_OPTIONAL = ("event_types", "topics", "headers")
_NULLABLE = ("aggregate_ids", "payloads")
_UUID_SIZE = 16


def event_columns(schema: TableSchema, excluded: frozenset[str] = frozenset()) -> dict[str, Column | None]:
    """By field of `Events`. Stops if the table is no outbox, or if its events need an excluded column."""
    by_name = {column.name.lower(): column for column in schema.columns}
    if "event_id" not in by_name:
        # In another tool's table, columns of these names could mean anything.
        by_name = {name: column for name, column in by_name.items() if name not in ("topic", "headers")}
    columns = {
        field: next((by_name[name] for name in names if name in by_name), None)
        for field, names in _COLUMNS.items()
    }
    if missing := [field for field, column in columns.items() if not column and field not in _OPTIONAL]:
        needed = "; ".join(" or ".join(_COLUMNS[field]) for field in missing)
        raise Stop(f"{schema} is not an outbox table: it has no column {needed}. Correct --outbox-table.")
    if needed := ", ".join(each.name for each in columns.values() if each and each.name in excluded):
        raise Stop(
            f"--exclude-column matches {needed} of {schema}, which its events are made of. "
            "Narrow that pattern, or drop --outbox-table."
        )
    return columns


def require_no_poller(session: Session, schema: TableSchema) -> None:
    owner = quote(schema.database, OWNER)
    # Another tool's outbox has no such table.
    with suppress(Refused):
        if schema.table == OUTBOX and (
            name := session.value(f"SELECT name FROM {owner} WHERE has_published")
        ):
            raise Stop(
                f"{schema} is published by the `relay outbox` named {name}, so each event would come twice. "
                f"Drop --outbox-table, or drain and stop that relay and then run: DELETE FROM {owner};"
            )


def id_column(schema: TableSchema) -> str | None:
    """The key's name, if it is one integer."""
    key = schema.key_columns
    return key[0].name if len(key) == 1 and key[0].type in INTEGER_BYTES else None


def is_binary_uuid(column: Column) -> bool:
    return (column.type, column.length) == ("binary", _UUID_SIZE)


class OutboxRouter:
    """Makes events of one table's inserts. Updates and deletes are housekeeping, and publish nothing.

    It keeps `sent` up to date, takes from `skipped` each event id that it leaves out,
    and stops before the event that Kafka has `rejected`.
    """

    def __init__(
        self,
        schema: TableSchema,
        router: Router,
        excluded: frozenset[str],
        sent: SentEvents,
        forgotten: ForgottenIds,
        skipped: list[str],
        rejected: Rejected | None,
    ) -> None:
        self._schema = schema
        self._router = router
        self._sent = sent
        # The part of `sent.from_table` that the position has no room for.
        self._forgotten = forgotten
        self._skipped = skipped
        self._rejected = rejected
        self._id_column = id_column(schema)
        columns = event_columns(schema, excluded)
        needed = {column.name for column in (*columns.values(), *schema.key_columns) if column}
        self.options = RecordOptions(excluded=frozenset(column.name for column in schema.columns) - needed)
        self._decoder = row_decoder(schema, self.options.excluded)
        self._readers = [_reader(field, column) for field, column in columns.items()]
        self._events: list[list[Any]] = []

    def append(self, event_type: int, body: bytes) -> int:
        """Takes a rows event from the stream, and returns how many of its rows become events."""
        if event_type != WRITE:
            return 0
        rows: list[Any] = [each.after for each in self._decoder.decode(WRITE, body, 0, len(body)).changes]
        if (key := self._id_column) and (from_table := self._sent.from_table).ranges:
            rows = [
                row for row in rows if (id_ := int(row[key])) not in from_table and id_ not in self._forgotten
            ]
        self._add(rows)
        return len(rows)

    def append_unsent(self, rows: list[dict[str, Any]], below: int | None) -> None:
        """Takes rows that were read from the table. Those from the id `below` on are left to the stream."""
        if (key := self._id_column) is None:
            self._add(rows)
            return
        rows = [row for row in rows if int(row[key]) not in self._sent.ids]
        rows = [row for row in rows if below is None or int(row[key]) < below]
        self._add(rows)
        for row in rows:
            if forgotten := self._sent.from_table.add(int(row[key])):
                self._forgotten.add(*forgotten)

    def take(self) -> list[Run]:
        events, self._events = self._events, []
        return self._router.runs(Events._make(zip(*events, strict=True))) if events else []

    def _add(self, rows: list[dict[str, Any]]) -> None:
        """Takes all of them, or raises and takes none."""
        readers = self._readers
        kept = events = [[read(row) for read in readers] for row in rows]
        skipped = self._skipped
        if skipped:
            kept = [event for event in events if _text(event[0]) not in skipped]
        # Now, while the stream still knows where the row came from.
        for event in kept:
            self._check(*event)
        self._events += kept
        if skipped:
            skipped[:] = sorted(set(skipped) - {_text(event[0]) for event in events})
        if key := self._id_column:
            for row, event in zip(rows, events, strict=True):
                self._sent.note(int(row[key]), event[0] or b"")

    def _check(self, *event: Any) -> None:
        event_id, kind, key, _, topic, headers, payload = event
        if not kind or not _is_open_to_events(self._router, kind, topic):
            cause = "has no aggregate type or topic that makes a legal topic for events."
        elif headers and not _is_object_of_strings(headers):
            cause = "has headers that are not a JSON object of strings."
        elif (rejected := self._rejected) and (
            (rejected.topic, rejected.key, rejected.value or b"")
            == (self._router.topic(kind, topic), key, payload or b"")
        ):
            cause = f"was refused. {rejected} {topic_fix(rejected)}"
        else:
            return
        raise Unskippable(
            f"The event {_text(event_id)} in {self._schema} {cause} "
            f"To go on without that event, run {advice.command('skip', event=_text(event_id))}."
        )


def _text(event_id: bytes | None) -> str:
    return (event_id or b"").decode(errors="replace")


@lru_cache(maxsize=1024)
def _is_open_to_events(router: Router, aggregate_type: bytes, own_topic: bytes) -> bool:
    topic = router.topic(aggregate_type, own_topic)
    return is_legal_topic(topic) and not is_reserved_topic(topic)


def _is_object_of_strings(text: bytes) -> bool:
    try:
        return all(isinstance(value, str) for value in orjson.loads(text).values())
    except (ValueError, AttributeError):
        return False


def _reader(field: str, column: Column | None) -> Callable[[Any], bytes | None]:
    if column is None:
        return lambda _row: b""
    name, null = column.name, None if field in _NULLABLE else b""
    if field == "event_ids" and is_binary_uuid(column):
        return lambda row: (
            null if row[name] is None else str(UUID(bytes=stored_bytes(column, row[name]))).encode()
        )
    return lambda row: null if (value := row[name]) is None else stored_bytes(column, value)
