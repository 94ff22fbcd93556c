"""What every long-running command has around its work."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import click

from relay.cli.wiring.options import bundle, option
from relay.core.activity import Activity
from relay.core.addresses import Address, address
from relay.core.errors import Stop
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.telemetry.logs import configure_logs
from relay.telemetry.progress import show_progress
from relay.telemetry.reporter import reporting
from relay.telemetry.tracing import traced_service

log = logging.getLogger(__name__)

# A replay is not reported: it runs once, and `relay status` would show it as down afterwards.
_REPORTED = ("outbox", "cdc", "sink")


@dataclass
class Service:
    log_format: str
    log_level: str
    http: Address | None = None

    def __post_init__(self) -> None:
        configure_logs(self.log_format, self.log_level)

    @contextmanager
    def running(self, activity: Activity, cluster: Cluster, *, drain: bool = False) -> Iterator[Shutdown]:
        shutdown = Shutdown()
        shutdown.listen()
        with ExitStack() as around:
            if self.http:
                from relay.telemetry.metrics import serving_metrics  # Slow to import.

                around.enter_context(serving_metrics(self.http, activity))
            if activity.kind in _REPORTED:
                around.enter_context(traced_service(activity.name))
                around.enter_context(reporting(activity, cluster, shutdown))
            around.enter_context(show_progress(activity, bar=self.log_format == "plain"))
            yield shutdown
            if drain and shutdown.requested:
                raise Stop("The drain was interrupted, so records may still wait. Run it again.")
        if drain:
            log.info("%s: drained.", activity.name)


# Passes the command `service`.
service_options = bundle(
    "service",
    Service,
    option("--http", type=address, metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz."),
    option("--log-format", type=click.Choice(["plain", "json"]), default="plain", help="How to write logs."),
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        help="The least that is logged.",
    ),
)
