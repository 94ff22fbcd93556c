"""Runs the checks in order, and leaves out those that an earlier problem would only repeat."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress

from relay.core.checks import Check, guarded
from relay.core.errors import RelayError
from relay.doctor.acls import check_acls, common_needs
from relay.doctor.servers import check_kafka, check_mysql, check_replication
from relay.doctor.suite import CheckSuite
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.topic_admin import check_compaction
from relay.mysql.database import Database
from relay.publish.loop import Publishing

# A check, and the command that it is for. None stands for all.
Entry = tuple[str | None, Check]


def run_suites(
    suites: Sequence[CheckSuite], database: Database, cluster: Cluster, publishing: Publishing
) -> Iterator[Entry]:
    has_mysql = yield from _passes(None, "MySQL", check_mysql(database))
    has_kafka = yield from _passes(None, "Kafka", check_kafka(cluster, transactions=publishing.exactly_once))
    for suite in suites:
        kind = suite.kind
        has_registry = yield from _passes(kind, "registry", suite.check_registry())
        admin = Admin(cluster, publishing.shape) if has_kafka else None
        if admin:
            # Whatever keeps it from reading is reported by a check below.
            with suppress(RelayError):
                suite.read_history(admin)
        has_passed = has_mysql and (yield from _passes(kind, "MySQL", suite.check_database(database)))
        has_passed = has_passed and has_registry
        if admin and (yield from _passes(kind, "Kafka", _check_topics(suite, admin))) and has_passed:
            yield from _passes(kind, "position", suite.check_state(database, admin))


def _check_topics(suite: CheckSuite, admin: Admin) -> Iterator[Check]:
    needs = [*suite.needs(admin), *common_needs()]
    acls = list(check_acls(admin, needs))
    yield from acls
    yield from suite.check_topics(admin)
    yield from check_replication(admin, [n for need in needs if need.resource == "topic" for n in need.names])
    if not any(check.is_fatal for check in acls):
        yield from check_compaction(admin, admin.describe_all(suite.compacted_topics()))


def _passes(kind: str | None, subject: str, checks: Iterable[Check]) -> Generator[Entry, None, bool]:
    passed = True
    for check in guarded(subject, checks):
        passed &= not check.is_fatal
        yield kind, check
    return passed
