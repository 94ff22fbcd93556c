"""The admin client: describes topics, creates those that a relay writes to, and asks about groups."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, TopicDescription
from confluent_kafka.cimpl import NewTopic

from relay.core.errors import RelayError, Retry, Stop
from relay.kafka.cluster import LARGEST_RECORD, REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import DENIED, translate

BROKER_DEFAULT = -1
DATA_CONFIG = {"max.message.bytes": str(LARGEST_RECORD)}
# Only closed segments are compacted, so small ones keep the topic short.
COMPACTED_CONFIG = DATA_CONFIG | {"cleanup.policy": "compact", "segment.bytes": str(4 * 1024 * 1024)}

# The relay works without these two, and hosted clusters often forbid our values.
_PREFERRED = {"max.message.bytes", "segment.bytes"}

# Few enough for one request's time, and for the controller's limit on records in one operation.
_CREATED_AT_ONCE = 100
_NEVER = 3600
_KEPT_REPORTS = 100


@dataclass(frozen=True)
class TopicShape:
    partitions: int = BROKER_DEFAULT
    replication: int = BROKER_DEFAULT


class Admin:
    """Every method blocks until the cluster answers, and raises Retry or Stop if it fails.

    A long-running process must close it. After a failed request, the client stays in a reference cycle.
    """

    def __init__(self, cluster: Cluster, shape: TopicShape | None = None) -> None:
        self.cluster = cluster
        self._reports: deque[KafkaError] = deque(maxlen=_KEPT_REPORTS)
        self.client = self._new_client()
        self.shape = shape or TopicShape()
        self._known: set[str] = set()

    def renew(self) -> None:
        """Replaces the client, which can stay broken after a broker's restart."""
        fresh = self._new_client()
        self.close()
        self.client, self._known = fresh, set()

    def close(self) -> None:
        # The client has no other way to be closed.
        self.client.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _new_client(self) -> AdminClient:
        return self.cluster.admin({"error_cb": self._reports.append})

    def _failure(self, error: KafkaError, place: str) -> RelayError:
        """Names a failed login, which shows only as a time-out. It is a Retry: a broker may be at fault."""
        failure = translate(error, place)
        self._reports.clear()
        self.client.poll(0)
        refusal = self.cluster.refusal(self._reports)
        return Retry(str(refusal)) if refusal and isinstance(failure, Retry) else failure

    def place(self, topic: str) -> str:
        """How an error message names the topic."""
        return f"{self.cluster}, topic {topic}"

    def names(self) -> list[str]:
        try:
            return sorted(self.client.list_topics(timeout=REQUEST_TIMEOUT).topics)
        except KafkaException as exception:
            raise self._failure(exception.args[0], str(self.cluster)) from None

    def describe(self, name: str) -> TopicDescription | None:
        """Asks the cluster now. None if there is no such topic."""
        return self.describe_all([name]).get(name)

    def describe_all(self, names: Collection[str]) -> dict[str, TopicDescription]:
        """Those of the topics that exist now."""
        if not names:
            return {}
        answers = self.client.describe_topics(TopicCollection(list(names)), request_timeout=REQUEST_TIMEOUT)
        found = {}
        for name, answer in answers.items():
            try:
                found[name] = answer.result()
            except KafkaException as exception:
                if exception.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise self._failure(exception.args[0], self.place(name)) from None
        self._known.update(found)
        return found

    def ask_coordinator(self, request: Callable[..., Any], question: object, **options: object) -> Any:
        """Runs one of AdminClient's requests about a group, and returns its result.

        librdkafka aborts the process if it reaches the coordinator after such a request has timed out.
        So the request gets no time-out. We stop waiting instead, and discard the client.
        """
        [answer] = request(self.client, [question], request_timeout=_NEVER, **options).values()
        try:
            return answer.result(REQUEST_TIMEOUT)
        except TimeoutError:
            self.renew()
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None

    def unknown(self, names: Iterable[str]) -> list[str]:
        """Those that have not been seen to exist."""
        return [name for name in names if name not in self._known]

    def ensure(
        self, name: str, partitions: int | None = None, config: Mapping[str, str] = DATA_CONFIG
    ) -> None:
        if name not in self._known:
            self.ensure_all([name], partitions, config)

    def ensure_all(
        self, names: Collection[str], partitions: int | None = None, config: Mapping[str, str] = DATA_CONFIG
    ) -> dict[str, TopicDescription]:
        found = self.describe_all(names)
        missing = [name for name in names if name not in found]
        for start in range(0, len(missing), _CREATED_AT_ONCE):
            some = missing[start : start + _CREATED_AT_ONCE]
            self._create(some, partitions or self.shape.partitions, config)
            found |= self.await_leaders(*some)
        return found

    def _create(self, names: list[str], partitions: int, config: Mapping[str, str]) -> None:
        topics = [NewTopic(name, partitions, self.shape.replication, config=dict(config)) for name in names]
        for name, answer in self.client.create_topics(topics, request_timeout=REQUEST_TIMEOUT).items():
            try:
                answer.result()
            except KafkaException as exception:
                error: KafkaError = exception.args[0]
                forbidden = error.code() == KafkaError.POLICY_VIOLATION
                if forbidden and config.keys() & _PREFERRED:
                    self._create([name], partitions, {key: config[key] for key in config.keys() - _PREFERRED})
                elif forbidden or error.code() in DENIED:
                    raise Stop(
                        f"{self.cluster} has no topic {name}, and does not let us create it: {error.str()} "
                        "Have an operator, with credentials that may create topics, run "
                        f"{self._create_command(name, partitions, config)}."
                    ) from None
                elif error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise translate(error, f"{self.cluster}, creating the topic {name}") from None

    def _create_command(self, name: str, partitions: int, config: Mapping[str, str]) -> str:
        shape = {"partitions": partitions, "replication_factor": self.shape.replication}
        return self.cluster.command(
            "topics create",
            name,
            config=[f"{key}={value}" for key, value in config.items()],
            **{option: number for option, number in shape.items() if number != BROKER_DEFAULT},
            # Our own user has just been refused.
            kafka_user=None,
            kafka_password_file=None,
        )

    def await_leaders(self, *names: str) -> dict[str, TopicDescription]:
        # The controller answers before the brokers know of the topic.
        deadline = time.monotonic() + REQUEST_TIMEOUT
        while True:
            found = self.describe_all(names)
            led = {name for name, topic in found.items() if all(each.leader for each in topic.partitions)}
            if not (waiting := set(names) - led):
                return found
            if time.monotonic() > deadline:
                raise Retry(f"{self.cluster}: the new topic {min(waiting)} has no leader yet.")
            time.sleep(0.01)
