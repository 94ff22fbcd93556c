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
from relay.sink.target import Target, joined

WAITING = "It waits behind an earlier event of its aggregate."
_LONGEST_CAUSE = 2000
_COLUMNS = (
    "group_id, topic, partition_id, record_offset, record_time_ms, record_key, cause, waiting, failed_at"
)


@dataclass(frozen=True)
class DeadLetter:
    """All of a letter but its value and headers, which may be large."""

    id: int
    group: str
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    cause: str
    # It has not failed itself, but must not pass a letter of its aggregate.
    waiting: bool
    failed_at: datetime


def read_letters(
    session: Session, where: str = "TRUE", parameters: Sequence[object] = (), limit: int | None = None
) -> list[DeadLetter]:
    """Oldest first."""
    rows = session.rows(
        f"SELECT id, {_COLUMNS} FROM {DEAD_LETTERS} WHERE {where} ORDER BY id"
        + (f" LIMIT {limit}" if limit else ""),
        parameters,
    )
    return [_letter(*row) for row in rows]


def read_record(session: Session, letter: DeadLetter) -> Message | None:
    """The record as it came from Kafka. None if the letter has gone."""
    row = session.row(f"SELECT record_value, record_headers FROM {DEAD_LETTERS} WHERE id = %s", [letter.id])
    if row is None:
        return None
    try:
        headers = validate(list[tuple[str, bytes | None]], parse(row[1]))
    except Damaged as damage:
        raise Stop(
            f"{session.place}: the headers of dead letter {letter.id} are damaged: {damage}. Restore its "
            f"row of {DEAD_LETTERS}, or give it up with {advice.command('dead-letters discard', letter.id)}."
        ) from None
    return Message(
        topic=letter.topic,
        partition=letter.partition,
        offset=letter.offset,
        key=letter.key,
        value=row[0],
        headers=list(headers),
        timestamp=(TIMESTAMP_CREATE_TIME, letter.timestamp_ms),
    )


def count_letters(session: Session, group: str, *, waiting_too: bool) -> int:
    condition = "" if waiting_too else "AND waiting = FALSE"
    return int(session.value(f"SELECT COUNT(*) FROM {DEAD_LETTERS} WHERE group_id = %s {condition}", [group]))


def failed_letters(session: Session, group: str, topics: Collection[str]) -> list[DeadLetter]:
    """Every key that has letters has one among these, so the many that may wait need not be read."""
    return read_letters(session, "group_id = %s AND waiting = FALSE AND topic IN %s", [group, list(topics)])


def add_letters(target: Target, group: str, failures: Sequence[tuple[Message, str | None]]) -> None:
    """A record without a cause waits."""
    head = f"INSERT INTO {DEAD_LETTERS} (record_value, record_headers, {_COLUMNS}) VALUES ".encode()
    for values in joined([_values(group, record, cause) for record, cause in failures]):
        target.write(head + values)


def set_cause(session: Session, letter: DeadLetter, cause: str) -> None:
    session.execute(
        f"UPDATE {DEAD_LETTERS} SET cause = %s, waiting = FALSE, failed_at = UTC_TIMESTAMP(3) WHERE id = %s",
        [_storable(cause).decode(), letter.id],
    )


def remove_letters(session: Session, ids: Collection[int]) -> None:
    if ids:
        session.execute(f"DELETE l FROM {DEAD_LETTERS} l FORCE INDEX (PRIMARY) WHERE id IN %s", [list(ids)])


def mark_copied(session: Session, ids: Collection[int]) -> None:
    session.execute(
        f"UPDATE {DEAD_LETTERS} FORCE INDEX (PRIMARY) SET copied = TRUE WHERE id IN %s", [list(ids)]
    )


def _letter(*row: Any) -> DeadLetter:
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
