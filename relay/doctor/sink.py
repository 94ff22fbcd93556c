"""What `relay sink` needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from relay.core.checks import Check, fault, ok
from relay.core.counts import counted
from relay.core.kafka_names import client_name
from relay.doctor.acls import WRITING, Need, acl_command, acl_pattern
from relay.doctor.grants import check_grants, check_optional_grants
from relay.doctor.suite import CheckSuite
from relay.kafka.admin import Admin
from relay.model.generation import SCHEMA_TOPIC_PATTERN
from relay.mysql.database import Database
from relay.mysql.server import require_mysql_8
from relay.poller.preflight import require_writable
from relay.sink.runtime import discovery
from relay.sink.runtime.assembly import Destination, SinkParts, assembled
from relay.sink.runtime.preflight import OLDEST_MYSQL, check_sink
from relay.sink.settings import SinkSettings

_GRANTS = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER"


@dataclass
class SinkChecks(CheckSuite):
    settings: SinkSettings
    destination: Destination
    kind = "sink"
    _visible: list[str] = field(default_factory=list)

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            require_mysql_8(session, OLDEST_MYSQL)
            yield from check_grants(session, database.name, {None: _GRANTS})
            require_writable(session)

    def needs(self, admin: Admin) -> list[Need]:
        self._visible = admin.names()
        group, dead_letter_topic = self.settings.group, self.settings.dead_letter_topic_name
        reading = list(map(self._reading, self.settings.patterns))
        return [
            Need("group", group, ("Read",), [group]),
            Need("topic", dead_letter_topic, WRITING, [dead_letter_topic]),
            *reading,
            # Without it the sink runs, but has to take every topic for compacted.
            *(replace(each, operations=("DescribeConfigs",), fatal=False) for each in reading),
            *(Need("topic", name, ("Read",), [name]) for name in self._schema_topics()),
        ]

    def check_state(self, database: Database, admin: Admin) -> Iterator[Check]:
        with assembled(database, admin, self.settings, self.destination) as sink:
            yield from check_sink(sink)
            if self.destination is None:
                yield from _check_mirror_grants(sink, database.name)

    def check_topics(self, admin: Admin) -> Iterator[Check]:
        # Stops at brokers without topic ids.
        discovery.describe(admin, [name for name in self._visible if discovery.wanted(name, self.settings)])
        # Kafka lists no topic that the client may not describe, so absence and denial look alike.
        for pattern in self.settings.patterns:
            if names := (need := self._reading(pattern)).names:
                yield ok("topics", f"{pattern} matches {counted(len(names), 'topic')}.")
            else:
                message = f"{pattern} matches no topic. Correct it, start its relay, or allow reading it."
                fix = acl_command(admin, need, ("Read", "DescribeConfigs"))
                yield fault("topics", message, fix, fatal=False)
        if self.destination is None and not self._schema_topics():
            need = Need("topic", client_name("*"), ("Read",), [])
            message = (
                "A mirror needs the schema topic of `relay cdc`. Start that, or allow reading the topic."
            )
            yield fault("topics", message, acl_command(admin, need, need.operations), fatal=False)

    def _reading(self, pattern: str) -> Need:
        alone = replace(self.settings, patterns=(pattern,))
        names = [name for name in self._visible if discovery.wanted(name, alone)]
        return Need("topic", acl_pattern(pattern), ("Read",), names)

    def _schema_topics(self) -> list[str]:
        return [name for name in self._visible if discovery.matches(name, [SCHEMA_TOPIC_PATTERN])]


def _check_mirror_grants(sink: SinkParts, database: str) -> Iterator[Check]:
    session = sink.target.session
    sources = {each.generation.database for each in sink.schemas.tables.values()}
    has_views = any(view.database in sources for view in sink.schemas.views.values())
    if has_views and "*" not in sink.settings.mirror_options.excluded_views:
        loss = "The mirror will lack the source's views."
        yield from check_optional_grants(session, database, {None: "CREATE VIEW"}, loss)
    loss = "The sink cannot name a connection that blocks a table."
    needs: dict[str | None, str] = {"metadata_locks": "SELECT", "threads": "SELECT"}
    yield from check_optional_grants(session, "performance_schema", needs, loss)
