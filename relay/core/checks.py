"""The result of one check, and the two ways to run a list of checks.

Each command declares its lists in its preflight.py, as generators that only read. A check yields its result,
or raises a RelayError, which ends its list. A start runs a list with `enforce`, and `doctor` with `guarded`.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from relay.core.errors import RelayError, Stop
from relay.core.redact import redact

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    # SQL that ends in a semicolon, a command or a sentence. None if the message has it, or nothing is wrong.
    fix: str | None = None

    @property
    def is_fatal(self) -> bool:
        return self.level == "problem"

    def __str__(self) -> str:
        if self.fix is None:
            return self.message
        return f"{self.message} {'Run: ' if self.fix.endswith(';') else ''}{self.fix}"


def ok(subject: str, message: str) -> Check:
    return Check("ok", subject, message)


def fault(subject: str, message: str, fix: str | None = None, *, fatal: bool = True) -> Check:
    return Check("problem" if fatal else "warning", subject, message, fix)


def enforce(checks: Iterable[Check], *, heading: str = "", place: str = "") -> None:
    """Raises one Stop with all the problems, after the heading. Otherwise logs the warnings, after the place.

    An error that ends the list is raised as it is, unless a problem before it may be its cause.
    """
    found: list[Check] = []
    try:
        found.extend(checks)
    finally:
        if problems := [str(each) for each in found if each.is_fatal]:
            if len(problems) > 1:
                problems = [f"({number}) {text}" for number, text in enumerate(problems, 1)]
            raise Stop(" ".join([heading, *problems]).lstrip())
        for each in found:
            if each.level == "warning":
                log.warning("%s", f"{place}: {each}" if place else each)


def guarded(subject: str, checks: Iterable[Check]) -> Iterator[Check]:
    """Yields every result. An error that ends the list becomes its last problem."""
    try:
        yield from checks
    except RelayError as error:
        yield fault(subject, redact(str(error)))
