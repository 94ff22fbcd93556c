"""What `relay cdc` needs."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from logging.handlers import BufferingHandler

from relay.binlog.position import position_at
from relay.cdc import inventory, preflight
from relay.cdc.cascades.foreign_keys import read_cascades
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.generations.schema_topics import read_schema_topic, require_sole_writer
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.cdc.source import ChangeSource
from relay.core.activity import Activity
from relay.core.checks import Check, fault, guarded, ok
from relay.core.counts import counted
from relay.core.kafka_names import position_topic
from relay.doctor.acls import WRITING, Need, acl_pattern, relay_needs
from relay.doctor.grants import check_optional_grants
from relay.doctor.suite import CheckSuite, check_position
from relay.kafka.admin import Admin
from relay.model.generation import SchemaTopic, schema_topic
from relay.mysql.catalog import databases, ignores_case, views
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.publish.position import read_position

_MOST_WARNINGS = 10_000


@dataclass
class CaptureChecks(CheckSuite):
    name: str
    settings: CaptureSettings
    transactions: bool
    kind = "cdc"
    _destinations: list[str] = field(default_factory=list)
    _is_first_run: bool = True
    _schema_topic: SchemaTopic = field(default_factory=lambda: SchemaTopic(""))

    def read_history(self, admin: Admin) -> None:
        self._schema_topic = read_schema_topic(admin, self.name, settled=True)
        self._is_first_run = not self._schema_topic.servers

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            selection = replace(self.settings.selection, ignore_case=ignores_case(session))
            settings = replace(self.settings, selection=selection)
            tables = inventory.list_tables(session, selection)
            self._destinations = list(map(selection.topic, tables))
            checks = [
                *guarded("MySQL", preflight.check_server(session, settings)),
                *_with_logged_warnings(guarded("MySQL", self._check_selection(session, settings))),
            ]
            yield from checks
            kept = session.value("SELECT @@binlog_expire_logs_seconds")
        if not any(each.is_fatal for each in checks):
            retention = f"{kept / 3600:g} hours" if kept else "as long as its host allows"
            yield ok(
                "capture", f"{counted(len(tables), 'table')} can be captured. Binlogs are kept {retention}."
            )
        if not tables and not selection.outbox_tables:
            fix = "Check --table, and grant SELECT on the tables."
            yield fault("capture", "This user sees no table to capture.", fix, fatal=False)

    def _check_selection(self, session: Session, settings: CaptureSettings) -> Iterator[Check]:
        selection = settings.selection
        exclusions = Exclusions(self._schema_topic, selection, settings.privacy)
        yield from preflight.check_selection(session, settings, exclusions, first_run=self._is_first_run)
        # The rest are steps of the relay's own work that only read, so they can be tried in advance.
        if exclusions.are_in_force:
            exclusions.preview(inventory.list_columns(session, selection))
        if settings.follows_cascades:
            read_cascades(session, selection)
        if settings.start_at and self._is_first_run:
            position_at(session, settings.start_at)
        if settings.format == "json":
            found = map(selection.fold, views(session, list(filter(selection.may_want, databases(session)))))
            for database in sorted({name[0] for name in found if selection.captures(name)}):
                loss = f"A mirror will lack the views of {database}."
                yield from check_optional_grants(session, database, {None: "SHOW VIEW"}, loss)

    def needs(self, admin: Admin) -> list[Need]:
        selection = self.settings.selection
        needs = relay_needs(self.name, self.compacted_topics(), transactions=self.transactions)
        names = self._destinations or [selection.topic((selection.database, "example"))]
        if transactions := self.settings.table_shapes.transaction_topic:
            names = [*names, transactions]
        by_pattern: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            # A route may give a name that has no prefix.
            by_pattern.setdefault(f"{name.rpartition('.')[0]}.*" if "." in name else name, []).append(name)
        for pattern, written in sorted(by_pattern.items()):
            needs.append(Need("topic", pattern, WRITING, written))
            # Only to see whether another relay writes a topic that it takes.
            needs.append(Need("topic", pattern, ("Read",), written, fatal=False))
        if selection.outbox_tables:
            router = self.settings.router()
            pattern, example = acl_pattern(router.topic(b"*", b"")), router.topic(b"example", b"")
            needs.append(Need("topic", pattern, WRITING, [example], fatal=False))
        return needs

    def compacted_topics(self) -> list[str]:
        return [position_topic(self.name), schema_topic(self.name)]

    def check_state(self, database: Database, admin: Admin) -> Iterator[Check]:
        activity = Activity(self.kind, self.name)
        source = ChangeSource(database, self.settings, activity, drain=False, transactional=self.transactions)
        # The position first: a live relay may write to both topics in between.
        stored = read_position(admin, self.name, self.kind)
        position = CapturePosition.decode(stored.position if stored else None)
        preflight.require_stored_state(self.name, position, read_schema_topic(admin, self.name))
        require_sole_writer(admin, self.name, self._destinations)
        yield from check_position(source, self.name, admin, transactions=self.transactions)


def _with_logged_warnings(checks: Iterable[Check]) -> list[Check]:
    """Adds what the checks log as they run, which is how `Exclusions` warns."""
    logger, logged = logging.getLogger("relay"), BufferingHandler(_MOST_WARNINGS)
    logger.addHandler(logged)
    try:
        found = list(checks)
    finally:
        logger.removeHandler(logged)
    return [*found, *(fault("capture", record.getMessage(), fatal=False) for record in logged.buffer)]
