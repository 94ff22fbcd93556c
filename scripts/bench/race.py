"""Our relay and Debezium each publish one backlog, in turns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from scripts.bench.arena import Arena
from scripts.bench.figures import Figure, Sample
from scripts.bench.topics import Output
from scripts.bench.workers import Worker

FIRST_WARM_UP_SECONDS = 15
LATER_WARM_UP_SECONDS = 5
LEAST_PASS_SECONDS = 3
WARM_UP_PASSES = 3

Start = Callable[[str], AbstractContextManager[Worker]]


class Race(ABC):
    """Each run gets a new name, for its relay or connector and as its topics' prefix."""

    def __init__(self, arena: Arena, count: int, path: str, shape: str, exactly_once: bool = True) -> None:
        self.arena = arena
        self.count = count
        self.exactly_once = exactly_once
        self.delivery = ("--delivery", "exactly-once" if exactly_once else "at-least-once")
        self._path = path
        self._shape = shape

    @abstractmethod
    def topics(self, name: str) -> list[str]: ...

    @abstractmethod
    def ours(self, name: str) -> AbstractContextManager[Worker]: ...

    @abstractmethod
    def theirs(self, name: str) -> AbstractContextManager[Worker]: ...

    @abstractmethod
    def check(self, output: Output) -> None: ...

    def run(self, start: Start) -> Sample:
        with self.arena.scratch() as name, closing(Output(self.arena, self.topics(name))) as output:
            with start(name) as worker:
                sample = output.rate(worker, self.count)
            self.check(output)
            return sample

    def figure(self, title: str, most_mb: float = 200) -> Figure:
        if not self.arena.earlier:
            self._warm_up()
        figure = Figure(title, "records/s", self.count, [], "Debezium", least_lead=2, most_mb=most_mb)
        return self.arena.contest(figure, lambda: self.run(self.ours), lambda: self.run(self.theirs))

    def _warm_up(self) -> None:
        self.arena.debezium(self.exactly_once)
        seconds: float = (
            FIRST_WARM_UP_SECONDS if self.arena.needs_warming(self._path) else LATER_WARM_UP_SECONDS
        )
        passes = WARM_UP_PASSES if self.arena.needs_warming(f"{self._path} {self._shape}") else 0
        while passes and seconds > LEAST_PASS_SECONDS:
            passes -= 1
            with (
                self.arena.scratch() as name,
                closing(Output(self.arena, self.topics(name))) as output,
                self.theirs(name) as worker,
            ):
                seconds = output.warm_up(worker, self.count, seconds)
