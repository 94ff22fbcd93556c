"""What `doctor` runs for one command: the lists in that command's preflight.py, and probes of its rights."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from relay.core.checks import Check, fault, ok
from relay.doctor.acls import Need
from relay.kafka.admin import Admin
from relay.mysql.database import Database
from relay.publish.election import member_id, members, shared_settings
from relay.publish.position import read_position
from relay.publish.source import Source


class CheckSuite(ABC):
    """The methods run in this order, and use what earlier ones found. A RelayError counts as a problem."""

    kind: str

    def check_registry(self) -> Iterator[Check]:
        """Runs with or without MySQL and Kafka."""
        return iter(())

    def read_history(self, admin: Admin) -> None:
        """Reads what earlier runs left in Kafka, where that decides what the database must be like."""
        return

    @abstractmethod
    def check_database(self, database: Database) -> Iterator[Check]:
        """Runs if MySQL answers, with or without Kafka."""

    @abstractmethod
    def needs(self, admin: Admin) -> list[Need]:
        """The ACLs to probe. This and `check_topics` run if Kafka answers, with or without MySQL."""

    def check_topics(self, admin: Admin) -> Iterator[Check]:
        return iter(())

    @abstractmethod
    def check_state(self, database: Database, admin: Admin) -> Iterator[Check]:
        """Runs only if nothing else is wrong."""

    def compacted_topics(self) -> list[str]:
        return []


def check_position(source: Source, name: str, admin: Admin, *, transactions: bool) -> Iterator[Check]:
    if (stored := read_position(admin, name, source.kind)) is None:
        yield ok("position", f"{name} has none yet.")
        return
    source.check(stored.position)
    yield ok("position", f"{name} can go on from its position.")
    ours = member_id(shared_settings(source.settings, exactly_once=transactions))
    if any(member.client_id != ours for member in members(admin, name)):
        fix = "Stop it before you start this one, or choose another --name."
        yield fault("position", f"{name} is running with other settings.", fix, fatal=False)
