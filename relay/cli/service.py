"""What every long-running command has around its work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from relay.cli.options import bundle, option
from relay.kafka.cluster import Cluster
from relay.monitor.activity import Activity
from relay.monitor.logs import configure_logs
from relay.monitor.progress import show_progress
from relay.shutdown import Shutdown


@dataclass
class Service:
    log_format: str
    log_level: str

    def __post_init__(self) -> None:
        configure_logs(self.log_format, self.log_level)

    @contextmanager
    def running(self, activity: Activity, cluster: Cluster) -> Iterator[Shutdown]:
        shutdown = Shutdown()
        shutdown.listen()
        with show_progress(activity, bar=self.log_format == "plain"):
            yield shutdown


# Passes the command `service`.
service_options = bundle(
    "service",
    Service,
    option("--log-format", type=click.Choice(["plain", "json"]), default="plain", help="How to write logs."),
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        help="The least that is logged.",
    ),
)
