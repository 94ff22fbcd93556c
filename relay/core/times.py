"""Reads durations and times as people write them."""

import re
from datetime import UTC, datetime

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_DURATION = 100 * 365 * 86400


def duration(text: str) -> float:
    """Seconds, from a number and a unit."""
    if text.strip() == "0":
        return 0.0
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*", text.lower(), re.ASCII)
    if match is None:
        raise ValueError(
            f"{text!r} is not a duration. Write a number and a unit, as in 500ms, 30s, 12h or 7d."
        )
    if (seconds := float(match[1]) * _SECONDS[match[2]]) > _LONGEST_DURATION:
        raise ValueError(f"{text!r} is longer than 100 years. Choose a shorter duration.")
    return seconds


def time(text: str) -> datetime:
    """An ISO 8601 time, in UTC unless it has an offset."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not an ISO 8601 time. Write it as 2024-05-01T10:00:00Z.") from None
