"""Where a Kafka cluster is, and the one place that makes clients for it."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from relay.core import advice
from relay.core.errors import BadInput, Retry, Stop
from relay.kafka.errors import translate
from relay.kafka.security import checked_properties, login_failure
from relay.kafka.tokens import Tokens

Properties = Mapping[str, Any]
_Client = TypeVar("_Client")

REQUEST_TIMEOUT = 10.0
# Below the 1 MB that a stock topic takes at once.
REQUEST_SIZE = 900_000
LARGEST_RECORD = 100 * 1024 * 1024
# The client demands a group even of a reader that never joins one.
READER_GROUP = "relay.reader"
_FIRST_ANSWER_TIMEOUT = 5.0
_NUMBERED_BROKER = re.compile(r"(\w+://)?(?P<address>\S+:\d+)/(?P<number>\d+): ")
ADVERTISING_FIX = (
    "Set its advertised.listeners to an address that clients can reach, or use another listener."
)
_NO_ANSWER_FIX = "Check its address, that it is running, and whether it wants TLS or SASL."

# The client reports every failed attempt. Our own errors say it once, with the fix.
_client_log = logging.getLogger("relay.librdkafka")
_client_log.disabled = True

_COMMON: Properties = {
    "client.id": "relay",
    "logger": _client_log,
    "reconnect.backoff.max.ms": 1000,
    "allow.auto.create.topics": False,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
}
_PRODUCER: Properties = {
    # Java's partitioner, so that a key lands where other clients put it.
    "partitioner": "murmur2_random",
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 5,
    "batch.size": REQUEST_SIZE,
    "message.max.bytes": LARGEST_RECORD,
    "retry.backoff.ms": 10,
}
_CONSUMER: Properties = {
    "group.id": READER_GROUP,
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    # The default is a little below the largest record, at which a reader would wait for ever.
    "receive.message.max.bytes": 2 * LARGEST_RECORD,
}
# The client waits half of this between two connections, which a short command would notice.
# A client that lives through outages would connect too often with it.
_FIRST_CONTACT: Properties = {"reconnect.backoff.ms": 20}
# A consumer has no use for this, but the client refuses a fetch size below it.
_CONSUMER_REQUIRED: Properties = {"message.max.bytes": 1000}


@dataclass(frozen=True)
class Cluster:
    brokers: str
    # The user's client properties. They override our tuning, but not what a caller requires.
    properties: Properties = field(default_factory=dict, repr=False)
    tokens: Tokens | None = field(default=None, repr=False)
    # Whether its options are a replay's --target-kafka-* ones.
    is_target: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if not self.brokers.strip(", ") or "@" in self.brokers:
            raise BadInput("The list of brokers cannot be read. Write it as host:9092,host:9092.")
        object.__setattr__(self, "properties", checked_properties(self.properties, self.brokers))
        protocol = self.properties["security.protocol"]
        if other := set(re.findall(r"(\w+)://", self.brokers.lower())) - {protocol}:
            raise BadInput(
                f"The brokers are written with {min(other)}://, but the options ask for {protocol}. "
                "Write them as host:9092, and choose the protocol with --kafka-tls and --kafka-sasl."
            )

    def __str__(self) -> str:
        return f"Kafka at {self.brokers}"

    def command(self, subcommand: str, /, *arguments: object, **options: object) -> str:
        """Like `advice.command`, with the options for this cluster, since a replay has two."""
        return f"`{self.command_line(subcommand, *arguments, **options)}`"

    def command_line(self, subcommand: str, /, *arguments: object, **options: object) -> str:
        render = advice.target_command_line if self.is_target else advice.command_line
        return render(subcommand, *arguments, **options, brokers=self.brokers)

    @property
    def is_encrypted(self) -> bool:
        return "ssl" in self.properties["security.protocol"]

    def producer(self, required: Properties | None = None) -> Producer:
        return self._client(Producer, _PRODUCER, required)

    def consumer(self, required: Properties | None = None) -> Consumer:
        return self._client(Consumer, _CONSUMER, {**_CONSUMER_REQUIRED, **(required or {})})

    def admin(self, required: Properties | None = None) -> AdminClient:
        # The log lines of a client that nothing polls would only pile up.
        return self._client(AdminClient, {}, {"log_level": 0, **(required or {})})

    def reach(self) -> ClusterMetadata:
        """Fails within seconds, and with the real cause, where a plain call would only time out."""
        errors: list[KafkaError] = []
        with self._client(AdminClient, _FIRST_CONTACT, {"error_cb": errors.append}) as admin:
            deadline = time.monotonic() + _FIRST_ANSWER_TIMEOUT
            timeout = 1.0
            while True:
                try:
                    return admin.list_topics(timeout=timeout)
                except KafkaException:
                    admin.poll(0)
                # A large or distant cluster needs longer for its answer.
                timeout = min(2 * timeout, _FIRST_ANSWER_TIMEOUT)
                if refusal := self.refusal(errors):
                    raise refusal
                all_down = any(error.code() == KafkaError._ALL_BROKERS_DOWN for error in errors)
                if all_down or time.monotonic() > deadline:
                    raise self._no_answer([error.str() for error in errors])

    def refusal(self, errors: Iterable[KafkaError]) -> Stop | None:
        """The first of a client's reports to its `error_cb` that waiting will not cure."""
        failures = (login_failure(error, str(self)) or translate(error, str(self)) for error in errors)
        return next((failure for failure in failures if isinstance(failure, Stop)), None)

    def _no_answer(self, causes: list[str]) -> Retry:
        # The client knows a broker's number only from an answer, and goes on to the address given there.
        for cause in causes:
            if (broker := _NUMBERED_BROKER.match(cause)) and broker["address"] not in self.brokers:
                return Retry(
                    f"{self} answers, but broker {broker['number']} advertises {broker['address']}, "
                    f"which cannot be reached from here. {ADVERTISING_FIX}"
                )
        return Retry(f"{self} does not answer: {causes[0] if causes else 'timed out'}. {_NO_ANSWER_FIX}")

    def _client(
        self, make: Callable[[dict[str, Any]], _Client], tuning: Properties, required: Properties | None
    ) -> _Client:
        settings = {**_COMMON, **tuning, **self.properties, **(required or {})}
        settings["bootstrap.servers"] = self.brokers
        if self.tokens:
            # Fetched here first, because inside the client a failure would show only as a long wait.
            self.tokens.current()
            settings["oauth_cb"] = self.tokens.for_client
        if settings.get("log_level") == 0:
            # It would raise the level again.
            settings.pop("debug", None)
        try:
            return make(settings)
        except KafkaException as exception:
            # Nothing has been sent yet, so a property is at fault.
            raise BadInput(f"{self}: {exception.args[0].str().rstrip('. ')}. Correct that setting.") from None
