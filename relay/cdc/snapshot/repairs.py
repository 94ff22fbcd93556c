"""The keys that `relay verify --repair` has asked for, until their rows are published. No I/O.

A repair is a snapshot of a few keys, in which a key that the table lacks is a delete.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import Repair
from relay.cdc.snapshot.chunk_task import CHUNK_BYTES, KeyList
from relay.cdc.snapshot.sealed_keys import has_hashed_key
from relay.core.errors import BadRecord
from relay.model.schema import TableName, TableSchema
from relay.mysql.scan import Chunk
from relay.mysql.sql import key_in

log = logging.getLogger(__name__)

# A task's rows are all held in memory, so the first one is small, and shows how large they are.
_FIRST_KEYS = 16
_MOST_KEYS = 1000
_GROWTH = 4
# A row that never stops changing must not keep a repair open for good.
_MOST_FRUITLESS_READS = 100


def are_keys(schema: TableSchema, keys: Sequence[list[Any]]) -> bool:
    """Whether there are any, and a row of the table could have each of them."""
    if not (schema.key and keys) or any(len(key) != len(schema.key) or None in key for key in keys):
        return False
    try:
        key_in(schema.key_columns, keys)
    except (BadRecord, LookupError, TypeError, ValueError):
        return False
    return True


class RepairQueue:
    def __init__(self, store: GenerationStore, repairs: Iterable[Repair]) -> None:
        self._store = store
        self._repairs: dict[TableName, Repair] = {}
        self._task_sizes: dict[TableName, int] = {}
        self._fruitless_reads: Counter[TableName] = Counter()
        by_topic = {each["topic"]: each for each in repairs}
        for name, generation in store.live.items():
            if (repair := by_topic.get(generation.topic)) and repair["generation"] == generation.number:
                self._repairs[name] = repair
                schema = store.schema(generation)
                is_clear = generation.format == "json" and not has_hashed_key(generation, schema)
                if not (schema and is_clear and are_keys(schema, repair["keys"])):
                    self.abandon(name, "Its keys do not fit the table.")

    def tables(self) -> list[TableName]:
        """Those with keys left. A new generation makes a repair needless."""
        live = self._store.live
        self._repairs = {
            name: repair
            for name, repair in self._repairs.items()
            if name in live and live[name].number == repair["generation"]
        }
        return list(self._repairs)

    def stored(self) -> list[Repair]:
        """For the position."""
        return [self._repairs[name] for name in self.tables()]

    def next_keys(self, name: TableName, most_rows: int) -> KeyList | None:
        """They are offered again until `complete` is called."""
        repair = self._repairs.get(name)
        if repair is None or repair["generation"] != self._store.live[name].number:
            return None
        return KeyList(repair["keys"][: min(self._task_sizes.get(name, _FIRST_KEYS), most_rows)])

    def complete(self, name: TableName, task: KeyList, chunk: Chunk, again: list[list[Any]]) -> None:
        """Call it for the batch that publishes the chunk. `again` are those of its keys that are not done."""
        repair, done = self._repairs[name], len(task.keys)
        self._fruitless_reads[name] += len(again) == done
        if self._fruitless_reads[name] > _MOST_FRUITLESS_READS:
            again = []
        if rest := repair["keys"][done:] + again:
            self._repairs[name] = Repair(topic=repair["topic"], generation=repair["generation"], keys=rest)
            # Keys without a row say nothing about the rows to come.
            fitting = chunk.count * CHUNK_BYTES // max(chunk.size, 1) or _FIRST_KEYS
            self._task_sizes[name] = min(fitting, _GROWTH * done, _MOST_KEYS)
        else:
            del self._repairs[name]
            log.info("%s.%s: repair done.", *name)

    def abandon(self, name: TableName, cause: str) -> None:
        """A repair never stops the relay. Whoever asked for it will find that the rows still differ."""
        if self._repairs.pop(name, None):
            log.warning("%s.%s is not repaired. %s", *name, cause)
