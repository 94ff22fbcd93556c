"""Serves the page and its data."""

import logging
from dataclasses import replace
from importlib.resources import files

import orjson

from relay.core.addresses import Address
from relay.core.errors import BadInput, RelayError
from relay.core.redact import redact
from relay.core.shutdown import Shutdown
from relay.telemetry.web import NOT_FOUND, Request, Response, serving
from relay.ui.access import Access
from relay.ui.views import SAMPLE_INTERVAL, Views

log = logging.getLogger(__name__)

_FILES = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("dom", "chart", "pipeline", "main")},
}
_HEADERS = {
    # Trusted Types makes the browser itself refuse to turn a string into markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def serve_page(address: Address, access: Access, views: Views, shutdown: Shutdown) -> None:
    def respond(request: Request) -> Response:
        response = access.intercept(request) or _route(request, views)
        return replace(response, headers={**_HEADERS, **response.headers})

    views.sample()
    with serving(address, respond) as bound:
        log.info("Serving http://%s/", bound)
        while not shutdown.requested:
            shutdown.sleep(SAMPLE_INTERVAL)
            views.sample()


def _route(request: Request, views: Views) -> Response:
    if request.path in _FILES:
        name, kind = _FILES[request.path]
        return Response(200, (files(__package__) / "page" / name).read_bytes(), f"{kind}; charset=utf-8")
    view = {
        "/api/pipeline": views.pipeline,
        "/api/topics": views.topics,
        "/api/topic": views.topic,
        "/api/records": views.records,
        "/api/groups": views.groups,
        "/api/dead-letters": views.dead_letters,
    }.get(request.path)
    if view is None:
        return NOT_FOUND
    try:
        return Response(200, orjson.dumps(view(request.query)), "application/json")
    except RelayError as error:
        return Response(400 if isinstance(error, BadInput) else 503, redact(str(error)).encode())
