"""A client for a schema registry with Confluent's REST interface, and the framing of its records."""

import http.client
import os
import shlex
import ssl
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import orjson

from relay.core.errors import BadInput, BadRecord, Retry, Stop
from relay.core.redact import printable, secret

T = TypeVar("T")

FRAME_SIZE = 5
PASSWORD_VARIABLE = "RELAY_SCHEMA_REGISTRY_PASSWORD"
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 10
_LARGEST_ANSWER = 16_000_000
_LONGEST_REASON = 600


def frame(schema_id: int) -> bytes:
    """What precedes a datum in a key or a value."""
    return b"\0" + schema_id.to_bytes(FRAME_SIZE - 1)


def framed_id(record: bytes) -> int | None:
    """The id of the schema that a key or a value names, if it has that form."""
    return int.from_bytes(record[1:FRAME_SIZE]) if len(record) >= FRAME_SIZE and record[0] == 0 else None


@dataclass(frozen=True)
class RegistryAccess:
    urls: tuple[str, ...]
    """Those of one registry's servers. They are tried in turn."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    key_password: str | None = field(default=None, repr=False)


class SchemaRegistry:
    """Its methods block. They raise `Retry` if no server answers, and `Stop` if one refuses.

    It follows no redirect, so the password goes only where the user said.
    """

    def __init__(self, access: RegistryAccess) -> None:
        self._access = access
        self._urls = list(access.urls)
        # Whether the last request met an outage.
        self.is_down = False
        self._headers = {"Accept": _CONTENT_TYPE, "Content-Type": _CONTENT_TYPE}
        self._login = b64encode(os.fsencode(f"{access.user}:{access.password}")).decode()
        if access.user:
            self._headers["Authorization"] = f"Basic {secret(self._login)}"

    def __str__(self) -> str:
        return f"The schema registry at {self._urls[0]}"

    def register(self, subject: str, schema: Any) -> int:
        """The schema's id. It becomes the subject's next version, unless the subject has it already."""
        path, body = f"/subjects/{quote(subject, safe='')}", {"schema": orjson.dumps(schema).decode()}
        status, answer = self._request("POST", f"{path}/versions", body)
        if status in (403, 422) and (known := self._request("POST", path, body))[0] == 200:
            # A registry that is read-only, or is so to this user, still serves the schemas that it has.
            status, answer = known
        if status == 409:
            raise Stop(self._incompatible(subject, answer))
        return self._member("id", int, status, answer, f"to register a schema under {subject}")

    def schema(self, schema_id: int) -> Any:
        status, answer = self._request("GET", f"/schemas/ids/{schema_id}")
        if status == 404 or answer.get("schemaType", "AVRO") != "AVRO":
            raise BadRecord(f"{self} has no Avro schema with the id {schema_id}.")
        return orjson.loads(self._member("schema", str, status, answer, f"to show the schema {schema_id}"))

    def compatibility(self) -> str | None:
        """The level of the subjects without one of their own. None if this user may not see it."""
        status, answer = self._request("GET", "/config")
        if status == 403:
            return None
        return self._member("compatibilityLevel", str, status, answer, "to show its settings")

    def mode(self) -> str | None:
        """Such as READWRITE. None if it has no modes, or this user may not see them."""
        return self._request("GET", "/mode")[1].get("mode")

    def check(self, subject: str, schema: Any) -> None:
        """Raises `Stop` if `register` would find the schema incompatible. It changes nothing."""
        name, body = quote(subject, safe=""), {"schema": orjson.dumps(schema).decode()}
        path = f"/compatibility/subjects/{name}/versions/latest?verbose=true"
        status, answer = self._request("POST", path, body)
        if status == 404 or self._member("is_compatible", bool, status, answer, f"to check {subject}"):
            return
        # An earlier version of the subject is not checked again.
        if self._request("POST", f"/subjects/{name}", body)[0] != 200:
            raise Stop(self._incompatible(subject, answer))

    def _incompatible(self, subject: str, answer: dict[str, Any]) -> str:
        access = self._access
        # Given only a user, curl asks for the password.
        given = {"--user": access.user, "--cacert": access.ca, "--cert": access.cert, "--key": access.key}
        words = [word for flag, value in given.items() if value for word in (flag, value)]
        words += ["-X", "PUT", "-H", f"Content-Type: {_CONTENT_TYPE}", "-d", '{"compatibility":"NONE"}']
        allow = shlex.join(["curl", *words, f"{self._urls[0]}/config/{quote(subject, safe='')}"])
        return (
            f"{self} refuses the new schema of {subject} as incompatible: {self._reason(answer)}. "
            f"Once the topic's consumers can read it, allow it with `{allow}`, and start the relay again."
        )

    def _member(self, name: str, kind: type[T], status: int, answer: dict[str, Any], action: str) -> T:
        if status == 200 and isinstance(member := answer.get(name), kind):
            return member
        if status == 403:
            whom = self._access.user or "this client"
            raise Stop(f"{self} does not allow {whom} {action}: {self._reason(answer)}. Grant it that right.")
        if "error_code" in answer and status != 404:
            raise Stop(f"{self} refuses {action}: {self._reason(answer)}. Check its mode and its limits.")
        raise Stop(f"{self._urls[0]} does not answer as a schema registry (HTTP {status}). Check the URL.")

    def _reason(self, answer: dict[str, Any]) -> str:
        text = str(answer.get("message") or answer.get("messages") or "it gives no reason")
        if password := self._access.password:
            text = text.replace(f":{password}", ":***").replace(self._login, "***")
        # Confluent's registry ends its reason with the whole of the old schema.
        return printable(text.partition(", {oldSchema: ")[0][:_LONGEST_REASON].rstrip("."))

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, dict[str, Any]]:
        for _ in self._urls:
            try:
                status, answer = self._ask(self._urls[0], method, path, body)
            except (OSError, http.client.HTTPException) as error:
                self._stop_unless_outage(error)
                cause = getattr(error, "strerror", None) or type(error).__name__
            else:
                if status == 401:
                    raise Stop(
                        f"{self} {'refuses the' if self._access.user else 'wants a'} login. "
                        f"Check --schema-registry-user and {PASSWORD_VARIABLE}."
                    )
                if status < 500 and status not in (408, 429):
                    self.is_down = False
                    return status, answer
                cause = f"HTTP {status}, {self._reason(answer)}"
            outage = Retry(f"{self} is not available ({cause}).")
            self._urls = [*self._urls[1:], self._urls[0]]
        self.is_down = True
        raise outage

    def _stop_unless_outage(self, error: Exception) -> None:
        if isinstance(error, ssl.SSLCertVerificationError):
            raise Stop(
                f"{self} has a certificate that cannot be trusted: {error.verify_message.rstrip('.')}. "
                "Check the URL's host, and give the CA with --schema-registry-ca."
            ) from None
        reason = getattr(error, "reason", None) or ""
        if "WRONG_VERSION" in reason or reason == "RECORD_LAYER_FAILURE":
            raise Stop(f"{self} does not speak TLS. Check the port, or write http://.") from None
        if "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason):
            raise Stop(f"{self} wants a certificate that it trusts. Check --schema-registry-cert.") from None

    def _ask(self, url: str, method: str, path: str, body: object) -> tuple[int, dict[str, Any]]:
        parts = urlsplit(url)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
        )
        with closing(connection):
            content = None if body is None else orjson.dumps(body)
            connection.request(method, parts.path + path, content, self._headers)
            response = connection.getresponse()
            text = response.read(_LARGEST_ANSWER)
            if response.length and len(text) < _LARGEST_ANSWER:
                raise http.client.IncompleteRead(text)
        try:
            return response.status, {**orjson.loads(text)}
        except (ValueError, TypeError):
            return response.status, {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        access = self._access
        try:
            context = ssl.create_default_context(cafile=access.ca)
            if access.cert:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(access.cert, access.key, access.key_password or "")
        except OSError as error:
            files = ", ".join(filter(None, (access.ca, access.cert, access.key)))
            raise BadInput(
                f"The schema registry's TLS files ({files}) cannot be used: {error.strerror}. "
                "Give PEM files, and an encrypted key's password in RELAY_SCHEMA_REGISTRY_KEY_PASSWORD."
            ) from None
        return context
