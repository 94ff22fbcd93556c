"""How large an event may be. The limit is stored once, as the default of the outbox's `max_size`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from relay.core.errors import BadInput
from relay.outbox import names


def limits_query(schema_sql: str = "DATABASE()") -> str:
    return (
        "SELECT (SELECT column_default FROM information_schema.columns"
        f" WHERE table_schema = {schema_sql} AND table_name = '{names.OUTBOX}'"
        " AND column_name = 'max_size') AS event_bytes, @@max_allowed_packet AS packet_bytes"
    )


class Limits(NamedTuple):
    event_bytes: int | None  # None where there is no outbox
    packet_bytes: int

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Limits":
        """Read the row returned by `limits_query`."""
        event_bytes, packet_bytes = row
        return cls(None if event_bytes is None else int(event_bytes), int(packet_bytes))


def check_max_event_bytes(limit: int) -> None:
    if not names.LOWEST_MAX_EVENT_BYTES <= limit <= names.HIGHEST_MAX_EVENT_BYTES:
        raise BadInput(
            f"The size limit of an event cannot be {limit:,} bytes. Choose one from "
            f"{names.LOWEST_MAX_EVENT_BYTES:,} to {names.HIGHEST_MAX_EVENT_BYTES:,}."
        )
