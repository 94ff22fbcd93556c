"""The table of dead letters."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from relay.core import advice
from relay.core.errors import Stop
from relay.core.stored import Damaged, parse, validate
from relay.kafka.headers import kept_headers
from relay.model.sink_tables import DEAD_LETTERS
from relay.mysql.session import Session
from relay.sink.target import TargetConnection, joined

# A record, and why it failed. The cause is None if it only waits in its key's queue.
Failure = tuple[Message, str | None]

WAITING = "It waits behind an earlier event of its aggregate."
_LONGEST_CAUSE = 2000
_COLUMNS = (
    "group_id, topic, partition_id, record_offset, record_time_ms, record_key, cause, waiting, failed_at"
)


@dataclass(frozen=True)
class DeadLetter:
    """A row of the table, without the record's value and headers, which may be large."""

    id: int
    group: str
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    cause: str
    # It has not failed itself. It is queued behind an earlier dead letter with the same key.
    waiting: bool
    failed_at: datetime


class DeadLetterTable:
    """One group's dead letters. Every call goes through the sink's connection, in its open transaction."""

    def __init__(self, target: TargetConnection, group: str) -> None:
        self._target = target
        self.group = group

    def count(self, *, waiting_too: bool) -> int:
        condition = "" if waiting_too else "AND waiting = FALSE"
        query = f"SELECT COUNT(*) FROM {DEAD_LETTERS} WHERE group_id = %s {condition}"
        return int(self._target.session.value(query, [self.group]))

    def failed(self, topics: Collection[str]) -> list[DeadLetter]:
        """Every key's queue has a failed record, so the many that may be waiting need not be read."""
        where = "group_id = %s AND waiting = FALSE AND topic IN %s"
        return read_dead_letters(self._target.session, where, [self.group, list(topics)])

    def add(self, failures: Sequence[Failure]) -> None:
        head = f"INSERT INTO {DEAD_LETTERS} (record_value, record_headers, {_COLUMNS}) VALUES ".encode()
        for values in joined([_values(self.group, record, cause) for record, cause in failures]):
            self._target.write(head + values)

    def remove(self, ids: Collection[int]) -> None:
        if ids:
            statement = f"DELETE l FROM {DEAD_LETTERS} l FORCE INDEX (PRIMARY) WHERE id IN %s"
            self._target.session.execute(statement, [list(ids)])


def read_dead_letters(
    session: Session, where: str = "TRUE", parameters: Sequence[object] = (), limit: int | None = None
) -> list[DeadLetter]:
    """Oldest first."""
    rows = session.rows(
        f"SELECT id, {_COLUMNS} FROM {DEAD_LETTERS} WHERE {where} ORDER BY id"
        + (f" LIMIT {limit}" if limit else ""),
        parameters,
    )
    return [_from_row(*row) for row in rows]


def read_record(session: Session, dead_letter: DeadLetter) -> Message | None:
    """The record as it came from Kafka. None if the dead letter has been removed."""
    row = session.row(
        f"SELECT record_value, record_headers FROM {DEAD_LETTERS} WHERE id = %s", [dead_letter.id]
    )
    if row is None:
        return None
    try:
        headers = validate(list[tuple[str, bytes | None]], parse(row[1]))
    except Damaged as damage:
        discard = advice.command("dead-letters discard", dead_letter.id)
        raise Stop(
            f"{session.place}: the headers of dead letter {dead_letter.id} are damaged: {damage}. "
            f"Restore its row of {DEAD_LETTERS}, or give it up with {discard}."
        ) from None
    return Message(
        topic=dead_letter.topic,
        partition=dead_letter.partition,
        offset=dead_letter.offset,
        key=dead_letter.key,
        value=row[0],
        headers=list(headers),
        timestamp=(TIMESTAMP_CREATE_TIME, dead_letter.timestamp_ms),
    )


def set_cause(session: Session, dead_letter: DeadLetter, cause: str) -> None:
    session.execute(
        f"UPDATE {DEAD_LETTERS} SET cause = %s, waiting = FALSE, failed_at = UTC_TIMESTAMP(3) WHERE id = %s",
        [_storable(cause).decode(), dead_letter.id],
    )


def mark_copied(session: Session, ids: Collection[int]) -> None:
    session.execute(
        f"UPDATE {DEAD_LETTERS} FORCE INDEX (PRIMARY) SET copied = TRUE WHERE id IN %s", [list(ids)]
    )


def _from_row(*row: Any) -> DeadLetter:
    *plain, waiting, failed_at = row
    fields: list[Any] = [*plain, bool(waiting), failed_at.replace(tzinfo=UTC)]
    return DeadLetter(*fields)


def _storable(cause: str) -> bytes:
    return cause[:_LONGEST_CAUSE].encode(errors="backslashreplace")


def _values(group: str, record: Message, cause: str | None) -> bytes:
    headers = [
        (name, None if v is None else base64.b64encode(v).decode()) for name, v in kept_headers(record)
    ]
    return b"(%b,%b,%b,%b,%d,%d,%d,%b,%b,%d,UTC_TIMESTAMP(3))" % (
        _hex(record.value()),
        _hex(orjson.dumps(headers)),
        _hex(group.encode()),
        _hex(str(record.topic()).encode()),
        record.partition() or 0,
        record.offset() or 0,
        record.timestamp()[1],
        _hex(record.key()),
        _hex(_storable(WAITING if cause is None else cause)),
        cause is None,
    )


def _hex(value: bytes | None) -> bytes:
    return b"NULL" if value is None else b"X'%b'" % value.hex().encode()
