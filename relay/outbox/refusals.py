"""What `enqueue` raises. A driver's own errors pass through, so that retries on a deadlock still work."""

from relay.core.errors import BadInput, BadRecord


class InvalidEvent(BadRecord, ValueError):
    """The event cannot be stored or published as it is."""


class InvalidTarget(BadInput):
    """The session or connection cannot take an event. The message says why."""


class NoTransaction(InvalidTarget):
    """The event would not commit together with the change that it describes."""


class NotAwaited(BadInput, RuntimeError):
    """The transaction tried to commit, but an `enqueue` in it had not been awaited."""
