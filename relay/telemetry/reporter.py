"""Writes a process's reports to the status topic. It never delays or fails the work itself."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from confluent_kafka import KafkaError, Message, Producer

from relay.core.activity import Activity
from relay.core.errors import RelayError, Stop
from relay.core.shutdown import Shutdown
from relay.kafka.admin import COMPACTED_CONFIG, Admin
from relay.kafka.cluster import Cluster
from relay.kafka.errors import translate, translated
from relay.telemetry.report import STATUS_TOPIC, Ending, StatusReport

log = logging.getLogger(__name__)

_BUSY_INTERVAL = 1.0
_IDLE_INTERVAL = 10.0
_LAST_REPORT_TIMEOUT = 1.5
# A process that is killed leaves its key behind, which compaction alone would keep for ever.
_TOPIC_CONFIG = COMPACTED_CONFIG | {"cleanup.policy": "compact,delete", "retention.ms": str(30 * 86_400_000)}
# Without idempotence, so that any broker takes the writes. The timeout drops reports that are out of date.
_SETTINGS = {"enable.idempotence": False, "max.in.flight": 1, "linger.ms": 0, "message.timeout.ms": 10_000}


@contextmanager
def reporting(activity: Activity, cluster: Cluster, shutdown: Shutdown) -> Iterator[None]:
    reporter = _Reporter(activity, cluster)
    ending: Ending = "failed"
    try:
        yield
        ending = "stopped" if shutdown.requested else "finished"
    except Exception as error:
        activity.note_error(error)
        ending = "refused" if activity.role == "starting" else "failed"
        raise
    finally:
        reporter.end(ending)


class _Reporter:
    def __init__(self, activity: Activity, cluster: Cluster) -> None:
        self._activity = activity
        self._cluster = cluster
        self._process = f"{socket.gethostname()}:{os.getpid()}"
        self._producer: Producer | None = None
        self._refusals: list[KafkaError] = []
        self._warned = False
        self._connect_at = 0.0
        self._sent: StatusReport | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def end(self, ending: Ending) -> None:
        self._ended.set()
        self._thread.join()
        if self._producer is not None:
            last = StatusReport.of(self._activity, self._process, ending)
            with self._best_effort():
                self._producer.produce(STATUS_TOPIC, last.encode(), last.key, 0)
                self._producer.produce(STATUS_TOPIC, None, replace(last, ending=None).key, 0)
                self._producer.flush(_LAST_REPORT_TIMEOUT)
                self._producer.purge(blocking=False)
        self._producer = None

    def _repeat(self) -> None:
        earlier = StatusReport.of(self._activity, self._process)
        while True:
            report = StatusReport.of(self._activity, self._process)
            rate = (report.records - earlier.records) / max(report.at - earlier.at, _BUSY_INTERVAL)
            with self._best_effort():
                self._send(replace(report, records_per_second=round(rate, 1)))
            earlier = report
            if self._ended.wait(_BUSY_INTERVAL):
                return

    def _send(self, report: StatusReport) -> None:
        if self._producer is None:
            if time.monotonic() < self._connect_at:
                return
            self._connect_at = time.monotonic() + _IDLE_INTERVAL
            self._producer = self._connect()
        self._producer.poll(0)
        if self._refusals:
            # The topic may have been deleted.
            self._producer = self._sent = None
            raise translate(self._refusals.pop(), f"{self._cluster}, topic {STATUS_TOPIC}")
        sent = self._sent
        is_idle = sent is not None and report == replace(sent, at=report.at) and not report.oldest_pending_at
        if not (sent and is_idle and report.at - sent.at < _IDLE_INTERVAL):
            self._producer.produce(STATUS_TOPIC, report.encode(), report.key, 0)
            self._sent = report

    def _connect(self) -> Producer:
        self._cluster.reach()
        with Admin(self._cluster) as admin:
            admin.ensure(STATUS_TOPIC, 1, _TOPIC_CONFIG)
        self._refusals = refusals = []

        def delivered(error: KafkaError | None, _message: Message) -> None:
            if error and error.code() != KafkaError._MSG_TIMED_OUT:
                refusals.append(error)

        settings = {"on_delivery": delivered, "topic.metadata.propagation.max.ms": 3000}
        return self._cluster.producer(_SETTINGS | settings)

    @contextmanager
    def _best_effort(self) -> Iterator[None]:
        try:
            with translated(str(self._cluster)):
                yield
        except RelayError as error:
            # Outages and faults at the start need no warning here, since the main loop logs them.
            if isinstance(error, Stop) and self._activity.role != "starting" and not self._warned:
                self._warned = True
                log.warning("`relay status` cannot show this process. %s", error)
