"""Drops events that a consumer has already handled. It works with any client, and any source of events.

    with engine.begin() as connection:
        if inbox.claim(connection, "billing", event_id):
            ...

The claim commits or rolls back with the work. Targets are those of `outbox.enqueue`; await an async one.
"""

import re
import secrets
from binascii import unhexlify
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from relay.model.sink_tables import INBOX
from relay.outbox.refusals import InvalidEvent, InvalidTarget, NoTransaction
from relay.outbox.targets import adapt
from relay.outbox.targets.base import SqlTarget

EventId = str | bytes | UUID

_VERSION = 1
_COMMENT_PREFIX = "relay inbox, version "
_MAX_ID_LENGTH = 255
_IDS_PER_STATEMENT = 200
_COLUMNS = (
    f"consumer VARCHAR({_MAX_ID_LENGTH}) NOT NULL, event_id VARCHAR({_MAX_ID_LENGTH}) NOT NULL, "
    "claim CHAR(32) NOT NULL, seen_at DATETIME NOT NULL, PRIMARY KEY (consumer, event_id)"
)
CREATE_TABLE = (
    f"CREATE TABLE IF NOT EXISTS {INBOX} ({_COLUMNS}, KEY (consumer, seen_at)) "
    f"ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT '{_COMMENT_PREFIX}{_VERSION}'"
)


def create_table(target: object) -> Any:
    """Create the inbox table, once and outside a transaction. `relay sink` creates its own."""
    for_sqlite = f"CREATE TABLE IF NOT EXISTS {INBOX} ({_COLUMNS})"
    return adapt(target).run(lambda sql: sql.execute(for_sqlite if sql.is_sqlite else CREATE_TABLE))


def claim(target: object, consumer: str, event_id: EventId) -> Any:
    """True if the consumer has not seen the id. It waits while another transaction holds the same claim."""
    return _claim(target, consumer, [event_id], bool)


def claim_many(target: object, consumer: str, event_ids: Iterable[EventId]) -> Any:
    """The ids that are new, as they were given, in order and each once."""
    return _claim(target, consumer, list(event_ids), list)


def prune(target: object, consumer: str, older_than: timedelta) -> Any:
    """Delete old claims. Keep them for as long as their events can be delivered again."""

    def delete(sql: SqlTarget) -> None:
        _require_known_version(sql)
        sql.execute(
            *_bind_texts(sql, f"DELETE FROM {INBOX} WHERE consumer = ? AND seen_at < ?", consumer, cutoff)
        )

    cutoff = _sql_datetime(datetime.now(UTC) - older_than)
    return adapt(target).run(delete)


def _claim(
    target: object, consumer: str, event_ids: list[EventId], result: Callable[[list[EventId]], object]
) -> object:
    name = _text(consumer)
    given = {_text(each): each for each in event_ids}

    def insert(sql: SqlTarget) -> object:
        if not sql.in_transaction():
            raise NoTransaction(
                "No transaction is open, so the claim would be kept even if the work fails. "
                f"Claim the event and handle it {sql.how_to_begin}."
            )
        _require_known_version(sql)
        # Sorted, so that two batches with ids in common lock them in the same order and cannot deadlock.
        ids = sorted(given)
        new: set[str] = set()
        for start in range(0, len(ids), _IDS_PER_STATEMENT):
            new.update(_insert(sql, name, ids[start : start + _IDS_PER_STATEMENT]))
        return result([original for text, original in given.items() if text in new])

    return adapt(target).run(insert)


def _require_known_version(sql: SqlTarget) -> None:
    if sql.is_sqlite or INBOX in sql.cache():
        return
    # In ANSI mode, SHOW CREATE TABLE leaves the comment out.
    comments = sql.query(
        "SELECT table_comment FROM information_schema.tables"
        f" WHERE table_schema = DATABASE() AND table_name = '{INBOX}'"
    )
    if (found := re.search(rf"{_COMMENT_PREFIX}(\d+)", str(comments))) and int(found[1]) > _VERSION:
        raise InvalidTarget(f"{INBOX} has version {found[1]}, from a later release. Upgrade outbox-relay.")
    if comments:
        sql.cache()[INBOX] = True


def _insert(sql: SqlTarget, consumer: str, ids: list[str]) -> list[str]:
    # Drivers count affected rows differently, so this call finds the rows it inserted by a random token.
    token, now = secrets.token_hex(16), _sql_datetime(datetime.now(UTC))
    rows = ", ".join(["(?, ?, ?, ?)"] * len(ids))
    ignore = "ON CONFLICT DO NOTHING" if sql.is_sqlite else "ON DUPLICATE KEY UPDATE consumer = consumer"
    insert = f"INSERT INTO {INBOX} (consumer, event_id, claim, seen_at) VALUES {rows} {ignore}"
    sql.execute(*_bind_texts(sql, insert, *(value for each in ids for value in (consumer, each, token, now))))
    listed = ", ".join("?" * len(ids))
    select = f"SELECT HEX(event_id) FROM {INBOX} WHERE consumer = ? AND claim = ? AND event_id IN ({listed})"
    found = sql.query(*_bind_texts(sql, select, consumer, token, *ids))
    return [unhexlify(digits).decode() for (digits,) in found]


def _bind_texts(sql: SqlTarget, statement: str, *texts: str) -> tuple[str, tuple[object, ...]]:
    """Bind text as hex digits. The connection's character set could turn two different ids into one."""
    if sql.is_sqlite:
        return statement, texts
    mark = f"CONVERT(UNHEX({sql.placeholder}) USING utf8mb4) COLLATE utf8mb4_0900_bin"
    return statement.replace("?", mark), tuple(text.encode().hex() for text in texts)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str | UUID) or not 0 < len(str(value)) <= _MAX_ID_LENGTH:
        raise InvalidEvent(
            f"{value!r:.60} cannot be an event id or a consumer. Use 1 to {_MAX_ID_LENGTH} characters."
        )
    return str(value)


def _sql_datetime(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
