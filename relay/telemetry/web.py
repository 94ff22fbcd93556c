"""A small read-only HTTP server, for health checks and for the page."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from relay.core.addresses import Address
from relay.core.errors import BadInput

log = logging.getLogger(__name__)

_SHUTDOWN_POLL = 0.2


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    headers: Message


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


NOT_FOUND = Response(404, b"Not found\n")


@contextmanager
def serving(address: Address, respond: Callable[[Request], Response]) -> Iterator[Address]:
    """Yields the address in use, which has a real port where 0 was asked for."""

    class Handler(BaseHTTPRequestHandler):
        # A client that says nothing must not keep its thread.
        timeout = 10

        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            response = respond(Request(path, dict(parse_qsl(query)), self.headers))
            self.send_response(response.status)
            headers = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
            for name, value in {**headers, "Cache-Control": "no-store", **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(response.body)

        do_HEAD = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """Requests are not logged: one may carry a token."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        allow_reuse_address = daemon_threads = True
        request_queue_size = 64

        def handle_error(self, request: Any, client_address: Any) -> None:
            log.debug("A request failed.", exc_info=True)

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise BadInput(f"Cannot listen on {address}: {error.strerror}. Choose another address.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL], daemon=True).start()
        try:
            yield Address(address.host, server.server_address[1])
        finally:
            server.shutdown()
