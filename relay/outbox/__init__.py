"""The transactional outbox.

The relay's own process imports this package, so it loads neither a Kafka client nor an ORM.
"""

from relay.outbox.api import enqueue, enqueue_many
from relay.outbox.event import Event
from relay.outbox.refusals import InvalidEvent, InvalidTarget, NotAwaited, NoTransaction
from relay.outbox.targets import enable_flush_hooks

__all__ = [
    "Event",
    "InvalidEvent",
    "InvalidTarget",
    "NoTransaction",
    "NotAwaited",
    "enable_flush_hooks",
    "enqueue",
    "enqueue_many",
]
