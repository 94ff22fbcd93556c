"""Has each damaged mirror's relay publish the rows that differ, waits for them, and compares again."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from relay.cdc.position import CapturePosition, Repair
from relay.cdc.repair_request import request_repairs
from relay.cdc.settings import KIND
from relay.cdc.snapshot.repairs import are_keys
from relay.core.counts import counted
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import group_members
from relay.model import sink_tables
from relay.model.names import fold_name
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.publish.election import members
from relay.publish.position import read_position
from relay.sink.state import Mirror, read_mirrors, stored_mirrors
from relay.verify.report import Report, TableReport
from relay.verify.run import Options, VerifyProgress, verify

# A table with more differences than this, or than --max-keys, gets a snapshot.
MOST_KEYS = 10_000
_POLL_INTERVAL = 0.25
# A request fences the relay, which then leaves its group for a moment.
_REJOIN_SECONDS = 15.0
_STALL_SECONDS = 60.0
# Whatever --wait says, published rows get this long to reach the mirror.
_ARRIVAL_SECONDS = 15.0

Show = Callable[[VerifyProgress], None]


@dataclass
class _Damage:
    report: TableReport
    mirror: Mirror
    # None where it takes a snapshot.
    repair: Repair | None


def verify_and_repair(
    source: Database, target: Database, cluster: Cluster, options: Options, show: Show
) -> Report:
    """The report is on the tables as they are afterwards."""
    cluster.reach()
    first = verify(source, target, replace(options, repairable_keys=MOST_KEYS), show)
    awaited: dict[str, TableReport] = {}
    with target.connect() as session, Admin(cluster) as admin:
        mirrors = {f"{target.name}.{each.schema.table}": each for each in read_mirrors(session)}
        by_relay: dict[str, list[_Damage]] = defaultdict(list)
        for report in first.tables:
            if report.is_damaged and (mirror := mirrors.get(report.target)):
                by_relay[mirror.relay].append(_Damage(report, mirror, _repair_of(report, mirror)))
            elif report.is_damaged:
                report.notes.append("No sink mirrors it here, so no relay can repair it.")
            del report.differences[options.max_keys :]
        for name, damages in by_relay.items():
            mended = _RelayRepair(admin, session, name, show).run(damages)
            awaited |= {each.report.source: each.report for each in mended}
    if not awaited:
        return first
    wait = max(options.wait, _ARRIVAL_SECONDS)
    second = verify(source, target, replace(options, only=frozenset(awaited), wait=wait), show)
    for report in second.tables:
        before = awaited[report.source]
        report.repaired, report.repaired_rows = before.repaired, before.repaired_rows
        if report.is_damaged:
            report.notes.append("It still differs. Look at `relay status` and `relay dead-letters list`.")
    tables = [*(each for each in first.tables if each.source not in awaited), *second.tables]
    return Report(all(each.equal for each in tables), sorted(tables, key=lambda each: each.source))


def _repair_of(report: TableReport, mirror: Mirror) -> Repair | None:
    if report.problems or len(report.differences) < report.differing_rows + report.unproved:
        return None
    keys = []
    # Deletes go first, since the mirror may take an extra 'abc' and a missing 'ABC' for one row.
    for difference in sorted(report.differences, key=lambda each: each.kind != "extra"):
        values = {fold_name(name): value for name, value in difference.key.items()}
        keys.append([values.get(fold_name(part.name)) for part in mirror.schema.key])
    if not are_keys(mirror.schema, keys):
        return None
    return Repair(topic=mirror.topic, generation=mirror.generation.number, keys=keys)


class _RelayRepair:
    """The repair of the tables of one relay."""

    def __init__(self, admin: Admin, target: Session, name: str, show: Show) -> None:
        self._admin, self._target, self._name, self._show = admin, target, name, show

    def run(self, damages: list[_Damage]) -> list[_Damage]:
        """Returns those that are worth a second look. The reports of the others say why they are not."""
        damages = [each for each in damages if self._is_worth_asking(each)]
        if not damages:
            return []
        is_running = bool(members(self._admin, self._name))
        repairs = [each.repair for each in damages if each.repair]
        snapshots = [each.mirror.topic for each in damages if not each.repair]
        whole = request_repairs(self._admin.cluster, self._name, repairs, snapshots)
        trouble = self._wait(damages, whole) if is_running else self._not_running()
        for each in damages:
            each.report.repair = None
            if trouble:
                each.report.notes.append(trouble)
            elif each.repair and each.mirror.topic not in whole:
                each.report.repaired, each.report.repaired_rows = "rows", len(each.repair["keys"])
            else:
                each.report.repaired = "snapshot"
        return [] if trouble else damages

    def _is_worth_asking(self, damage: _Damage) -> bool:
        if damage.mirror.filling:
            return False  # Its report says so, and another snapshot would only start it again.
        if damage.repair or group_members(self._admin, damage.mirror.group):
            return True
        damage.report.notes.append(
            "Its sink is not running, so it may only be behind, and no snapshot was asked for. "
            "Start the sink, and let it catch up."
        )
        return False

    def _wait(self, damages: list[_Damage], whole: Collection[str]) -> str | None:
        """Until the relay has published the keys, and the sink has the snapshots. Otherwise, why not."""
        topics = {each.mirror.topic for each in damages}
        replaced = {each.mirror.topic: each.mirror.generation.number for each in damages}
        progress: object = None
        moved_at = seen_at = time.monotonic()
        while True:
            stored = read_position(self._admin, self._name, KIND)
            position = CapturePosition.decode(stored.position if stored else None)
            keys = sum(len(each["keys"]) for each in position.repairs if each["topic"] in topics)
            filling = [
                each.topic
                for each in (stored_mirrors(self._target) if whole else ())
                if each.topic in whole and each.phase != "ended"
                if each.filling or each.generation.number <= replaced[each.topic]
            ]
            if not (keys or filling):
                return None
            waiting = counted(keys, "row") if keys else counted(len(filling), "snapshot")
            self._show(VerifyProgress(f"Waiting for {waiting} from {self._name}", 0, 0))
            now = time.monotonic()
            if (latest := (keys, position.cursors, self._offsets(filling))) != progress:
                progress, moved_at = latest, now
            if members(self._admin, self._name):
                seen_at = now
            if now - seen_at > _REJOIN_SECONDS and (keys or position.requested or position.due):
                return self._not_running()
            if now - moved_at > _STALL_SECONDS:
                return (
                    f"The repair has not moved for {_STALL_SECONDS:g} s, and goes on when it can. "
                    f"{self._admin.cluster.command('status')} shows what holds up the relay or the sink."
                )
            time.sleep(_POLL_INTERVAL)

    def _offsets(self, topics: list[str]) -> object:
        query = f"SELECT SUM(next_offset) FROM {sink_tables.OFFSETS} WHERE topic IN %s"
        return self._target.value(query, [topics]) if topics else None

    def _not_running(self) -> str:
        return (
            f"The relay {self._name} is not running. It has the request, and repairs the table when it next "
            "runs. Start it, and then verify again."
        )
