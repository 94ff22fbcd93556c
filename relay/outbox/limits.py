"""How large an event may be. The limit is stored once, in the outbox's CHECK."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from relay.errors import BadInput
from relay.outbox import names


def limits_query(schema_sql: str = "DATABASE()") -> str:
    return (
        "SELECT (SELECT check_clause FROM information_schema.check_constraints"
        f" WHERE constraint_schema = {schema_sql} AND constraint_name = '{names.SIZE_CHECK}') AS size_check,"
        " @@max_allowed_packet AS packet_bytes"
    )


class Limits(NamedTuple):
    event_bytes: int | None  # None where the table has no such CHECK
    packet_bytes: int

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Limits":
        """Read the answer to `limits_query`."""
        clause, packet_bytes = row
        number = re.search(r"<= (\d+)", str(clause))
        return cls(int(number[1]) if number else None, int(packet_bytes))


def check_max_event_bytes(limit: int) -> None:
    if not names.LOWEST_MAX_EVENT_BYTES <= limit <= names.HIGHEST_MAX_EVENT_BYTES:
        raise BadInput(
            f"The size limit of an event cannot be {limit:,} bytes. Choose one from "
            f"{names.LOWEST_MAX_EVENT_BYTES:,} to {names.HIGHEST_MAX_EVENT_BYTES:,}."
        )
