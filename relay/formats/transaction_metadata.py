"""Debezium's transaction metadata: a block in each change, and a record for each begin and end."""

from dataclasses import dataclass, field

from relay.core.stored import Count
from relay.formats.connect_schema import INT64, STRING, ConnectSchema, struct
from relay.formats.shape import Struct

_NAMES = "io.debezium.connector.common.TransactionMetadata"
_COLLECTION = struct("event.collection", 1, data_collection=STRING, event_count=INT64).or_null()
KEY = struct(f"{_NAMES}Key", 1, id=STRING)
VALUE = struct(
    f"{_NAMES}Value",
    1,
    status=STRING,
    id=STRING,
    event_count=INT64.or_null(),
    data_collections=ConnectSchema("array", optional=True, items=_COLLECTION),
    ts_ms=INT64,
)


@dataclass
class OpenTransaction:
    """A source transaction whose begin is published, and whose end is not. The position stores it."""

    id: str
    # What all its changes have in common.
    identity: str
    ts_ms: int
    # Its records so far, by table.
    counts: dict[str, Count] = field(default_factory=dict)


class TransactionCounter:
    def __init__(self, resumed: OpenTransaction | None = None) -> None:
        self.open = resumed
        self._total = sum(resumed.counts.values()) if resumed else 0
        self._boundaries: list[Struct] = []

    def count(self, envelope: Struct) -> None:
        """Fills in the change's block. The changes must come in the binlog's order."""
        if envelope["op"] in ("r", "t"):
            return
        source = envelope["source"]
        # Without GTIDs: no connection commits twice in a microsecond.
        identity = source["gtid"] or f"{source['thread']} {source['ts_us']}"
        if self.open is None or self.open.identity != identity:
            self.end()
            name = source["gtid"] or f"file={source['file']},pos={source['pos']}"
            self.open, self._total = OpenTransaction(name, identity, source["ts_ms"]), 0
            self._boundaries.append(_boundary("BEGIN", self.open))
        table, counts = f"{source['db']}.{source['table']}", self.open.counts
        counts[table] = counts.get(table, 0) + 1
        self._total += 1
        envelope["transaction"] = {
            "id": self.open.id,
            "total_order": self._total,
            "data_collection_order": counts[table],
        }

    def end(self) -> None:
        """Says that the open transaction, if any, has no further change."""
        if self.open:
            tables = [{"data_collection": name, "event_count": n} for name, n in self.open.counts.items()]
            counted = {"event_count": self._total, "data_collections": tables}
            self._boundaries.append(_boundary("END", self.open) | counted)
            self.open = None

    def take_boundaries(self) -> list[Struct]:
        """The transaction topic's values since the last call."""
        taken, self._boundaries = self._boundaries, []
        return taken


def _boundary(status: str, transaction: OpenTransaction) -> Struct:
    return {
        "status": status,
        "id": transaction.id,
        "event_count": None,
        "data_collections": None,
        "ts_ms": transaction.ts_ms,
    }
