"""The result of one check."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Literal

from relay.core.errors import RelayError
from relay.core.redact import redact

_MOST_WARNINGS = 10_000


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


def warnings_of(subject: str, check: Callable[[], None]) -> list[Check]:
    """Runs one of a command's own checks, and gives what it would log."""
    logger, logged = logging.getLogger("relay"), BufferingHandler(_MOST_WARNINGS)
    logger.addHandler(logged)
    try:
        check()
    finally:
        logger.removeHandler(logged)
    return [fault(subject, record.getMessage(), fatal=False) for record in logged.buffer]
