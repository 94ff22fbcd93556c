"""Finds where a record that Kafka rejects came from, and what gets the relay past it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from relay.binlog.position import FileOffset
from relay.cdc.settings import CaptureSettings
from relay.core import advice
from relay.core.errors import RelayError
from relay.kafka.cluster import LARGEST_RECORD
from relay.kafka.records import Rejected
from relay.model.schema import TableName
from relay.mysql.session import Session, quote


@dataclass(frozen=True)
class RejectedRow:
    table: TableName
    # Of its change. None for a snapshot's row.
    place: FileOffset | None
    message: str
    # False where the snapshot that follows a skip would meet the same row.
    is_skippable: bool


def topic_fix(rejected: Rejected) -> str:
    if rejected.over_topic_limit:
        widen = advice.command("topics alter", rejected.topic, config=f"max.message.bytes={LARGEST_RECORD}")
        return f"To raise the topic's limit, run {widen}."
    if _is_too_large(rejected):
        return f"The relay sends no record of more than {LARGEST_RECORD >> 20} MiB."
    return f"Change the settings of {rejected.topic} so that it takes the record."


def rejected_row(
    session: Session,
    settings: CaptureSettings,
    rejected: Rejected,
    read: Callable[[bytes], Any] = orjson.loads,
) -> RejectedRow | None:
    """None if the record is no table's change, as an outbox event is not. `read` parses a key or a value."""
    try:
        record, key = read(rejected.value or b""), read(rejected.key) if rejected.key else {}
        source = record["source"]
        table = settings.selection.fold((source["db"], source["table"]))
        place = None if record["op"] == "r" else FileOffset(source["file"], source["pos"])
        cells = [cell for side in ("before", "after") for cell in (record[side] or {}).items()]
        size, widest = max(((len(orjson.dumps(value)), name) for name, value in cells), default=(0, ""))
    except (ValueError, KeyError, TypeError, AttributeError, RelayError):
        return None
    if settings.selection.topic(table) != rejected.topic:
        return None
    name = ".".join(table)
    # Errors reach logs and the status topic, and a key other than a number may be personal data.
    is_numbered = key and all(isinstance(part, int) for part in key.values())
    row = f"the row {orjson.dumps(key).decode()}" if is_numbered else "a row"
    message = f"{rejected} It is {row} of {name}. {topic_fix(rejected)}"
    if _is_too_large(rejected) and widest not in key:
        message += f" Or leave its largest column out: {advice.again(exclude_column=[f'{name}.{widest}'])}."
    is_skippable = not settings.snapshots or (
        _is_too_large(rejected) and not _is_still_large(session, table, key, widest, size)
    )
    if _is_too_large(rejected) and not (place and is_skippable):
        message += " Or make the row smaller, and start the relay again."
    return RejectedRow(table, place, message, is_skippable)


def _is_too_large(rejected: Rejected) -> bool:
    return (
        rejected.over_topic_limit or len(rejected.key or b"") + len(rejected.value or b"") >= LARGEST_RECORD
    )


def _is_still_large(session: Session, table: TableName, key: dict[str, Any], column: str, size: int) -> bool:
    with suppress(RelayError):
        literal = session.connection.escape
        where = " AND ".join(f"{quote(name)} = {literal(value)}" for name, value in key.items())
        now = session.value(f"SELECT LENGTH({quote(column)}) FROM {quote(*table)} WHERE {where or 'FALSE'}")
        # Bytes and escapes take more room in a record than in MySQL.
        return 2 * (now or 0) > size
    return True
