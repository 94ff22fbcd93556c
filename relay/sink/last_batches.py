"""The last batch of each relay that a group has applied. After a restart it shows which tables are behind."""

from collections.abc import Mapping

from relay.model.sink_tables import BATCHES
from relay.sink import inspection
from relay.sink.state import ensure_optional_table
from relay.sink.target import TargetConnection


class LastBatches:
    """A stored number may be lower than the truth, but never higher. So it needs no transaction."""

    def __init__(self, target: TargetConnection, group: str) -> None:
        self._target = target
        self._group = group
        self._stored: dict[str, int] = {}

    def read(self) -> dict[str, int]:
        session = self._target.session
        self._stored = {}
        if inspection.comment(session, BATCHES) is not None:
            query = f"SELECT relay, batch FROM {BATCHES} WHERE group_id = %s"
            self._stored = dict(session.rows(query, [self._group]))
        return dict(self._stored)

    def store(self, batches: Mapping[str, int]) -> None:
        for relay, batch in batches.items():
            if batch > self._stored.get(relay, 0):
                if not self._stored:
                    ensure_optional_table(self._target.session, BATCHES)
                statement = f"REPLACE INTO {BATCHES} VALUES (%s, %s, %s)"
                self._target.session.execute(statement, [self._group, relay, batch])
                self._stored[relay] = batch
