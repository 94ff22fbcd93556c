"""The data that the page shows. Nothing here writes."""

import time
from collections import deque
from typing import Any

from pymysql.constants import ER

from relay.core import advice
from relay.core.errors import RelayError
from relay.core.kafka_names import client_name, is_reserved_topic
from relay.core.redact import redact
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.topic_admin import connect
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.sink.dead_letters.table import DeadLetter, read_dead_letters
from relay.telemetry.status import HealthLimits, ServiceStatus, assess
from relay.telemetry.status_store import StatusStore
from relay.tools.groups import group_details, list_groups
from relay.tools.topics import describe_topic, list_topics
from relay.ui.browse import latest_records

SAMPLE_INTERVAL = 2.0
_SAMPLES = 150
_MOST_ROWS = 50
_MOST_RECORDS = 25
_LONGEST_TEXT = 20_000

Parameters = dict[str, str]


class Views:
    def __init__(self, cluster: Cluster, sink_database: Database | None) -> None:
        self._cluster = cluster
        self._sink_database = sink_database
        # Only for `sample`. Each request has its own thread, and so its own client.
        self._admin = connect(cluster)
        self._store = StatusStore()
        self._statuses: list[ServiceStatus] = []
        self._outage: str | None = None
        self._history: deque[dict[str, Any]] = deque(maxlen=_SAMPLES)

    def sample(self) -> None:
        """Kept here and not in the browser, so that the charts are full when the page opens."""
        try:
            if self._outage:
                self._cluster.reach()
                self._admin.renew()
            reports = self._store.read(self._admin)
        except RelayError as error:
            self._outage = redact(str(error))
            return
        now = time.time()
        self._outage, self._statuses = None, assess(reports, now, HealthLimits())
        working = [each for each in self._statuses if each.working or each.state == "waiting"]
        rates = {each.name: each.records_per_second for each in working}
        lags = {each.name: each.oldest_pending_seconds for each in working}
        self._history.append({"at": now, "rate": rates, "lag": lags})

    def pipeline(self, _query: Parameters) -> object:
        return {
            "brokers": self._cluster.brokers,
            "now": time.time(),
            "outage": self._outage,
            "relays": self._statuses,
            "history": list(self._history),
        }

    def topics(self, _query: Parameters) -> object:
        return sorted(list_topics(self._cluster), key=lambda topic: is_reserved_topic(topic.name))

    def topic(self, query: Parameters) -> object:
        with Admin(self._cluster) as admin:
            return describe_topic(admin, query.get("name", ""))

    def records(self, query: Parameters) -> object:
        text = query.get("partition", "")
        partition = int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
        with Admin(self._cluster) as admin:
            return shortened(latest_records(admin, query.get("name", ""), _MOST_RECORDS, partition))

    def groups(self, _query: Parameters) -> object:
        # A relay's own group only elects its leader.
        elections = {client_name(each.name) for each in self._statuses if each.kind != "sink"}
        with Admin(self._cluster) as admin:
            names = [each.name for each in list_groups(admin) if each.name not in elections]
            details = [group_details(admin, name) for name in names[:_MOST_ROWS]]
        listing = advice.command_line("groups list")
        return {"total": len(names), "groups": list(filter(None, details)), "command": listing}

    def dead_letters(self, _query: Parameters) -> object:
        """The oldest. None without a sink's database."""
        if self._sink_database is None:
            return None
        with self._sink_database.connect() as session:
            try:
                dead_letters = read_dead_letters(session, limit=_MOST_ROWS)
            except Refused as error:
                if error.code != ER.NO_SUCH_TABLE:
                    raise
                return []
        return shortened([vars(each) | _for_page(each) for each in dead_letters])


def _for_page(dead_letter: DeadLetter) -> dict[str, str | None]:
    show = advice.command_line("dead-letters show", dead_letter.id)
    return {"key": _text(dead_letter.key), "cause": redact(dead_letter.cause), "command": show}


def shortened(value: Any) -> Any:
    """A browser cannot lay out megabytes of text."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[:_LONGEST_TEXT]}… ({len(value):,} characters in all)"
    if isinstance(value, dict):
        return {name: shortened(each) for name, each in value.items()}
    return list(map(shortened, value)) if isinstance(value, list | tuple) else value


def _text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="backslashreplace")
