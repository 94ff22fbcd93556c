"""What every command needs of MySQL and of Kafka."""

import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from relay.core.addresses import Address, is_loopback
from relay.core.advice import command_line
from relay.core.checks import Check, fault, ok
from relay.core.counts import counted
from relay.kafka.admin import BROKER_DEFAULT, Admin
from relay.kafka.cluster import ADVERTISING_FIX, Cluster
from relay.kafka.preflight import broker_config, check_cluster
from relay.kafka.security import verifies_brokers
from relay.kafka.topic_admin import visible_config
from relay.mysql.database import Database
from relay.mysql.server import require_mysql_8

_CONNECT_TIMEOUT = 3
_SAFE_REPLICAS = 3
_MOST_NAMED = 5


def check_mysql(database: Database) -> Iterator[Check]:
    with database.connect() as session:
        require_mysql_8(session)
        version = session.value("SELECT VERSION()")
    mode = database.tls.mode_for(local=database.is_local)
    yield ok("MySQL", f"{database} answers: version {version}, TLS {mode}.")
    if not database.is_local and not mode.startswith("verify"):
        risk = (
            "Nothing checks that it is the right server." if mode == "required" else "It may be plain text."
        )
        yield fault(
            "MySQL", f"The connection is not verified. {risk}", "Give its CA with --db-ca.", fatal=False
        )


def check_kafka(cluster: Cluster, *, transactions: bool) -> Iterator[Check]:
    brokers = {number: Address(str(each.host), each.port) for number, each in cluster.reach().brokers.items()}
    protocol = cluster.properties["security.protocol"]
    yield ok("Kafka", f"{cluster} answers: {counted(len(brokers), 'broker')}, {protocol}.")
    with ThreadPoolExecutor(16) as threads:
        failures = list(threads.map(_failure_to_connect, brokers.values()))
    for (number, address), failure in zip(brokers.items(), failures, strict=True):
        if failure:
            yield fault(
                "Kafka",
                f"Broker {number} advertises {address}, which cannot be reached from here: {failure}.",
                ADVERTISING_FIX,
            )
    if not cluster.is_encrypted and not all(is_loopback(each.host) for each in brokers.values()):
        yield fault(
            "Kafka", "Records travel in plain text.", "Use a TLS listener, with --kafka-tls.", fatal=False
        )
    if cluster.is_encrypted and not verifies_brokers(cluster.properties):
        message = "Nothing checks that these are the right brokers."
        yield fault("Kafka", message, "Remove the property that turns verification off.", fatal=False)
    if not any(failures):
        check_cluster(cluster, transactions=transactions)


def check_replication(admin: Admin, names: Sequence[str]) -> Iterator[Check]:
    metadata = admin.cluster.reach()
    wanted = min(_SAFE_REPLICAS, len(metadata.brokers))
    present = {name: metadata.topics[name] for name in names if name in metadata.topics}
    factors = {
        name: min((len(each.replicas) for each in topic.partitions.values()), default=wanted)
        for name, topic in present.items()
    }
    for_new = admin.shape.replication
    if for_new == BROKER_DEFAULT:
        for_new = int(broker_config(admin.cluster, metadata).get("default.replication.factor", wanted))
    advice = []
    if wanted == 1:
        advice.append(("There is one broker, so its disk holds the only copy.", "In production, run three."))
    if thin := sorted(name for name, factor in factors.items() if factor < wanted):
        count = counted(len(thin), "topic has", "topics have")
        message = f"{count} under {wanted} replicas: {', '.join(thin[:_MOST_NAMED])}."
        advice.append((message, "Add replicas with kafka-reassign-partitions.sh."))
    if for_new < wanted:
        fix = f"Add --replication-factor {wanted}, or raise the brokers' default.replication.factor."
        advice.append((f"New topics would have {counted(for_new, 'replica')}.", fix))
    for name in [name for name, factor in factors.items() if factor >= _SAFE_REPLICAS][:_MOST_NAMED]:
        if visible_config(admin, name).get("min.insync.replicas") == "1":
            message = f"{name} has min.insync.replicas=1, so one broker alone may acknowledge a record."
            advice.append((message, command_line("topics alter", name, config="min.insync.replicas=2")))
    yield from (fault("replication", message, fix, fatal=False) for message, fix in advice)
    if not advice:
        yield ok("replication", f"No topic was seen with under {wanted} replicas.")


def _failure_to_connect(address: Address) -> str | None:
    try:
        socket.create_connection(address, _CONNECT_TIMEOUT).close()
    except OSError as error:
        return error.strerror or str(error)
    return None
