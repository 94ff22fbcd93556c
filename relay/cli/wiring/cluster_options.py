"""The options that say how to reach Kafka."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from relay.cli.wiring.options import Decorator, bundle, file_name, option
from relay.cli.wiring.output import ask_secret, has_terminal
from relay.core.errors import BadInput
from relay.core.files import read_secret
from relay.core.imports import load_function
from relay.core.redact import is_secret_name
from relay.kafka.cluster import Cluster
from relay.kafka.properties import is_property_name, read_properties
from relay.kafka.security import uses
from relay.kafka.tokens import Tokens

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_MECHANISM_NAMES = ("sasl.mechanism", "sasl.mechanisms")


@dataclass(frozen=True)
class Client:
    """All about a connection but its brokers. False if no option was given."""

    properties: dict[str, str] = field(repr=False)
    tokens: Tokens | None
    is_target: bool

    def __bool__(self) -> bool:
        return bool(self.properties)

    def cluster(self, brokers: str) -> Cluster:
        return Cluster(brokers, self.properties, self.tokens, self.is_target)


def cluster_options(*, required: bool = True) -> Decorator:
    """Passes the command `cluster`: a Cluster, or None if it is not required and not given."""

    def build(brokers: str | None, client: Client) -> Cluster | None:
        if (brokers := brokers or client.properties.get("bootstrap.servers")) is not None:
            return client.cluster(brokers)
        if required:
            raise click.UsageError("Missing option '--brokers'.", click.get_current_context())
        return None

    brokers = option("--brokers", metavar="HOSTS", help="host:9092,host:9092" + "  [required]" * required)
    return bundle("cluster", build, brokers, client_options("client"))


def client_options(parameter: str, prefix: str = "") -> Decorator:
    """Passes the command a Client. With the prefix "target-", the options are --target-kafka-ca and so on."""
    start = f"--{prefix}"
    variable = f"RELAY_{prefix.upper().replace('-', '_')}KAFKA"

    def build(
        tls: bool | None,
        ca: str | None,
        cert: str | None,
        key: str | None,
        sasl: str | None,
        user: str | None,
        password_file: str | None,
        token: str | None,
        config: str | None,
        property: Sequence[str],
    ) -> Client:
        login = {
            "ssl.ca.location": ca,
            "ssl.certificate.location": cert,
            "ssl.key.location": key,
            "ssl.key.password": read_secret(None, f"{variable}_KEY_PASSWORD"),
            "sasl.mechanism": sasl or (token and "OAUTHBEARER"),
            "sasl.username": user,
            "sasl.password": read_secret(password_file, f"{variable}_PASSWORD"),
        }
        properties = read_properties(config) if config else {}
        properties |= {name: value for name, value in login.items() if value} | _pairs(property)
        # The client wants a mechanism in capitals, and under either of two names.
        if mechanisms := [properties.pop(name) for name in list(properties) if name in _MECHANISM_NAMES]:
            properties["sasl.mechanism"] = mechanisms[-1].upper()
        if tls is not None:
            logs_in = uses(properties, "sasl")
            properties["security.protocol"] = ("sasl_" if logs_in else "") + ("ssl" if tls else "plaintext")
        tokens = Tokens(token, load_function(token, f"{start}kafka-token")) if token else None
        _check_token_source(properties, tokens, start)
        if _lacks_password(properties) and has_terminal():
            whose = f"{properties['sasl.username']} for Kafka{' (the target)' if prefix else ''}"
            properties["sasl.password"] = ask_secret(f"Password of {whose}")
        return Client(properties, tokens, is_target=bool(prefix))

    def detail(name: str, text: str, *aliases: str, **settings: Any) -> Decorator:
        flag = f"{start}kafka-{name.replace('_', '-')}"
        return option(*aliases, flag, f"{parameter}_{name}", help=text, **settings)

    file: dict[str, Any] = {"metavar": "FILE", "type": file_name}
    short = [] if prefix else ["-X"]
    return bundle(
        parameter,
        build,
        option(
            f"{start}kafka-tls/{start}kafka-no-tls",
            f"{parameter}_tls",
            default=None,
            show_default=False,
            help="[default: TLS with a certificate or SASL]",
        ),
        detail("ca", "The CA that signed the brokers' certificates.", **file),
        detail("cert", "Our certificate, for mutual TLS.", **file),
        detail("key", "That certificate's key.", **file),
        detail(
            "sasl", f"{', '.join(_MECHANISMS)}.", metavar="MECHANISM", type=click.Choice(_MECHANISMS, False)
        ),
        detail("user", "For PLAIN and SCRAM.", metavar="NAME"),
        detail("password_file", f"Holds the password. Or set {variable}_PASSWORD.", **file),
        detail("token", "Returns an OAUTHBEARER token and its expiry.", metavar="MODULE:FUNCTION"),
        detail("config", "A file of librdkafka properties.", **file),
        detail("property", "Any librdkafka property.", *short, metavar="NAME=VALUE", multiple=True),
        prefix=f"{parameter}_",
    )


def _pairs(texts: Sequence[str]) -> dict[str, str]:
    parts = [_with_secret(text).partition("=") for text in texts]
    if not all(is_property_name(name.strip()) and equals for name, equals, _ in parts):
        raise BadInput(
            "A Kafka property cannot be read. Write it as name=value, with the name in lower case."
        )
    return {name.strip(): value.strip() for name, _, value in parts}


def _with_secret(text: str) -> str:
    """A message prints only the name of a secret property."""
    if is_property_name(text) and is_secret_name(text) and has_terminal():
        return f"{text}={ask_secret(f'Password of {text} for Kafka')}"
    return text


def _lacks_password(properties: dict[str, str]) -> bool:
    needs_one = properties.get("sasl.mechanism", "").startswith(("PLAIN", "SCRAM"))
    has_one = {"sasl.password", "sasl.jaas.config"} & properties.keys()
    return needs_one and "sasl.username" in properties and not has_one


def _check_token_source(properties: dict[str, str], tokens: Tokens | None, start: str) -> None:
    wants_token = properties.get("sasl.mechanism") == "OAUTHBEARER"
    if tokens and not wants_token:
        raise BadInput(f"{start}kafka-token is only for OAUTHBEARER. Remove it, or the other mechanism.")
    if wants_token and not tokens and not any("sasl.oauthbearer." in name for name in properties):
        raise BadInput(f"OAUTHBEARER needs {start}kafka-token, or the sasl.oauthbearer.* properties.")
