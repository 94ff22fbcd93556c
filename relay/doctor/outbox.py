"""What `relay outbox` needs."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from pymysql.constants import ER

from relay.core.activity import Activity
from relay.core.checks import Check, fault
from relay.core.errors import RelayError, Stop
from relay.core.kafka_names import is_legal_topic, position_topic
from relay.doctor.acls import WRITING, Need, acl_pattern, relay_needs
from relay.doctor.grants import check_grants
from relay.doctor.suite import CheckSuite, check_position
from relay.kafka.admin import Admin
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.mysql.metadata_locks import LocksHidden, require_complete_list
from relay.mysql.session import Session
from relay.poller.preflight import GRANTS, check_outbox
from relay.poller.routing import Router
from relay.poller.source import OutboxSource
from relay.publish.position import read_position
from relay.sink.runtime import discovery

_RECENT_ADDRESSES = (
    "SELECT CAST(aggregate_type AS BINARY), CAST(IFNULL(topic, '') AS BINARY)"
    " FROM outbox ORDER BY id DESC LIMIT 1000"
)


@dataclass
class OutboxChecks(CheckSuite):
    name: str
    router: Router
    transactions: bool
    kind = "outbox"
    _destinations: set[str] = field(default_factory=set)
    _has_owner: bool = False

    def check_database(self, database: Database) -> Iterator[Check]:
        with database.connect() as session:
            [grants] = check_grants(session, database.name, dict(GRANTS.items()))
            yield grants
            yield from _check_locks(session)
            if grants.is_fatal:
                return
            # If the tables are missing or differ, the list says so.
            with suppress(Refused):
                self._destinations = {self.router.topic(*each) for each in session.rows(_RECENT_ADDRESSES)}
                self._has_owner = bool(session.rows("SELECT 1 FROM outbox_owner"))
        yield from check_outbox(database, self.name)

    def needs(self, admin: Admin) -> list[Need]:
        pattern = acl_pattern(self.router.topic(b"*", b""))
        known = sorted(filter(is_legal_topic, self._destinations))
        usual = [name for name in known if discovery.matches(name, [pattern])]
        return [
            *relay_needs(self.name, self.compacted_topics(), transactions=self.transactions),
            Need("topic", pattern, WRITING, usual or [self.router.topic(b"example", b"")], fatal=bool(usual)),
            *(Need("topic", name, WRITING, [name]) for name in known if name not in usual),
            # Only for `relay resume`, which looks for the last published event.
            Need("topic", pattern, ("Read",), usual, fatal=False),
        ]

    def compacted_topics(self) -> list[str]:
        return [position_topic(self.name)]

    def check_state(self, database: Database, admin: Admin) -> Iterator[Check]:
        source = OutboxSource(database, self.router, 0, Activity(self.kind, self.name), drain=False)
        has_position = read_position(admin, self.name, self.kind) is not None
        if has_position and not self._has_owner:
            raise Stop(f"The position of {self.name} belongs to another outbox. Choose another --name.")
        if not has_position and self._has_owner:
            # Its first step only reads, and stops if the position was lost.
            with closing(source.open(None, admin)) as batches:
                next(batches)
        yield from check_position(source, self.name, admin, transactions=self.transactions)


def has_no_outbox(database: Database) -> bool:
    try:
        with database.connect() as session:
            session.execute("SELECT 1 FROM outbox LIMIT 0")
    except RelayError as error:
        return isinstance(error, Refused) and error.code == ER.NO_SUCH_TABLE
    return False


def _check_locks(session: Session) -> Iterator[Check]:
    try:
        require_complete_list(session)
    except LocksHidden as hidden:
        message = "If the outbox is never idle, the relay cannot close the gaps that rollbacks leave."
        yield fault("grants", f"{message} {hidden.cause}", hidden.fix, fatal=False)
