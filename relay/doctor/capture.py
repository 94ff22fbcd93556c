"""What `relay cdc` needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from relay.binlog.position import position_at
from relay.cdc import inventory
from relay.cdc import preflight as capture
from relay.cdc.cascades.reach import read_cascades
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.generations.schema_topics import read_schema_topic, require_sole_writer
from relay.cdc.opening import require_both_topics
from relay.cdc.position import CapturePosition
from relay.cdc.selection import Selection
from relay.cdc.settings import CaptureSettings
from relay.cdc.source import ChangeSource
from relay.core.activity import Activity
from relay.core.counts import counted
from relay.core.kafka_names import position_topic
from relay.doctor.acls import WRITING, Need, acl_pattern, relay_needs
from relay.doctor.checks import Check, fault, ok, warnings_of
from relay.doctor.suite import CheckSuite, check_position
from relay.kafka.topics import Admin
from relay.model.generation import SchemaTopic, schema_topic
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.publish.position import read_position


@dataclass
class CapturePatient(CheckSuite):
    name: str
    settings: CaptureSettings
    transactions: bool
    kind = "cdc"
    _destinations: list[str] = field(default_factory=list)
    _is_first_run: bool = True
    _registry: SchemaTopic = field(default_factory=lambda: SchemaTopic(""))

    def recall(self, topics: Admin) -> None:
        self._registry = read_schema_topic(topics, self.name, settled=True)
        self._is_first_run = not self._registry.servers

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            selection = replace(self.settings.selection, ignore_case=inventory.ignores_case(session))
            tables = inventory.list_tables(session, selection)
            findings = capture.findings(session, tables, self.settings)
            if self.settings.snapshots:
                keyless = inventory.keyless_findings(inventory.keyless_tables(session, selection, tables))
                # A table that was created under capture has needed no snapshot so far.
                findings += [replace(each, fatal=self._is_first_run) for each in keyless]
            kept = session.value("SELECT @@binlog_expire_logs_seconds")
            self._destinations = list(map(selection.topic, tables))
            yield from (fault("capture", each.problem, each.fix, fatal=each.fatal) for each in findings)
            yield from warnings_of("capture", lambda: self._check_patterns(session, selection))
            inventory.check_outbox_tables(session, selection)
            if self.settings.follows_cascades:
                read_cascades(session, selection, selection.captures)
            if self.settings.start_at and self._is_first_run:
                position_at(session, self.settings.start_at)
        if not any(each.fatal for each in findings):
            retention = f"{kept / 3600:g} hours" if kept else "as long as its host allows"
            yield ok(
                "capture", f"{counted(len(tables), 'table')} can be captured. Binlogs are kept {retention}."
            )
        if not tables and not selection.outbox_tables:
            fix = "Check --table, and grant SELECT on the tables."
            yield fault("capture", "This user sees no table to capture.", fix, fatal=False)

    def _check_patterns(self, session: Session, selection: Selection) -> None:
        inventory.check_patterns(session, selection)
        exclusions = Exclusions(self._registry, selection)
        if exclusions.are_in_force:
            catalog = inventory.list_columns(session, selection)
            exclusions.review(catalog)
            exclusions.preview(catalog)

    def needs(self, topics: Admin) -> list[Need]:
        selection = self.settings.selection
        needs = relay_needs(self.name, self.compacted_topics(), transactions=self.transactions)
        names = self._destinations or [selection.topic((selection.database, "example"))]
        for prefix in sorted({name.rpartition(".")[0] + "." for name in names}):
            written = [name for name in names if name.startswith(prefix)]
            needs.append(Need("topic", f"{prefix}*", WRITING, written))
            # Only to see whether another relay writes a topic that it takes.
            needs.append(Need("topic", f"{prefix}*", ("Read",), written, fatal=False))
        if selection.outbox_tables:
            router = self.settings.router()
            pattern, example = acl_pattern(router.topic(b"*", b"")), router.topic(b"example", b"")
            needs.append(Need("topic", pattern, WRITING, [example], fatal=False))
        return needs

    def compacted_topics(self) -> list[str]:
        return [position_topic(self.name), schema_topic(self.name)]

    def check_state(self, database: Database, topics: Admin) -> Iterator[Check]:
        activity = Activity(self.kind, self.name)
        source = ChangeSource(database, self.settings, activity, drain=False, transactional=self.transactions)
        # The position first: a live relay may write to both topics in between.
        stored = read_position(topics, self.name, self.kind)
        position = CapturePosition.decode(stored.position if stored else None)
        require_both_topics(self.name, position, read_schema_topic(topics, self.name))
        require_sole_writer(topics, self.name, self._destinations)
        yield from check_position(source, self.name, topics, transactions=self.transactions)
