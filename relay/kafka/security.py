"""Vets the user's client properties."""

import os
import re
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError

from relay.core.errors import BadInput, Stop
from relay.core.redact import is_secret_name, secret

_ALL_ACKS = (("all", "-1"), "a record that one broker alone holds can be lost")
# For each property: the values that do no harm, and what any other would break.
_GUARDED: dict[str, tuple[tuple[str, ...], str]] = {
    "acks": _ALL_ACKS,
    "request.required.acks": _ALL_ACKS,
    "enable.idempotence": (("true",), "retries would repeat and reorder records"),
    "isolation.level": (("read_committed",), "aborted records would be read"),
    "enable.auto.commit": (("false",), "offsets would move before records are applied"),
    "auto.commit.enable": (("false",), "offsets would move before records are applied"),
    "auto.offset.reset": (("error",), "missing records would go unnoticed"),
    "partitioner": (("murmur2_random",), "a key's records would change partition, and lose their order"),
    "allow.auto.create.topics": (("false",), "topics would be created with the wrong settings"),
    "enable.partition.eof": ((), "each command sets it as it needs"),
    "enable.gapless.guarantee": ((), "--delivery sets it"),
    "delivery.report.only.error": ((), "each command sets it as it needs"),
    "transactional.id": ((), "it comes from --name, so that relays fence each other"),
    "group.id": ((), "it comes from --name or --group"),
    "group.instance.id": ((), "a member that has stopped would keep its partitions"),
    "api.version.request": (("true",), "an old protocol has neither headers nor transactions"),
    "topic.blacklist": ((), "topics would be passed over unnoticed"),
    "test.mock.num.brokers": ((), "records would never reach the brokers"),
    "statistics.interval.ms": (("0",), "nothing reads the statistics, so they would fill the memory"),
    "default.topic.config": ((), "a topic's properties are given like any other"),
}
_VERIFICATION = "enable.ssl.certificate.verification"
_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
_JAAS_LOGIN = re.compile(r"""\b(username|password)\s*=\s*(["'])(.*?)(?<!\\)\2""")


def checked_properties(given: Mapping[str, Any], brokers: str) -> dict[str, Any]:
    properties = dict(given)
    for name, value in given.items():
        if is_secret_name(name):
            secret(str(value))
        if name in _FILES and value != "probe" and not os.access(value, os.R_OK):
            raise BadInput(
                f"{value}, given for Kafka's {name}, cannot be read. Check its path and its owner."
            )
        # The client also takes a topic's property under this prefix.
        guard = _GUARDED.get(name) or _GUARDED.get(name.removeprefix("topic."))
        if guard and str(value).lower() not in guard[0]:
            raise BadInput(f"The Kafka property {name}={value} is not allowed: {guard[1]}. Remove it.")
    for name in ("bootstrap.servers", "metadata.broker.list"):
        if properties.pop(name, brokers) != brokers:
            raise BadInput(f"The Kafka property {name} differs from the brokers given. Remove one of them.")
    # Providers hand out this Java setting, which the client does not know.
    if login := jaas_login(properties.get("sasl.jaas.config", "")):
        del properties["sasl.jaas.config"]
        for name, text in login.items():
            properties.setdefault(f"sasl.{name}", secret(text) if name == "password" else text)
    if not _verifies_certificate(properties) and any(name.startswith("ssl.ca.") for name in properties):
        raise BadInput(f"Kafka is given a CA, yet {_VERIFICATION} is off. Remove one of the two.")
    properties["security.protocol"] = _protocol(properties)
    return properties


def jaas_login(line: str) -> dict[str, str]:
    """The `username` and the `password` in a value of sasl.jaas.config, as far as it has them."""
    return {name: re.sub(r"\\(.)", r"\1", value) for name, _quote, value in _JAAS_LOGIN.findall(line)}


def uses(properties: Mapping[str, Any], layer: str) -> bool:
    """Whether any property configures the layer, which is "ssl" or "sasl"."""
    return any(name.removeprefix("enable.").startswith(f"{layer}.") for name in properties)


def verifies_brokers(properties: Mapping[str, Any]) -> bool:
    """Whether TLS would check both the certificate and the host name."""
    identification = str(properties.get("ssl.endpoint.identification.algorithm", "https"))
    return _verifies_certificate(properties) and identification.lower() == "https"


def _verifies_certificate(properties: Mapping[str, Any]) -> bool:
    return str(properties.get(_VERIFICATION, "true")).lower() in ("true", "t", "1")


def _protocol(properties: Mapping[str, Any]) -> str:
    # Left alone, the client would ignore certificates and credentials, and speak plain text.
    implied = "sasl_ssl" if uses(properties, "sasl") else "ssl" if uses(properties, "ssl") else "plaintext"
    protocol = str(properties.get("security.protocol", implied)).lower()
    for layer in ("ssl", "sasl"):
        if uses(properties, layer) and layer not in protocol:
            raise BadInput(
                f"Kafka is given {layer.upper()} settings, which the protocol {protocol} would ignore. "
                "Remove them, or change the protocol."
            )
    if "sasl" in protocol and not {"sasl.mechanism", "sasl.mechanisms"} & properties.keys():
        raise BadInput("Kafka is given no SASL mechanism. Add --kafka-sasl, or the property sasl.mechanism.")
    return protocol


def login_failure(error: KafkaError, place: str) -> Stop | None:
    """The client reports a refused certificate like a broker that is down, but waiting will not help."""
    text = error.str()
    if "certificate verify failed" in text:
        fix = "Give the CA that signed it with --kafka-ca, and use a host name that it lists."
        return Stop(f"{place} has a certificate that is not trusted. {fix}")
    if re.search("alert (bad cert|certificate|unknown ca)", text):
        fix = "Give one that it trusts with --kafka-cert and --kafka-key."
        return Stop(f"{place} refuses our client certificate, or wants one. {fix}")
    return None
