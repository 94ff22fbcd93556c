"""Health checks and Prometheus metrics. Both read the activity on request, which slows no batch."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from relay.core.activity import Activity, Role
from relay.core.addresses import Address
from relay.telemetry.web import NOT_FOUND, Request, Response, serving

log = logging.getLogger(__name__)

_LABELS = ["kind", "name"]
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@contextmanager
def serving_metrics(address: Address, activity: Activity) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_ActivityCollector(activity))
    ProcessCollector(registry=registry)

    def respond(request: Request) -> Response:
        state = "stuck" if activity.is_stuck else activity.role
        match request.path:
            case "/metrics":
                return Response(200, generate_latest(registry), _TEXT_FORMAT)
            case "/healthz":
                # It stays healthy during an outage, because a restart would not help.
                return Response(503 if activity.is_stuck else 200, f"{state}\n".encode())
            case "/readyz":
                return Response(200 if activity.is_ready else 503, f"{state}\n".encode())
        return NOT_FOUND

    with serving(address, respond) as bound:
        log.info("Serving metrics on http://%s/metrics", bound)
        yield


class _ActivityCollector(Collector):
    def __init__(self, activity: Activity) -> None:
        self._activity = activity

    def collect(self) -> Iterator[Metric]:
        activity = self._activity
        labels = [activity.kind, activity.name]
        roles = GaugeMetricFamily("relay_role", "1 for the process's role.", labels=[*_LABELS, "role"])
        for role in get_args(Role):
            roles.add_metric([*labels, role], activity.role == role)
        yield roles
        ages = GaugeMetricFamily(
            "relay_parked_seconds", "How long a mirror's table has been parked.", labels=[*_LABELS, "topic"]
        )
        for topic, (since, _) in activity.parked.items():
            ages.add_metric([*labels, topic], time.time() - since)
        yield ages
        for name, text, value in self._values():
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            metric = family(f"relay_{name}", text, labels=_LABELS)
            metric.add_metric(labels, value)
            yield metric

    def _values(self) -> Iterator[tuple[str, str, float]]:
        activity = self._activity
        yield "ready", "1 unless it is starting, stuck or waiting out an outage.", activity.is_ready
        yield "stuck", "1 if its loop has stopped turning.", activity.is_stuck
        yield "records_total", "Records published or applied.", activity.records
        yield "transactions_total", "Transactions committed.", activity.transactions
        yield "retries_total", "Attempts that an outage ended.", activity.retries
        yield "pruned_total", "Outbox rows pruned.", activity.pruned
        if activity.role in ("starting", "standby"):
            # The other figures are known only to a leader or a sink's member.
            return
        now = time.time()
        age = max(now - (activity.oldest_pending_at or now), 0)
        snapshots = list(activity.snapshots.values())
        if (backlog := activity.backlog) is not None:
            yield f"backlog_{activity.backlog_unit}", "What is left to do.", backlog
        yield "oldest_pending_seconds", "Age of the oldest change that is not done.", age
        yield "open_gaps", "Ranges of outbox ids that may still commit.", activity.open_gaps
        yield "dead_letters", "Dead letters that wait for an operator.", activity.dead_letters
        yield "parked_tables", "Tables of a mirror that do not follow their source.", len(activity.parked)
        yield "blocked_definitions", "Tables and views of a mirror whose DDL waits.", len(activity.blocked)
        yield "notices", "Things that `relay status` wants an operator to know.", len(activity.notices)
        yield "snapshot_tables", "Tables whose snapshot is running or due.", len(snapshots)
        yield "snapshot_rows_done", "Rows that those snapshots have read.", sum(n for n, _ in snapshots)
        yield "snapshot_rows_expected", "Rows that they will read, roughly.", sum(map(max, snapshots))
