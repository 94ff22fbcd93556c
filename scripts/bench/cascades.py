"""What a cascading foreign key costs the capture of its table, while nothing cascades."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from scripts.bench import loading, shapes
from scripts.bench.arena import Arena
from scripts.bench.cdc import Capture
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure, Sample
from scripts.bench.shapes import Shape
from scripts.bench.topics import Output

LEAST_LEAD = 0.9


def _backlog(arena: Arena, shape: Shape) -> Sample:
    with arena.scratch() as database:
        race = Capture(Tables(arena, database, shape, arena.rows).insert_in_bulk(), "bulk", "json", True)
        return race.run(race.ours)


def _live(arena: Arena, shape: Shape) -> Sample:
    """The relay's CPU time for a row, since MySQL sets the rate. Only a live relay has read views to keep."""
    with arena.scratch() as name:
        tables = Tables(arena, name, shape, arena.rows)
        loading.run(
            arena, name, ["CREATE TABLE t_ready (id INT PRIMARY KEY)", "INSERT INTO t_ready VALUES (1)"]
        )
        with (
            closing(Output(arena, [f"{name}.{name}.t_ready"])) as ready,
            closing(Output(arena, tables.topics(name))) as output,
        ):
            with arena.relay(*tables.relay_arguments(name)) as worker, ThreadPoolExecutor(1) as pool:
                ready.rate(worker, 1)
                before = worker.cpu_seconds
                writing = pool.submit(tables.insert_in_bulk)
                output.rate(worker, arena.rows)
                writing.result()
                sample = worker.sample((worker.cpu_seconds - before) * 1e6 / arena.rows)
            tables.check(output, "c")
            return sample


def scenario(arena: Arena) -> list[Figure]:
    cascading, plain, live_cascading, live_plain = arena.alternate(
        lambda: _backlog(arena, shapes.CASCADING_CHILD),
        lambda: _backlog(arena, shapes.CHILD),
        lambda: _live(arena, shapes.CASCADING_CHILD),
        lambda: _live(arena, shapes.CHILD),
    )
    return [
        Figure(title, unit, arena.rows, ours, "Without", theirs, least_lead=LEAST_LEAD, most_mb=200)
        for title, unit, ours, theirs in (
            ("A cascading key, bulk inserts", "records/s", cascading, plain),
            ("A cascading key, live, CPU for a row", "µs", live_cascading, live_plain),
        )
    ]
