"""The servers that both sides share, and the ways to run each side on them."""

import itertools
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar, cast

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from scripts.bench import tuning
from scripts.bench.figures import Figure, Sample
from scripts.bench.workers import Worker
from scripts.servers.cleanup import clean_kafka, clean_mysql
from scripts.servers.debezium import Config, Debezium
from scripts.servers.errors import ServerError
from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import RELAY, Process

Data = TypeVar("Data")
LEAST_LEAD_OVER_EARLIER = 0.95


@dataclass(frozen=True)
class BinlogPosition:
    file: str
    offset: int
    gtids: str


@dataclass(frozen=True)
class Earlier:
    """An earlier commit's `relay`, which takes the peers' place."""

    commit: str
    program: Path


class Arena:
    def __init__(self, directory: Path, mysql: MySQL, kafka: Kafka, rows: int, repeats: int) -> None:
        self.directory = directory
        self.mysql = mysql
        self.kafka = kafka
        self.rows = rows
        self.repeats = repeats
        self.program = RELAY
        self.earlier: Earlier | None = None
        self._servers = (mysql.pid, kafka.pid)
        self._run = f"b{secrets.token_hex(3)}"
        self._serial = itertools.count()
        self._debezium: Debezium | None = None
        self._warm: set[str] = set()
        self._kept: dict[object, object] = {}
        self._keeping = ExitStack()

    def close(self) -> None:
        if self._debezium:
            self._debezium.kill()
        self.forget()
        self._clean(self._run)

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A unique name. Topics and databases that contain it are removed afterwards."""
        name = f"{self._run}x{next(self._serial):04}"
        try:
            yield name
        finally:
            self._clean(name)

    def kept(self, key: object, make: Callable[[str], Data]) -> Data:
        """The data set that `make` loads under a new name. Consecutive scenarios with one key share it."""
        if key not in self._kept:
            self.forget()
            self._kept[key] = make(self._keeping.enter_context(self.scratch()))
        return cast(Data, self._kept[key])

    def forget(self) -> None:
        self._kept.clear()
        self._keeping.close()

    def binlog_end(self) -> BinlogPosition:
        [(file, offset, _, _, gtids)] = self.mysql.query("SHOW BINARY LOG STATUS")
        return BinlogPosition(file, offset, gtids)

    def create_topics(self, topics: Sequence[str]) -> None:
        admin = AdminClient({"bootstrap.servers": self.kafka.bootstrap, "log_level": 3})
        for created in admin.create_topics(
            [NewTopic(name, 1, config=tuning.TOPIC) for name in topics]
        ).values():
            created.result()

    def connection_options(self, database: str) -> list[str]:
        # Debezium connects without TLS too.
        return ["--db", self.mysql.url(database), "--db-tls", "disabled", "--brokers", self.kafka.bootstrap]

    def worker(self, *pids: int, check: Callable[[], object] = lambda: None) -> Worker:
        return Worker(pids, self._servers, check)

    @contextmanager
    def relay(self, *arguments: str) -> Iterator[Worker]:
        process = Process(self.directory, "relay")
        process.spawn([self.program, *arguments])

        def check() -> None:
            if not process.running:
                raise ServerError(f"relay {arguments[0]} exited:\n{process.output()[-3000:]}")

        try:
            yield self.worker(process.pid, check=check)
        finally:
            process.stop()

    def debezium(self, exactly_once: bool = True) -> Debezium:
        """The one worker. The guarantee is a setting of the worker's, so changing it starts another."""
        if self._debezium and self._debezium.exactly_once != exactly_once:
            self._debezium.kill()
            self._debezium = None
        if not self._debezium:
            name = f"{self._run}-connect-{next(self._serial)}"
            self._debezium = Debezium(
                self.directory / name, self.kafka, name, exactly_once=exactly_once, jvm=tuning.CONNECT_JVM
            )
            self._debezium.start()
            self._warm.clear()
        return self._debezium

    def needs_warming(self, path: str) -> bool:
        """True the first time that the worker's JVM meets this path."""
        cold = path not in self._warm
        self._warm.add(path)
        return cold

    @contextmanager
    def connector(
        self, name: str, config: Config, start_at: BinlogPosition | None = None
    ) -> Iterator[Worker]:
        debezium = self._debezium or self.debezium()
        offset: Mapping[str, object] | None = None
        if start_at:
            config = config | {"snapshot.mode": "recovery"}
            offset = {"file": start_at.file, "pos": start_at.offset, "gtids": start_at.gtids}
        debezium.add_stopped(name, config, offset)
        worker = self.worker(debezium.pid, check=lambda: debezium.task_states(name))
        debezium.resume(name)
        try:
            yield worker
        finally:
            debezium.stop_connector(name)
            debezium.remove(name)

    def alternate(self, *sides: Callable[[], Data], at_least: int = 1) -> list[list[Data]]:
        """Take turns, so that a machine that drifts treats the sides alike."""
        rounds = [[side() for side in sides] for _ in range(max(self.repeats, at_least))]
        return [list(samples) for samples in zip(*rounds, strict=True)]

    def contest(self, figure: Figure, ours: Callable[[], Sample], theirs: Callable[[], Sample]) -> Figure:
        """The figure with both sides' samples."""
        if earlier := self.earlier:
            figure = replace(figure, peer=earlier.commit, least_lead=LEAST_LEAD_OVER_EARLIER)
            theirs = self.using(earlier.program)(ours)
        their_samples, our_samples = self.alternate(theirs, ours)
        return replace(figure, ours=our_samples, theirs=their_samples)

    @contextmanager
    def using(self, program: Path) -> Iterator[None]:
        """Makes `relay` run this program."""
        self.program = program
        try:
            yield
        finally:
            self.program = RELAY

    def _clean(self, name: str) -> None:
        clean_kafka(self.kafka, name)
        clean_mysql(self.mysql, name)


Scenario = Callable[[Arena], list[Figure]]
