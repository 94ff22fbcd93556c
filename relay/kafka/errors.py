"""Turns the Kafka client's errors into ours."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from relay.core import advice
from relay.core.errors import RelayError, Retry, Stop

_Result = TypeVar("_Result")

DENIED = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
# An error that the client raises inside one of our callbacks leaves `poll` without its KafkaException.
BARE_ERROR: Any = KafkaError
_LOGIN_FIX = "Check the SASL mechanism and the credentials."
# Whatever is not listed here may pass.
_FIXES = {
    **dict.fromkeys(DENIED, "Add the ACL."),
    KafkaError.SASL_AUTHENTICATION_FAILED: _LOGIN_FIX,
    KafkaError.UNSUPPORTED_SASL_MECHANISM: _LOGIN_FIX,
    KafkaError._AUTHENTICATION: _LOGIN_FIX,
    KafkaError.INVALID_CONFIG: "Correct that setting.",
    KafkaError._INVALID_ARG: "Correct that setting.",
    KafkaError.INVALID_PARTITIONS: "Choose another number of partitions.",
    KafkaError.INVALID_REPLICATION_FACTOR: "Choose a replication factor that the cluster can hold.",
    KafkaError.INVALID_SESSION_TIMEOUT: "Allow it with the broker's group.min.session.timeout.ms.",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Allow it with the broker's transaction.max.timeout.ms.",
    KafkaError.POLICY_VIOLATION: "Follow the cluster's policy, or ask its operator.",
    KafkaError.TOPIC_DELETION_DISABLED: "Allow it with the broker's delete.topic.enable.",
    KafkaError.TOPIC_EXCEPTION: "Use a name of at most 249 letters, digits, dots, dashes and underscores, "
    "that differs from every other topic's in more than dots for underscores.",
    KafkaError.UNSUPPORTED_VERSION: "Upgrade the broker.",
    KafkaError._UNSUPPORTED_FEATURE: "Upgrade the broker.",
}
# A broker that is restarting causes these, under the codes of a bad replication factor and a bad login.
_OUTAGES = ("All brokers are currently fenced", "SaslAuthenticateRequest failed: Local:")


def translate(error: KafkaError, place: str) -> RelayError:
    cause = error.str().rstrip(". ")
    # The client ends some texts where the broker's explanation would have gone.
    message = f"{place}: {cause} {error.name()}." if cause.endswith(":") else f"{place}: {cause}."
    fix = None if any(text in cause for text in _OUTAGES) else _FIXES.get(error.code())
    if error.code() in DENIED and (doctor := advice.doctor()):
        fix = f"Add the ACLs that {doctor} prints."
    return Stop(f"{message} {fix}") if fix else Retry(message)


@contextmanager
def translated(place: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise translate(exception.args[0], place) from None
    except BARE_ERROR as error:
        raise translate(error, place) from None


def retrying(ask: Callable[[], _Result], seconds: float) -> _Result:
    """For questions to a coordinator: a new cluster sets its first one up only when it is asked for one."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except Retry:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)
