"""Applies topics to a MySQL database. A handler needs only the names that are exported here."""

from relay.core.errors import BadRecord, Retry
from relay.sink.handlers.event import Event

__all__ = ["BadRecord", "Event", "Retry"]
