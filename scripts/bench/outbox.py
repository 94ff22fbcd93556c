"""Draining a full outbox."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from scripts.bench import events, loading, tuning
from scripts.bench.arena import Arena, BinlogPosition, Scenario
from scripts.bench.events import Events
from scripts.bench.figures import Figure, require
from scripts.bench.race import Race
from scripts.bench.topics import Output
from scripts.bench.workers import Worker
from scripts.servers.process import DIRECT, HOST, free_port

USUAL = Events()
LARGE = Events(size=500_000)


@dataclass(frozen=True)
class Backlog:
    database: str
    before_their_rows: BinlogPosition
    checksum: int


def _load(arena: Arena, name: str, shape: Events, count: int) -> Backlog:
    events.create_tables(arena, name)
    events.fill(arena, name, shape, count)
    start = arena.binlog_end()
    loading.run(arena, name, shape.copies(count))
    return Backlog(name, start, events.checksum(arena, name))


class Drain(Race):
    def __init__(self, arena: Arena, shape: Events, count: int, exactly_once: bool = True) -> None:
        super().__init__(arena, count, "outbox", "large" if shape == LARGE else "small", exactly_once)
        self._backlog = arena.kept((shape, count), lambda name: _load(arena, name, shape, count))
        self._tuning = tuning.FOR_RATE | (tuning.FOR_LARGE_RECORDS if shape == LARGE else {})

    def topics(self, name: str) -> list[str]:
        return [events.topic(name)]

    def ours(self, name: str, *options: str) -> AbstractContextManager[Worker]:
        arguments = events.relay_arguments(self.arena, self._backlog.database, name)
        return self.arena.relay(*arguments, *self.delivery, *options)

    def theirs(self, name: str) -> AbstractContextManager[Worker]:
        config = events.router(self.arena, self._backlog.database, name, self.exactly_once) | self._tuning
        return self.arena.connector(name, config, self._backlog.before_their_rows)

    def check(self, output: Output) -> None:
        events.check(output, self.count, self._backlog.checksum)

    @contextmanager
    def ours_while_scraped(self, name: str) -> Iterator[Worker]:
        address = f"{HOST}:{free_port()}"
        done = threading.Event()
        pages = []

        def scrape() -> None:
            while not done.wait(1):
                with suppress(OSError), DIRECT.open(f"http://{address}/metrics", timeout=10) as page:
                    pages.append(page.read())

        with self.ours(name, "--http", address) as worker:
            threading.Thread(target=scrape, daemon=True).start()
            try:
                yield worker
                worker.wait(lambda: pages)
            finally:
                done.set()
        require(b"relay_" in pages[-1], "The relay served no metrics.")


def drain(
    title: str, shape: Events = USUAL, *, share: float = 1, exactly_once: bool = True, most_mb: float = 200
) -> Scenario:
    def scenario(arena: Arena) -> list[Figure]:
        return [Drain(arena, shape, max(100, int(arena.rows * share)), exactly_once).figure(title, most_mb)]

    return scenario


def metrics_cost(arena: Arena) -> list[Figure]:
    race = Drain(arena, USUAL, arena.rows)
    # The difference is smaller than the noise of one run.
    scraped, plain = arena.alternate(
        lambda: race.run(race.ours_while_scraped), lambda: race.run(race.ours), at_least=3
    )
    title = "Drain with metrics, scraped each second"
    return [Figure(title, "records/s", race.count, scraped, "Without", plain, least_lead=0.97)]
