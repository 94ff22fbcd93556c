"""The options that say how to reach Kafka."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from relay.cli.options import Decorator, bundle, option
from relay.cli.prefixed import prefixed_bundle
from relay.errors import BadInput
from relay.files import read_secret
from relay.imports import load_function
from relay.kafka.cluster import Cluster
from relay.kafka.properties import read_properties
from relay.kafka.security import Tokens, uses

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


@dataclass(frozen=True)
class Client:
    """All about a connection but its brokers. False if no option was given."""

    properties: dict[str, str] = field(repr=False)
    tokens: Tokens | None

    def __bool__(self) -> bool:
        return bool(self.properties)

    def cluster(self, brokers: str) -> Cluster:
        return Cluster(brokers, self.properties, self.tokens)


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

    def build(config: str | None, extra: Sequence[str], tls: bool | None, **login: str | None) -> Client:
        properties = read_properties(config) if config else {}
        properties |= _login_properties(variable, **login) | _pairs(extra)
        if tls is not None:
            sasl = uses(properties, "sasl")
            properties["security.protocol"] = ("sasl_" if sasl else "") + ("ssl" if tls else "plaintext")
        name = login["token"]
        tokens = Tokens(name, load_function(name, f"{start}kafka-token")) if name else None
        _check_token_source(properties, tokens, start)
        return Client(properties, tokens)

    def detail(name: str, metavar: str, text: str, **settings: Any) -> tuple[str, dict[str, Any]]:
        return f"{start}kafka-{name}", {"metavar": metavar, "help": text, **settings}

    extra_flag, extra_settings = detail("property", "NAME=VALUE", "Any librdkafka property.", multiple=True)
    return prefixed_bundle(
        parameter,
        build,
        tls=(
            f"{start}kafka-tls/{start}kafka-no-tls",
            {"default": None, "help": "[default: TLS with a certificate or SASL]", "show_default": False},
        ),
        ca=detail("ca", "FILE", "The CA that signed the brokers' certificates."),
        cert=detail("cert", "FILE", "Our certificate, for mutual TLS."),
        key=detail("key", "FILE", "That certificate's key."),
        sasl=detail("sasl", "MECHANISM", f"{', '.join(_MECHANISMS)}.", type=click.Choice(_MECHANISMS, False)),
        user=detail("user", "NAME", "For PLAIN and SCRAM."),
        password_file=detail("password-file", "FILE", f"Holds the password. Or set {variable}_PASSWORD."),
        token=detail("token", "MODULE:FUNCTION", "Returns an OAUTHBEARER token and its expiry."),
        config=detail("config", "FILE", "A file of librdkafka properties."),
        extra=(extra_flag if prefix else f"-X {extra_flag}", extra_settings),
    )


def _login_properties(variable: str, **login: str | None) -> dict[str, str]:
    properties = {
        "ssl.ca.location": login["ca"],
        "ssl.certificate.location": login["cert"],
        "ssl.key.location": login["key"],
        "ssl.key.password": read_secret(None, f"{variable}_KEY_PASSWORD"),
        "sasl.mechanism": login["sasl"] or (login["token"] and "OAUTHBEARER"),
        "sasl.username": login["user"],
        "sasl.password": read_secret(login["password_file"], f"{variable}_PASSWORD"),
    }
    return {name: value for name, value in properties.items() if value}


def _pairs(texts: Sequence[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(name and equals for name, equals, _ in parts):
        raise BadInput("A Kafka property cannot be read. Write it as name=value.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _check_token_source(properties: dict[str, str], tokens: Tokens | None, start: str) -> None:
    wants_token = properties.get("sasl.mechanism", properties.get("sasl.mechanisms")) == "OAUTHBEARER"
    if tokens and not wants_token:
        raise BadInput(f"{start}kafka-token is only for OAUTHBEARER. Remove it, or the other mechanism.")
    if wants_token and not tokens and not any("sasl.oauthbearer." in name for name in properties):
        raise BadInput(f"OAUTHBEARER needs {start}kafka-token, or the sasl.oauthbearer.* properties.")
