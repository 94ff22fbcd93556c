"""Passes OTLP spans to Jaeger's Zipkin port, since conda-forge's Jaeger is older than Jaeger's OTLP port."""

import json
import sys
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.request import Request

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripts.servers.process import DIRECT, HOST

_KINDS = {2: "SERVER", 3: "CLIENT", 4: "PRODUCER", 5: "CONSUMER"}


def _tags(attributes: Any) -> dict[str, str]:
    return {pair.key: str(getattr(pair.value, pair.value.WhichOneof("value"))) for pair in attributes}


def zipkin_spans(body: bytes) -> Iterator[dict[str, object]]:
    for origin in ExportTraceServiceRequest.FromString(body).resource_spans:
        service = _tags(origin.resource.attributes)["service.name"]
        for span in (span for scope in origin.scope_spans for span in scope.spans):
            failed = span.status.code == span.status.STATUS_CODE_ERROR
            fields = {
                "traceId": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parentId": span.parent_span_id.hex(),
                "name": span.name,
                "kind": _KINDS.get(span.kind),
                "timestamp": span.start_time_unix_nano // 1000,
                "duration": (span.end_time_unix_nano - span.start_time_unix_nano) // 1000,
                "localEndpoint": {"serviceName": service},
                "tags": _tags(span.attributes) | ({"error": span.status.message} if failed else {}),
            }
            yield {key: value for key, value in fields.items() if value}


def main(port: str, zipkin_url: str) -> None:
    class Forwarder(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            spans = list(zipkin_spans(self.rfile.read(int(self.headers["Content-Length"]))))
            request = Request(zipkin_url, json.dumps(spans).encode(), {"Content-Type": "application/json"})
            DIRECT.open(request, timeout=30).close()
            self.send_response_only(200)
            self.end_headers()

    server = ThreadingHTTPServer((HOST, int(port)), Forwarder)
    print("Listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
