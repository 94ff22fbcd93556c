"""What `enqueue` raises. A driver's own errors pass through, so that retries on a deadlock still work."""

from relay.core.errors import BadInput, BadRecord


class InvalidEvent(BadRecord, ValueError):
    """The event cannot be stored or published as it is."""


class InvalidTarget(BadInput):
    """The target does not lead to one outbox."""


class NoTransaction(InvalidTarget):
    """The event would not commit together with the change that it tells of."""


class NotAwaited(BadInput, RuntimeError):
    """A commit came while an `enqueue` still waited for its `await`."""
