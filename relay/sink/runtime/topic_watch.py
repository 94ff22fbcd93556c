"""Keeps a running sink's list of topics up to date."""

import logging
import time

from relay.kafka.admin import Admin
from relay.model.generation import schema_topic
from relay.sink.runtime import discovery
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings

log = logging.getLogger(__name__)

# How long a topic that a relay has named may take to show. After that it counts as deleted.
_LISTING_DELAY = 2.0


class TopicWatch:
    def __init__(self, admin: Admin, settings: SinkSettings, schemas: SchemaFollower | None) -> None:
        self._admin = admin
        self._settings = settings
        self._schemas = schemas
        self.known: dict[str, discovery.Topic] = {}
        # The `SchemaFollower.revision` whose tables are all among the known topics.
        self.revision = -1
        # Those that exist and describe any of its tables.
        self.schema_topics: set[str] = set()
        # By topic, its relay and whether its table has ended.
        self._tables: dict[str, tuple[str, bool]] = {}
        self._missing_since: dict[str, float] = {}

    def has_news(self) -> bool:
        """Reads on in the schema topics, and tells whether they call for a `refresh`."""
        if self._schemas is None:
            return False
        self._schemas.poll()
        return self._schemas.revision != self.revision

    def refresh(self) -> bool:
        """Returns whether the sink has to read afresh."""
        revision = self._schemas.revision if self._schemas else -1
        names = self._admin.names()
        known = discovery.describe(
            self._admin, [each for each in names if discovery.wanted(each, self._settings)]
        )
        for name in self.known.keys() - known.keys():
            log.warning("The topic %s has been deleted.", name)
        before, self.known = self.known, known
        if self._schemas is None:
            # The group tells of new partitions.
            return any(name not in known or known[name].id != each.id for name, each in before.items())
        self._schemas.follow(names)
        published = list(self._schemas.tables.items())
        tables = {name: (each.relay, bool(each.generation.ended)) for name, each in published}
        has_changed, self._tables = known != before or tables != self._tables, tables
        self.schema_topics = {schema_topic(relay) for relay, _ in tables.values()}.intersection(names)
        now = time.monotonic()
        missing = [name for name, (_, has_ended) in tables.items() if not has_ended and name not in known]
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        if all(now - since > _LISTING_DELAY for since in self._missing_since.values()):
            self.revision = revision
        return has_changed
