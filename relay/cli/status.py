import time
from collections.abc import Iterator
from typing import Any

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import json_option, option
from relay.cli.wiring.output import print_json, print_table
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput
from relay.core.redact import printable
from relay.core.times import duration
from relay.kafka.cluster import Cluster
from relay.kafka.topic_admin import connect
from relay.telemetry.status import (
    HealthLimits,
    ServiceStatus,
    assess,
    describe_blocked,
    describe_parked,
    span,
)
from relay.telemetry.status_store import StatusStore, forget

_HEADINGS = ("name", "kind", "state", "leader", "standbys", "rate", "backlog", "oldest", "gaps", "dead")
_PROGRESS = {"cursor", "file", "offset", "gtids"}


@click.command("status")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@cluster_options()
@option("--max-age", type=duration, default="5m", help="How long a change may wait.")
@option("--max-silence", type=duration, default="30s", help="A process that is silent for longer is gone.")
@option("--forget", "forgetting", is_flag=True, help="Remove these retired names from the list.")
@json_option
def command(
    names: tuple[str, ...],
    cluster: Cluster,
    max_age: float,
    max_silence: float,
    forgetting: bool,
    as_json: bool,
) -> int:
    """Show every relay and sink, or those named.

    Exits 0 if all are healthy, 4 if one is not or there is none, and 3 if Kafka does not answer.

    \b
    relay status --brokers localhost:9092
    relay status --brokers localhost:9092 outbox-shop --max-age 1m --json
    """
    if forgetting:
        if not names:
            raise BadInput("--forget needs the name of a relay or sink.")
        forget(connect(cluster), names)
        return 0
    reports = [each for each in StatusStore().read(connect(cluster)) if not names or each.name in names]
    now = time.time()
    statuses = assess(reports, now, HealthLimits(max_silence, max_age))
    missing = sorted(set(names) - {status.name for status in statuses})
    healthy = bool(statuses) and not missing and all(status.healthy for status in statuses)
    if as_json:
        print_json({"healthy": healthy, "missing": missing, "relays": statuses})
    else:
        _print(statuses, now)
        if missing or not statuses:
            named = f" named {printable(', '.join(missing))}" if missing else ""
            click.echo(f"No relay or sink{named} has reported to {cluster}.")
    return 0 if healthy else FINDINGS_EXIT_CODE


def _print(statuses: list[ServiceStatus], now: float) -> None:
    if statuses:
        print_table(_HEADINGS, map(_row, statuses))
    for status in statuses:
        if lines := [f"  {label:<11}{printable(text)}" for label, text in _details(status, now)]:
            click.echo("\n".join(["", printable(status.name), *lines]))


def _row(status: ServiceStatus) -> list[object]:
    return [
        status.name,
        status.kind,
        status.state,
        status.working,
        len(status.standbys),
        f"{status.records_per_second:,.0f}/s",
        None if status.backlog is None else f"{status.backlog:,} {status.backlog_unit}",
        span(status.oldest_pending_seconds) if status.oldest_pending_seconds else None,
        status.open_gaps,
        status.dead_letters,
    ]


def _position_parts(kind: str, position: dict[str, Any]) -> Iterator[str]:
    """Only what shows progress. --json has it all."""
    stream = position.get("stream")
    for name, value in (stream if isinstance(stream, dict) else position).items():
        if value is not None and (kind == "sink" or name in _PROGRESS):
            yield f"{name}={value}"


def _details(status: ServiceStatus, now: float) -> Iterator[tuple[str, str]]:
    if status.problem:
        yield "problem", status.problem
    if position := " ".join(_position_parts(status.kind, status.position or {})):
        yield "position", position
    for table, (done, expected) in status.snapshots.items():
        yield "snapshot", f"{table}: {done:,} of about {counted(max(done, expected), 'row')}"
    if more := status.snapshots_due - len(status.snapshots):
        yield "snapshot", f"and {counted(more, 'more table')}"
    for line in describe_parked(status.parked, now)[status.state == "parked" :]:
        yield "parked", line
    for line in describe_blocked(status.blocked, now)[status.state == "blocked" :]:
        yield "blocked", line
    for notice in status.notices:
        yield "notice", notice
    if status.last_error and status.last_error != status.problem:
        yield "last error", f"{span(now - (status.last_error_at or now))} ago: {status.last_error}"
