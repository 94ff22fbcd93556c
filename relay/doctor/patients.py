"""What each command needs in particular. Its own preflight checks do most of the work."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

from pymysql.constants import ER

from relay.cdc import inventory
from relay.cdc import preflight as capture
from relay.cdc.settings import Settings
from relay.cdc.source import ChangeSource
from relay.doctor.acls import Need, acl_command, relay_needs
from relay.doctor.checks import Check, fault, ok
from relay.doctor.grants import check_grants
from relay.errors import RelayError, Stop
from relay.kafka.names import client_name, is_legal_topic, position_topic
from relay.kafka.position import read_position
from relay.kafka.source import Source
from relay.kafka.topics import Topics
from relay.monitor.activity import Activity
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.mysql.session import Session
from relay.outbox import owner
from relay.outbox import preflight as outbox
from relay.outbox.gaps import LOCKS_GRANT
from relay.outbox.routing import Router
from relay.outbox.source import OutboxSource
from relay.records.generation import SCHEMA_TOPIC_PATTERN, schema_topic
from relay.sink import discovery
from relay.sink.catalog import Catalog
from relay.sink.preflight import refuse_own_outbox, refuse_own_source
from relay.sink.settings import Settings as SinkSettings

SINK_GRANTS = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER"
_RECENT_ADDRESSES = (
    "SELECT CAST(aggregate_type AS BINARY), CAST(IFNULL(topic, '') AS BINARY)"
    " FROM outbox ORDER BY id DESC LIMIT 1000"
)
_WRITING = ("Write", "Create")


class Patient(ABC):
    """The methods run in this order, and later ones use what earlier ones found."""

    kind: str

    @abstractmethod
    def check_database(self, database: Database) -> Iterator[Check]: ...

    @abstractmethod
    def needs(self, topics: Topics) -> list[Need]: ...

    def check_topics(self, topics: Topics) -> Iterator[Check]:
        return iter(())

    @abstractmethod
    def check_state(self, database: Database, topics: Topics) -> Iterator[Check]:
        """Runs only if nothing else is wrong."""

    def compacted_topics(self) -> list[str]:
        return []


@dataclass
class OutboxPatient(Patient):
    name: str
    router: Router
    transactions: bool
    kind = "outbox"
    _destinations: set[str] = field(default_factory=set)
    _owner: owner.Owner | None = None

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            [grants] = check_grants(session, database.name, dict(outbox.GRANTS.items()))
            yield grants
            yield from _check_locks(session)
        if grants.level != "ok":
            return
        with outbox.open_outbox(database) as session:
            yield ok("outbox", "Its tables are current, on the one server that takes writes.")
            self._destinations = {self.router.topic(*each) for each in session.rows(_RECENT_ADDRESSES)}
            # Asking for an owner that is not there would write one.
            if session.rows("SELECT 1 FROM outbox_owner"):
                self._owner = owner.require_owner(session, self.name)

    def needs(self, topics: Topics) -> list[Need]:
        pattern = _acl_pattern(self.router.topic(b"*", b""))
        known = sorted(filter(is_legal_topic, self._destinations))
        usual = [name for name in known if discovery.matches(name, [pattern])]
        return [
            *relay_needs(self.name, self.compacted_topics(), transactions=self.transactions),
            Need(
                "topic", pattern, _WRITING, usual or [self.router.topic(b"example", b"")], fatal=bool(usual)
            ),
            *(Need("topic", name, _WRITING, [name]) for name in known if name not in usual),
        ]

    def compacted_topics(self) -> list[str]:
        return [position_topic(self.name)]

    def check_state(self, database: Database, topics: Topics) -> Iterator[Check]:
        source = OutboxSource(database, self.router, 0, Activity(self.kind, self.name), drain=False)
        has_position = read_position(topics, self.name, self.kind) is not None
        if has_position and self._owner is None:
            raise Stop(f"The position of {self.name} belongs to another outbox. Choose another --name.")
        if not has_position and self._owner:
            # Its first step only reads, and stops if the position was lost.
            with closing(source.open(None, topics)) as batches:
                next(batches)
        yield _check_position(source, self.name, topics)


@dataclass
class CapturePatient(Patient):
    name: str
    settings: Settings
    transactions: bool
    kind = "cdc"
    _destinations: list[str] = field(default_factory=list)

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            selection = replace(self.settings.selection, ignore_case=inventory.ignores_case(session))
            tables = inventory.list_tables(session, selection)
            findings = capture.findings(session, tables, snapshot=self.settings.snapshots)
            if self.settings.snapshots:
                findings += inventory.keyless_findings(inventory.keyless_tables(session, selection, tables))
            kept = session.value("SELECT @@binlog_expire_logs_seconds")
        self._destinations = list(map(selection.topic, tables))
        yield from (fault("capture", each.problem, each.fix, fatal=each.fatal) for each in findings)
        if not any(each.fatal for each in findings):
            retention = f"{kept / 3600:g} hours" if kept else "as long as its host allows"
            yield ok("capture", f"{len(tables)} table(s) can be captured. Binlogs are kept {retention}.")
        if not tables and not selection.outbox_tables:
            fix = "Check --table, and grant SELECT on the tables."
            yield fault("capture", "This user sees no table to capture.", fix, fatal=False)

    def needs(self, topics: Topics) -> list[Need]:
        selection = self.settings.selection
        needs = relay_needs(self.name, self.compacted_topics(), transactions=self.transactions)
        names = self._destinations or [selection.topic((selection.database, "example"))]
        for prefix in sorted({name.rpartition(".")[0] + "." for name in names}):
            needs.append(Need("topic", f"{prefix}*", _WRITING, [n for n in names if n.startswith(prefix)]))
        if selection.outbox_tables:
            routed = [Router().topic(b"example", b"")]
            needs.append(Need("topic", Router().topic(b"*", b""), _WRITING, routed, fatal=False))
        return needs

    def compacted_topics(self) -> list[str]:
        return [position_topic(self.name), schema_topic(self.name)]

    def check_state(self, database: Database, topics: Topics) -> Iterator[Check]:
        activity = Activity(self.kind, self.name)
        source = ChangeSource(database, self.settings, activity, drain=False, transactional=self.transactions)
        yield _check_position(source, self.name, topics)


@dataclass
class SinkPatient(Patient):
    settings: SinkSettings
    is_mirror: bool
    kind = "sink"
    _visible: list[str] = field(default_factory=list)

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            yield from check_grants(session, database.name, {None: SINK_GRANTS})
            outbox.require_writable(session)

    def needs(self, topics: Topics) -> list[Need]:
        self._visible = discovery.topic_names(topics)
        group, letter_topic = self.settings.group, self.settings.letter_topic
        return [
            Need("group", group, ("Read",), [group]),
            Need("topic", letter_topic, _WRITING, [letter_topic]),
            *map(self._reading, self.settings.patterns),
            *(Need("topic", name, ("Read",), [name]) for name in self._schema_topics()),
        ]

    def check_state(self, database: Database, topics: Topics) -> Iterator[Check]:
        catalog = Catalog(topics.cluster, lambda topic: discovery.wanted(topic, self.settings))
        with closing(catalog), database.connect() as session:
            catalog.follow(self._visible)
            catalog.catch_up(topics)
            for published in catalog.tables.values():
                refuse_own_source(session, published, catalog.servers(published.relay))
            refuse_own_outbox(session, self.settings)
        yield ok("sink", "Nothing shows that its records come from this database.")

    def check_topics(self, topics: Topics) -> Iterator[Check]:
        # Kafka lists no topic that the client may not describe, so absence and denial look alike.
        for pattern in self.settings.patterns:
            if names := (need := self._reading(pattern)).names:
                yield ok("topics", f"{pattern} matches {len(names)} topic(s).")
            else:
                message = f"{pattern} matches no topic. Correct it, start its relay, or allow reading it."
                yield fault("topics", message, acl_command(topics, need, need.operations), fatal=False)
        if self.is_mirror and not self._schema_topics():
            need = Need("topic", client_name("*"), ("Read",), [])
            message = (
                "A mirror needs the schema topic of `relay cdc`. Start that, or allow reading the topic."
            )
            yield fault("topics", message, acl_command(topics, need, need.operations), fatal=False)

    def _reading(self, pattern: str) -> Need:
        alone = replace(self.settings, patterns=(pattern,))
        names = [name for name in self._visible if discovery.wanted(name, alone)]
        return Need("topic", _acl_pattern(pattern), ("Read",), names)

    def _schema_topics(self) -> list[str]:
        return [name for name in self._visible if discovery.matches(name, [SCHEMA_TOPIC_PATTERN])]


def has_no_outbox(database: Database) -> bool:
    try:
        with database.connect() as session:
            session.execute("SELECT 1 FROM outbox LIMIT 0")
    except RelayError as error:
        return isinstance(error, Refused) and error.code == ER.NO_SUCH_TABLE
    return False


def _check_position(source: Source, name: str, topics: Topics) -> Check:
    if (stored := read_position(topics, name, source.kind)) is None:
        return ok("position", f"{name} has none yet.")
    source.check(stored.position)
    return ok("position", f"{name} can go on from its position.")


def _check_locks(session: Session) -> Iterator[Check]:
    try:
        session.execute("SELECT 1 FROM performance_schema.metadata_locks LIMIT 0")
    except Refused:
        user = outbox.quote_account(session.value("SELECT CURRENT_USER()"))
        message = "If the outbox is never idle, the relay cannot close the gaps that rollbacks leave."
        yield fault("grants", message, f"{LOCKS_GRANT} TO {user};", fatal=False)


def _acl_pattern(glob: str) -> str:
    return re.sub(r"[*?[].*", "*", glob)
