"""Numbered records that show whether a cluster or a pipeline loses, repeats or reorders any."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import orjson
from confluent_kafka import KafkaError, Message

from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.kafka.errors import translated
from relay.tools.pace import Pace

MOST_RECORDS = 100_000_000
_IN_FLIGHT = 10_000
_STEP = 1000
_DELIVERY_TIMEOUT_MS = 30_000
_LISTED = 1000


def produce_numbered(
    cluster: Cluster,
    topic: str,
    partition: int | None,
    count: int,
    pace: Pace,
    report: Callable[[list[dict[str, Any]]], None],
    shutdown: Shutdown,
) -> dict[str, Any]:
    """Reports the fate of each record, and returns the totals."""
    series = secrets.token_hex(6)
    sent = acknowledged = 0
    events: list[dict[str, Any]] = []

    def delivered(error: KafkaError | None, message: Message) -> None:
        nonlocal acknowledged
        number = int(message.key() or 0)
        if error:
            events.append({"event": "failed", "number": number, "error": error.str()})
        else:
            acknowledged += 1
            events.append(
                {
                    "event": "acknowledged",
                    "number": number,
                    "partition": message.partition(),
                    "offset": message.offset(),
                }
            )

    producer = cluster.producer({"on_delivery": delivered, "message.timeout.ms": _DELIVERY_TIMEOUT_MS})
    with translated(f"{cluster}, topic {topic}"):
        while sent < count and not shutdown.requested:
            allowed = pace.allowance(min(count - sent, _STEP), 0.05) if len(producer) < _IN_FLIGHT else 0
            for number in range(sent, sent + allowed):
                value = orjson.dumps({"series": series, "number": number, "of": count})
                producer.produce(topic, value, str(number), -1 if partition is None else partition)
            sent += allowed
            pace.spend(allowed)
            producer.poll(0 if allowed else 0.005)
            report(events)
            events.clear()
        while producer.flush(0.1):
            pass  # Short waits let a second signal through.
    totals = {"series": series, "sent": sent, "acknowledged": acknowledged, "failed": sent - acknowledged}
    report([*events, {"event": "finished", **totals}])
    return totals


@dataclass
class SeriesReport:
    """The lists hold the first thousand cases. The counts are complete."""

    series: str
    expected: int
    received: int = 0
    missing: int = 0
    repeated: int = 0
    out_of_order: int = 0
    # First and last number of each.
    gaps: list[tuple[int, int]] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)
    disorder: list[int] = field(default_factory=list)


class _Series:
    def __init__(self, name: str, expected: int) -> None:
        self._report = SeriesReport(name, expected)
        self._seen = bytearray()
        self._highest: dict[int | None, int] = {}

    def note(self, number: int, partition: int | None) -> None:
        report = self._report
        report.received += 1
        if number >= len(self._seen):
            self._seen += bytes(number + 1 - len(self._seen))
        if self._seen[number]:
            report.repeated += 1
            _list(report.repeats, number)
        elif number < self._highest.get(partition, 0):
            # Kafka promises an order only within a partition.
            report.out_of_order += 1
            _list(report.disorder, number)
        else:
            self._highest[partition] = number
        self._seen[number] = 1

    def finish(self) -> SeriesReport:
        report, known = self._report, len(self._seen)
        report.missing = self._seen.count(0) + max(report.expected - known, 0)
        gaps = (match.span() for match in re.finditer(b"\0+", self._seen))
        report.gaps = [(start, end - 1) for _, (start, end) in zip(range(_LISTED), gaps, strict=False)]
        if known < report.expected:
            report.gaps.append((known, report.expected - 1))
        return report


@dataclass(frozen=True)
class AuditReport:
    intact: bool
    series: list[SeriesReport]
    other_records: int


class Audit:
    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._others = 0

    def note(self, messages: list[Message]) -> None:
        for message in messages:
            match _fields(message):
                case {"series": str(name), "number": int(number), "of": int(count)} if (
                    0 <= number < count <= MOST_RECORDS
                ):
                    if name not in self._series:
                        self._series[name] = _Series(name, count)
                    self._series[name].note(number, message.partition())
                case _:
                    self._others += 1

    def finish(self) -> AuditReport:
        reports = [series.finish() for series in self._series.values()]
        faults = any(each.missing or each.repeated or each.out_of_order for each in reports)
        return AuditReport(bool(reports) and not faults, reports, self._others)


def _fields(message: Message) -> object:
    try:
        return orjson.loads(message.value() or b"")
    except orjson.JSONDecodeError:
        return None


def _list(numbers: list[int], number: int) -> None:
    if len(numbers) < _LISTED:
        numbers.append(number)
