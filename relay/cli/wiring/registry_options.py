"""The options that say how to reach a schema registry."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from relay.cli.wiring.options import Command, file_name, option
from relay.cli.wiring.output import ask_secret, has_terminal
from relay.core.errors import BadInput
from relay.core.files import read_secret
from relay.kafka.registry import PASSWORD_VARIABLE, RegistryAccess

_FLAG = "--schema-registry"
_DETAILS = {
    "user": "For the registry's basic authentication.",
    "password_file": f"Holds that user's password. Or set {PASSWORD_VARIABLE}.",
    "ca": "The CA that signed the registry's certificate.",
    "cert": "Our certificate, for mutual TLS.",
    "key": "That certificate's key.",
}


def registry_options(command: Command) -> Command:
    """`registry_access` makes one object of them."""
    for name, text in reversed(_DETAILS.items()):
        kind: dict[str, Any] = (
            {"metavar": "NAME"} if name == "user" else {"metavar": "FILE", "type": file_name}
        )
        command = option(f"{_FLAG}-{name.replace('_', '-')}", help=text, **kind)(command)
    text = "A registry with Confluent's interface. Put commas between the URLs of its servers."
    return option(_FLAG, metavar="URL", help=text)(command)


def registry_access(options: Mapping[str, Any]) -> RegistryAccess | None:
    user, password_file, ca, cert, key = details = [options[f"schema_registry_{name}"] for name in _DETAILS]
    if options["schema_registry"] is None:
        if any(details):
            raise BadInput(f"The {_FLAG}-* options need {_FLAG}.")
        return None
    if "@" in options["schema_registry"]:
        raise BadInput(
            f"{_FLAG} holds a login, which every list of processes would show. "
            f"Take it out, and give {_FLAG}-user and {PASSWORD_VARIABLE}."
        )
    urls = tuple(_checked(url.strip()) for url in options["schema_registry"].split(","))
    if (ca or cert) and not all(url.startswith("https:") for url in urls):
        raise BadInput(f"{_FLAG}-ca and {_FLAG}-cert are for TLS. Start the URL with https://.")
    if key and not cert:
        raise BadInput(f"{_FLAG}-key needs {_FLAG}-cert.")
    password = read_secret(password_file, PASSWORD_VARIABLE)
    if user and not password and has_terminal():
        password = ask_secret(f"Password of {user} for the schema registry")
    if bool(user) != bool(password):
        raise BadInput(
            f"A login at the schema registry takes both {_FLAG}-user and a password, "
            f"in {PASSWORD_VARIABLE} or {_FLAG}-password-file. Give both, or neither."
        )
    key_password = read_secret(None, "RELAY_SCHEMA_REGISTRY_KEY_PASSWORD")
    return RegistryAccess(urls, user or None, password, ca, cert, key, key_password)


def _checked(url: str) -> str:
    """No message quotes it, since it may hold a password."""
    try:
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            parts.hostname.encode("idna")  # Raises for a name such as a..b.
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise BadInput(f"{_FLAG} is not a URL. Write it as in https://registry:8081.")
