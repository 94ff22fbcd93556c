"""Applies topics to a MySQL database. A handler needs only the names that are exported here."""

from relay.errors import BadRecord, Retry
from relay.sink.event import Event

__all__ = ["BadRecord", "Event", "Retry"]
