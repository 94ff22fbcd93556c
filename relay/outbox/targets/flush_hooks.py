"""Writing after a session's changes, also when the caller is one of that flush's own hooks.

Session events cannot do this. None fires when a flush ends without work, which would lose a held event,
or when a `before_flush` hook raises, which would double it on the next try. So a held write is tied to
the one flush that it came from, and ends with it.
"""

import inspect
from collections.abc import Callable

from sqlalchemy.orm import Session, UOWTransaction

from relay.outbox.refusals import InvalidTarget

_HELD = "relay.outbox.held"


class _FlushWithEvents(UOWTransaction):
    @property
    def has_work(self) -> bool:
        return True

    def finalize_flush_changes(self) -> None:
        _release(self)
        super().finalize_flush_changes()


def after_flushing(session: Session, write: Callable[[], None]) -> None:
    if not session._flushing:
        session.flush()
        write()
        return
    flush = _running_flush(session)
    flush.attributes.setdefault(_HELD, []).append(write)
    changes_are_written = hasattr(flush, "transaction") and not session._warn_on_events
    if changes_are_written:
        _release(flush)
    else:
        flush.__class__ = _FlushWithEvents


def _release(flush: UOWTransaction) -> None:
    for write in flush.attributes.pop(_HELD, ()):
        write()


def _running_flush(session: Session) -> UOWTransaction:
    # SQLAlchemy keeps it in a local variable and nowhere else.
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "_flush":
            flush = frame.f_locals.get("flush_context")
            if isinstance(flush, UOWTransaction) and flush.session is session:
                return flush
    raise InvalidTarget(
        "The session is in a flush that this call is no part of. "
        "Give each thread or task its own session, and await one call at a time."
    )
