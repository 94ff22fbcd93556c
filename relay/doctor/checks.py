"""The result of one check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from relay.errors import RelayError
from relay.redact import redact


@dataclass(frozen=True)
class Check:
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    # None where the message has it, or nothing is wrong.
    fix: str | None = None


def ok(subject: str, message: str) -> Check:
    return Check("ok", subject, message)


def fault(subject: str, message: str, fix: str | None = None, *, fatal: bool = True) -> Check:
    return Check("problem" if fatal else "warning", subject, message, fix)


def guarded(subject: str, checks: Iterable[Check]) -> Iterator[Check]:
    """An error ends these checks as their last finding, and the others go on."""
    try:
        yield from checks
    except RelayError as error:
        yield fault(subject, redact(str(error)))
