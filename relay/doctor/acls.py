"""Asks Kafka what this client may do. It needs no right to list ACLs, and writes nothing."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient
from confluent_kafka.cimpl import NewTopic

from relay.core.checks import Check, fault, ok
from relay.core.kafka_names import client_name
from relay.kafka.admin import Admin
from relay.kafka.cluster import READER_GROUP, REQUEST_TIMEOUT
from relay.kafka.errors import DENIED, retrying, translate
from relay.kafka.security import uses
from relay.telemetry.report import STATUS_TOPIC

WRITING = ("Write", "Create")
_CLIENT_CERTIFICATE = ("ssl.certificate.", "ssl.keystore.")


@dataclass(frozen=True)
class Need:
    resource: Literal["topic", "group", "transactional-id"]
    # A name, or a prefix and a star.
    pattern: str
    operations: tuple[str, ...]
    # The names to try it on.
    names: Sequence[str]
    fatal: bool = True


def acl_pattern(glob: str) -> str:
    return re.sub(r"[*?[].*", "*", glob)


def common_needs() -> list[Need]:
    return [
        Need("topic", STATUS_TOPIC, WRITING, [STATUS_TOPIC], fatal=False),
        Need("group", READER_GROUP, ("Describe",), [READER_GROUP]),
    ]


def relay_needs(name: str, own_topics: Sequence[str], *, transactions: bool) -> list[Need]:
    own = client_name(name)
    needs = [
        Need("topic", f"{own}.*", ("Read", "Write", "Create"), own_topics),
        Need("group", own, ("Read",), [own]),
    ]
    # Trying the real id would fence a live relay. No relay can have this one.
    return needs + [Need("transactional-id", f"{own}*", ("Write",), [f"{own}#doctor"])] * transactions


def check_acls(admin: Admin, needs: Sequence[Need]) -> Iterator[Check]:
    probes = {"topic": _topics_lack, "group": _group_lacks, "transactional-id": _transactions_lack}
    allowed = True
    for need in needs:
        lacking = retrying(partial(probes[need.resource], admin, need), 2 * REQUEST_TIMEOUT)
        if missing := [operation for operation in need.operations if operation in lacking]:
            allowed = False
            message = (
                f"This client may not {' or '.join(map(_verb, missing))} the {need.resource} {need.pattern}."
            )
            yield fault("ACLs", message, acl_command(admin, need, missing), fatal=need.fatal)
    if allowed:
        yield ok("ACLs", "Nothing is denied. Reading and writing a topic can be checked once it exists.")


def _verb(operation: str) -> str:
    return "see the settings of" if operation == "DescribeConfigs" else operation.lower()


def acl_command(admin: Admin, need: Need, operations: Sequence[str]) -> str:
    words = ["kafka-acls.sh", "--bootstrap-server", admin.cluster.brokers, "--add"]
    words += [
        "--allow-principal",
        f"User:{_principal(admin.cluster.properties)}",
        f"--{need.resource}",
        need.pattern.removesuffix("*") or "*",
    ]
    if need.pattern.endswith("*") and need.pattern != "*":
        words += ["--resource-pattern-type", "prefixed"]
    return shlex.join(words + [word for operation in operations for word in ("--operation", operation)])


def _principal(properties: Mapping[str, Any]) -> str:
    if "sasl.username" in properties:
        return str(properties["sasl.username"])
    # The broker's own rules make a name of a certificate or a token.
    is_named = uses(properties, "sasl") or any(name.startswith(_CLIENT_CERTIFICATE) for name in properties)
    return "NAME" if is_named else "ANONYMOUS"


def _topics_lack(admin: Admin, need: Need) -> set[str]:
    if not need.names:
        return set()
    lacking: set[str] = set()
    absent = []
    answers = admin.client.describe_topics(
        TopicCollection(list(need.names)), include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT
    )
    for name, answer in answers.items():
        try:
            lacking |= _not_among(answer.result().authorized_operations, need) - {"Create"}
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                absent.append(name)
            else:
                return _denied(exception, admin, need)
    if absent and "Create" in need.operations:
        shape = admin.shape
        trial = NewTopic(absent[0], shape.partitions, shape.replication)
        try:
            answers = admin.client.create_topics([trial], validate_only=True, request_timeout=REQUEST_TIMEOUT)
            answers[absent[0]].result()
        except KafkaException as exception:
            if exception.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                lacking |= _denied(exception, admin, need) & {"Create"}
    return lacking


def _group_lacks(admin: Admin, need: Need) -> set[str]:
    [group] = need.names
    try:
        description = admin.ask_coordinator(
            AdminClient.describe_consumer_groups, group, include_authorized_operations=True
        )
        return _not_among(description.authorized_operations, need)
    except KafkaException as exception:
        if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return set()
        return _denied(exception, admin, need)


def _transactions_lack(admin: Admin, need: Need) -> set[str]:
    try:
        admin.cluster.producer({"transactional.id": need.names[0]}).init_transactions(REQUEST_TIMEOUT)
    except KafkaException as exception:
        return _denied(exception, admin, need)
    return set()


def _not_among(authorized: Sequence[Any] | None, need: Need) -> set[str]:
    # A broker may leave the list out. Describe is always in a real one.
    if not authorized:
        return set()
    held = {AclOperation(each).name.replace("_", "") for each in authorized}
    return {each for each in need.operations if not {each.upper(), "ALL"} & held}


def _denied(exception: KafkaException, admin: Admin, need: Need) -> set[str]:
    if exception.args[0].code() not in DENIED:
        raise translate(exception.args[0], f"{admin.cluster}, {need.resource} {need.pattern}") from None
    return set(need.operations)
