"""A stand-in for Confluent's Schema Registry, whose server no package registry has.

It keeps schemas in memory, and has the backward check, TLS and basic authentication.
"""

import json
import re
import ssl
import threading
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import fastavro

Answer = tuple[int, Any]

_PROMOTIONS = {
    "int": ("long", "float", "double"),
    "long": ("float", "double"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}


class Registry:
    def __init__(self, *, tls: ssl.SSLContext | None = None, login: tuple[str, str] | None = None) -> None:
        # A schema's id is its place here, from 1.
        self.schemas: list[Any] = []
        self.subjects: dict[str, list[int]] = defaultdict(list)
        self.levels: dict[str, str] = {}
        self.is_read_only = False
        # If set, it answers every request.
        self.failure: Answer | None = None
        self.requests = 0
        self._authorization = login and f"Basic {b64encode(':'.join(login).encode()).decode()}"
        self._tls = tls
        self._port = 0
        self._lock = threading.Lock()
        self._server: _Server | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._port}"

    def versions(self, subject: str) -> list[Any]:
        return [self.schemas[number - 1] for number in self.subjects[subject]]

    def start(self) -> Self:
        """After `stop`, it has the same port and the same schemas."""
        server = self._server = _Server(("127.0.0.1", self._port), _Handler)
        server.registry, self._port = self, server.server_port
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self, *_: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    __enter__, __exit__ = start, stop

    def answer(self, method: str, path: str, authorization: str | None, body: Any) -> Answer:
        with self._lock:
            self.requests += 1
            if self.failure:
                return self.failure
            if self._authorization and authorization != self._authorization:
                return _error(401, "Unauthorized")
            return self._route(method, list(map(unquote, urlsplit(path).path.strip("/").split("/"))), body)

    def _route(self, method: str, path: list[str], body: Any) -> Answer:
        match method, *path:
            case "GET", "config":
                return 200, {"compatibilityLevel": "BACKWARD"}
            case "GET", "mode":
                return 200, {"mode": "READONLY" if self.is_read_only else "READWRITE"}
            case "PUT", "config", subject:
                self.levels[subject] = body["compatibility"]
                return 200, body
            case "GET", "schemas", "ids", number if 0 < int(number) <= len(self.schemas):
                return 200, {"schema": json.dumps(self.schemas[int(number) - 1])}
            case "POST", "subjects", subject, "versions":
                return self._register(subject, json.loads(body["schema"]))
            case "POST", "subjects", subject if (schema := json.loads(body["schema"])) in self.versions(
                subject
            ):
                return 200, {"subject": subject, "id": self.schemas.index(schema) + 1, **body}
            case "POST", "compatibility", "subjects", subject, "versions", "latest" if self.subjects[subject]:
                faults = self._faults(subject, json.loads(body["schema"]))
                return 200, {"is_compatible": not faults, "messages": faults}
        return _error(40403, "Not found")

    def _register(self, subject: str, schema: Any) -> Answer:
        if self.is_read_only:
            return _error(42205, f"Subject {subject} is in read-only mode")
        if schema not in self.versions(subject):
            if invalid := [
                name for name in _names(schema) if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
            ]:
                return _error(42201, f"Invalid schema: Illegal character in: {invalid[0]}")
            if faults := self._faults(subject, schema):
                return _error(
                    409, f"Schema being registered is incompatible with an earlier schema: {faults}"
                )
            if schema not in self.schemas:
                self.schemas.append(schema)
            self.subjects[subject].append(self.schemas.index(schema) + 1)
        return 200, {"id": self.schemas.index(schema) + 1}

    def _faults(self, subject: str, schema: Any) -> list[str]:
        if self.levels.get(subject) == "NONE" or not self.subjects[subject]:
            return []
        reader, writer = (
            fastavro.schema.expand_schema(each) for each in (schema, self.versions(subject)[-1])
        )
        return list(_unreadable(reader, writer, ""))


def _error(code: int, message: str) -> Answer:
    return int(str(code)[:3]), {"error_code": code, "message": message}


def _names(schema: Any) -> Iterator[str]:
    """Of records and fields. Older registries do not look at namespaces."""
    if isinstance(schema, dict):
        yield from [schema["name"]] if "name" in schema else []
        schema = [schema["type"], *schema.get("fields", [])]
    for each in schema if isinstance(schema, list) else []:
        yield from _names(each)


def _unreadable(reader: Any, writer: Any, place: str) -> Iterator[str]:
    """Why the reader's schema could not read all that the writer's wrote, by Avro's rules of resolution."""
    if isinstance(writer, list):
        for branch in writer:
            yield from _unreadable(reader, branch, place)
        return
    if isinstance(reader, list):
        faults = [list(_unreadable(branch, writer, place)) for branch in reader if branch != "null"]
        if all(faults) and not (writer == "null" and "null" in reader):
            yield from faults[0]
        return
    wanted, written = (each["type"] if isinstance(each, dict) else each for each in (reader, writer))
    if wanted != written and wanted not in _PROMOTIONS.get(written, ()):
        yield f"TYPE_MISMATCH at {place}"
    elif wanted == "record":
        if reader["name"].split(".")[-1] != writer["name"].split(".")[-1]:
            yield f"NAME_MISMATCH at {place}"
        earlier = {field["name"]: field["type"] for field in writer["fields"]}
        for field in reader["fields"]:
            if field["name"] in earlier:
                yield from _unreadable(field["type"], earlier[field["name"]], f"{place}/{field['name']}")
            elif "default" not in field:
                yield f"READER_FIELD_MISSING_DEFAULT_VALUE at {place}/{field['name']}"
    elif member := {"array": "items", "map": "values"}.get(wanted):
        yield from _unreadable(reader[member], writer[member], place)


class _Server(ThreadingHTTPServer):
    registry: Registry

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Tests make handshakes fail on purpose."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, answer = self.server.registry.answer(
            self.command, self.path, self.headers["Authorization"], body
        )
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
