"""Change capture of a backlog, and the snapshot."""

from contextlib import AbstractContextManager

from scripts.bench import tuning
from scripts.bench.arena import Arena, Scenario
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure
from scripts.bench.race import Race
from scripts.bench.shapes import Shape
from scripts.bench.topics import Output
from scripts.bench.workers import Worker
from scripts.servers.debezium import Debezium

# In this order, the first three share one load.
LOADS = {"bulk": "bulk inserts", "snapshot": "snapshot", "updates": "updates", "single": "single-row inserts"}
_OPERATIONS = {"snapshot": "r", "updates": "u"}


class Capture(Race):
    def __init__(self, tables: Tables, load: str, record_format: str, exactly_once: bool) -> None:
        self._snapshot = load == "snapshot"
        path = "snapshot" if self._snapshot else "stream"
        super().__init__(tables.arena, tables.count, path, repr(tables.shape.columns), exactly_once)
        self._tables = tables
        self._operation = _OPERATIONS.get(load, "c")
        self._format = record_format

    def topics(self, name: str) -> list[str]:
        return self._tables.topics(name)

    def ours(self, name: str) -> AbstractContextManager[Worker]:
        arguments = self._tables.relay_arguments(name, snapshot=self._snapshot)
        return self.arena.relay(*arguments, *self.delivery, "--format", self._format)

    def theirs(self, name: str) -> AbstractContextManager[Worker]:
        config = self._tables.connector(name, self.exactly_once) | tuning.FOR_RATE
        if self._tables.shape.table_count > 1:
            config |= tuning.FOR_MANY_TOPICS
        if self._format == "debezium-schemas":
            config |= Debezium.with_schemas()
        return self.arena.connector(name, config, None if self._snapshot else self._tables.start)

    def check(self, output: Output) -> None:
        self._tables.check(output, self._operation)


def inserted(arena: Arena, shape: Shape, count: int) -> Tables:
    return arena.kept((shape, count), lambda name: Tables(arena, name, shape, count).insert_in_bulk())


def capture(
    shape: Shape,
    load: str = "bulk",
    *,
    title: str = "",
    share: int = 1,
    record_format: str = "json",
    exactly_once: bool = True,
) -> Scenario:
    def scenario(arena: Arena) -> list[Figure]:
        count = arena.rows * share
        if load == "single":
            tables = arena.kept(load, lambda name: Tables(arena, name, shape, count).insert_singly())
        else:
            tables = inserted(arena, shape, count)
        try:
            if load == "updates":
                tables.update()
            race = Capture(tables, load, record_format, exactly_once)
            return [race.figure(title or f"{shape.title}, {LOADS[load]}")]
        finally:
            if load in ("single", "updates"):
                arena.forget()

    return scenario
