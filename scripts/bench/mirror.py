"""A relay and a sink together: the delay of a quiet mirror, and the memory for one huge transaction."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from scripts.bench import loading, shapes
from scripts.bench.arena import Arena
from scripts.bench.changes import Tables
from scripts.bench.delay import PAUSE_SECONDS
from scripts.bench.figures import Figure, Sample, require
from scripts.bench.sink import checksum
from scripts.bench.workers import STALL_SECONDS, Reading, Worker

QUIET_CHANGES = 20
LOOK_SECONDS = 0.002
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {"median": median, "slowest": max}


@dataclass
class LiveMirror:
    source: Tables
    target: str
    relay: Worker
    sink: Worker
    has_row: Callable[[int], bool]

    def insert(self, count: int, after: int) -> None:
        """Adds the rows that follow the number `after`, in one transaction."""
        parts = (loading.numbers(after + low, after + high) for low, high in loading.ranges(count))
        inserts = [f"INSERT INTO t0 SELECT {self.source.shape.values} FROM {part}" for part in parts]
        loading.run(self.source.arena, self.source.database, ["BEGIN", *inserts, "COMMIT"])

    def wait_for(self, number: int, interval: float = 0.02) -> Reading:
        def arrived() -> bool:
            self.relay.observe()
            return self.has_row(number)

        return self.sink.wait(arrived, interval, STALL_SECONDS + self.source.arena.rows / 5000)


@contextmanager
def _live_mirror(arena: Arena) -> Iterator[LiveMirror]:
    """It has caught up with its source's only row, number 1."""
    with arena.scratch() as name, arena.scratch() as target:
        source = Tables(arena, name, shapes.NARROW, 1).insert_in_bulk()
        arena.mysql.query(f"CREATE DATABASE {target}")
        sink_arguments = (
            *arena.connection_options(target),
            "--topic",
            *source.topics(name),
            "--group",
            target,
        )
        arena.create_topics(source.topics(name))
        with (
            arena.relay(*source.relay_arguments(name, snapshot=True)) as relay,
            arena.relay("sink", *sink_arguments) as sink,
            arena.mysql.connect(target) as connection,
        ):
            sink.wait(lambda: connection.query("SHOW TABLES LIKE 't0'"), patience=STALL_SECONDS)
            mirror = LiveMirror(
                source,
                target,
                relay,
                sink,
                lambda n: bool(connection.query(f"SELECT 1 FROM t0 WHERE id = {n}")),
            )
            mirror.wait_for(1)
            yield mirror


def quiet_delay(arena: Arena) -> list[Figure]:
    def measure() -> list[float]:
        delays = []
        with _live_mirror(arena) as mirror:
            for number in range(2, 2 + QUIET_CHANGES):
                time.sleep(PAUSE_SECONDS)
                mirror.insert(1, after=number - 1)
                committed = time.monotonic()
                delays.append((mirror.wait_for(number, LOOK_SECONDS).at - committed) * 1000)
        return delays

    [runs] = arena.alternate(measure)
    return [
        Figure(
            f"Delay of a quiet mirror, {label}",
            "ms",
            QUIET_CHANGES,
            [Sample(pick(run)) for run in runs],
            most=200,
        )
        for label, pick in _SUMMARIES.items()
    ]


def huge_transaction(arena: Arena) -> list[Figure]:
    """The clock runs from the source's commit until the mirror shows the transaction's first row."""

    def measure() -> dict[str, Sample]:
        with _live_mirror(arena) as mirror:
            mirror.insert(arena.rows, after=1)
            workers = {"relay": mirror.relay, "sink": mirror.sink}
            starts = {label: worker.reading() for label, worker in workers.items()}
            mirror.wait_for(2)
            require(mirror.has_row(arena.rows + 1), "The mirror showed a part of the transaction.")
            samples = {
                label: worker.between(starts[label], worker.reading(), arena.rows)
                for label, worker in workers.items()
            }
            expected, found = (
                arena.mysql.query(checksum(db)) for db in (mirror.source.database, mirror.target)
            )
            require(found == expected, f"The mirror's rows and checksum are {found}, not {expected}.")
            return samples

    [runs] = arena.alternate(measure)
    title = "One transaction, from its commit to the mirror"
    return [
        Figure(f"{title}: the {label}", "records/s", arena.rows, [run[label] for run in runs], most_mb=200)
        for label in runs[0]
    ]
