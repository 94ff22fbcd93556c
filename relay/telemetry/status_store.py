"""The latest report of every process, read from the status topic."""

from collections.abc import Collection

from relay.core.errors import BadInput
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.reader import offset_range, read_committed
from relay.kafka.records import Run
from relay.kafka.writer import Writer
from relay.telemetry.report import STATUS_TOPIC, StatusReport, read_report


class StatusStore:
    def __init__(self) -> None:
        self._reports: dict[bytes | None, StatusReport] = {}
        self._topic_id = ""
        self._next_offset = 0

    def read(self, admin: Admin) -> list[StatusReport]:
        """Each call reads only what is new."""
        description = admin.describe(STATUS_TOPIC)
        if (topic_id := str(description.topic_id) if description else "") != self._topic_id:
            self._reports, self._topic_id, self._next_offset = {}, topic_id, 0
        if description:
            offsets = offset_range(admin, STATUS_TOPIC, settled=True)
            unread = range(max(offsets.start, self._next_offset), offsets.stop)
            latest = {each.key(): each for each in read_committed(admin, STATUS_TOPIC, unread)}
            for key, record in latest.items():
                if report := read_report(key, record.value(), record.timestamp()[1] / 1000):
                    self._reports[key] = report
                else:
                    self._reports.pop(key, None)
            self._next_offset = offsets.stop
        return list(self._reports.values())


def forget(admin: Admin, names: Collection[str]) -> None:
    """A process that still runs comes back with its next report."""
    reports = [report for report in StatusStore().read(admin) if report.name in names]
    if unknown := set(names) - {report.name for report in reports}:
        listing = admin.cluster.command("status")
        raise BadInput(f"No relay or sink is named {min(unknown)}. {listing} lists them.")
    keys = [report.key for report in reports]
    with Writer(admin, None, Shutdown()) as writer:
        writer.commit(Run(STATUS_TOPIC, keys, [None] * len(keys), partitions=[0] * len(keys)))
