"""Runs the checks in order, and leaves out those that an earlier problem would only repeat."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress

from relay.core.errors import RelayError
from relay.doctor.acls import check_acls, common_needs
from relay.doctor.checks import Check, guarded
from relay.doctor.servers import check_compaction, check_kafka, check_mysql, check_replication
from relay.doctor.suite import CheckSuite
from relay.kafka.cluster import Cluster
from relay.kafka.topics import Admin
from relay.mysql.database import Database
from relay.publish.loop import Publishing

# A check, and the command that it is for. None stands for all.
Entry = tuple[str | None, Check]


def examine(
    patients: Sequence[CheckSuite], database: Database, cluster: Cluster, publishing: Publishing
) -> Iterator[Entry]:
    has_mysql = yield from _passes(None, "MySQL", check_mysql(database))
    has_kafka = yield from _passes(None, "Kafka", check_kafka(cluster, transactions=publishing.exactly_once))
    for patient in patients:
        kind = patient.kind
        topics = Admin(cluster, publishing.shape) if has_kafka else None
        if topics:
            # Whatever keeps it from reading gets its own finding below.
            with suppress(RelayError):
                patient.recall(topics)
        is_well = has_mysql and (yield from _passes(kind, "MySQL", patient.check_database(database)))
        if topics and (yield from _passes(kind, "Kafka", _check_topics(patient, topics))) and is_well:
            yield from _passes(kind, "position", patient.check_state(database, topics))


def _check_topics(patient: CheckSuite, topics: Admin) -> Iterator[Check]:
    needs = [*patient.needs(topics), *common_needs()]
    acls = list(check_acls(topics, needs))
    yield from acls
    yield from patient.check_topics(topics)
    yield from check_replication(
        topics, [n for need in needs if need.resource == "topic" for n in need.names]
    )
    if all(check.level != "problem" for check in acls):
        yield from check_compaction(topics, patient.compacted_topics())


def _passes(kind: str | None, subject: str, checks: Iterable[Check]) -> Generator[Entry, None, bool]:
    passed = True
    for check in guarded(subject, checks):
        passed &= check.level != "problem"
        yield kind, check
    return passed
