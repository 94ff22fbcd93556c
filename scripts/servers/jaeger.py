"""Real Jaeger on loopback, keeping its traces in memory."""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from scripts.servers.cache import conda_program
from scripts.servers.process import DIRECT, HOST
from scripts.servers.server import Server

PACKAGE = "jaeger-all-in-one=1.31"
# Each listens on every interface unless it is given an address.
_LISTENERS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)


class Jaeger(Server):
    def __init__(self, directory: Path | str, *, port: int | None = None) -> None:
        ports: dict[str, int | None] = dict.fromkeys((*_LISTENERS, "otlp"))
        super().__init__(directory, ["jaeger", "otlp-bridge"], ports | {"query.http-server.host-port": port})

    @property
    def url(self) -> str:
        return self._url("query.http-server.host-port")

    @property
    def env(self) -> dict[str, str]:
        """Makes a program that uses OpenTelemetry send its spans here, promptly."""
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self._url("otlp"), "OTEL_BSP_SCHEDULE_DELAY": "500"}

    def traces(self, service: str) -> list[dict[str, Any]]:
        with DIRECT.open(f"{self.url}/api/traces?{urlencode({'service': service})}", timeout=30) as response:
            return list(json.load(response)["data"] or [])

    def _url(self, listener: str) -> str:
        return f"http://{HOST}:{self.ports[listener]}"

    def _launch(self, detach: bool) -> None:
        jaeger, bridge = self.processes
        addresses = [f"--{listener}={HOST}:{self.ports[listener]}" for listener in _LISTENERS]
        program = conda_program(PACKAGE, "jaeger-all-in-one")
        jaeger.spawn([program, "--memory.max-traces=10000", *addresses], detach=detach)
        zipkin = f"{self._url('collector.zipkin.host-port')}/api/v2/spans"
        bridge.spawn(
            [sys.executable, "-m", "scripts.servers.otlp_bridge", str(self.ports["otlp"]), zipkin],
            detach=detach,
        )
        jaeger.wait_until(lambda: '"status":"ready"' in jaeger.output())
        bridge.wait_until(lambda: "Listening" in bridge.output())
