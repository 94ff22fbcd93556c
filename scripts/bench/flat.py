"""Flat records, beside Debezium's ExtractNewRecordState."""

from contextlib import AbstractContextManager
from typing import Any

import orjson

from scripts.bench import cdc, tuning
from scripts.bench.arena import Arena, Scenario
from scripts.bench.figures import Figure
from scripts.bench.shapes import NARROW
from scripts.bench.topics import Output
from scripts.bench.workers import Worker

_FLATTEN = {"transforms": "flat", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState"}


class FlatCapture(cdc.Capture):
    def ours(self, name: str) -> AbstractContextManager[Worker]:
        arguments = self._tables.relay_arguments(name, snapshot=self._snapshot)
        return self.arena.relay(*arguments, "--format", "debezium", "--flatten")

    def theirs(self, name: str) -> AbstractContextManager[Worker]:
        config = self._tables.connector(name) | tuning.FOR_RATE | _FLATTEN
        return self.arena.connector(name, config, None if self._snapshot else self._tables.start)

    def check(self, output: Output) -> None:
        [table] = self._tables.shape.tables

        def read(raw: bytes) -> dict[str, Any]:
            """Serves as a key, and as the envelope that the check expects."""
            row = orjson.loads(raw)
            return {"id": row["id"], "after": row, "source": {"table": table}, "op": self._operation}

        self._tables.check(output, self._operation, read)


def scenario(load: str) -> Scenario:
    def run(arena: Arena) -> list[Figure]:
        if arena.earlier:
            return []  # It may have no flat records.
        race = FlatCapture(cdc.inserted(arena, NARROW, arena.rows), load, "debezium", exactly_once=True)
        return [race.figure(f"Flat records, {cdc.LOADS[load]}")]

    return run
