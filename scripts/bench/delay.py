"""The time from a commit in MySQL to a read_committed consumer: under steady load, and after idling."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from statistics import median, quantiles

from confluent_kafka import OFFSET_BEGINNING, Message, TopicPartition

from scripts.bench import events, floor, shapes, tuning
from scripts.bench.arena import Arena
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure, Sample, WrongOutput, require
from scripts.bench.topics import consumer
from scripts.bench.workers import Worker
from scripts.servers.mysql import MySQL

RATE = 1000
WARM_UP_SHARE = 0.25
IDLE_SECONDS = 10
# Not a multiple of any polling interval.
PAUSE_SECONDS = 1.013
PAUSED_EVENTS = 10
_EVENT = events.Events().columns()
_OUR_INSERT = f"INSERT INTO outbox ({events.OUR_COLUMNS}) SELECT {_EVENT}"


def _write(mysql: MySQL, database: str, insert: str, numbers: Sequence[int], pause: float) -> list[float]:
    """Commit a row for each number, on schedule. Returns when each commit was acknowledged."""
    committed = []
    with mysql.connect(database) as connection:
        start = time.monotonic()
        for index, number in enumerate(numbers):
            time.sleep(max(0, start + index * pause - time.monotonic()))
            connection.query(f"{insert} FROM (SELECT {number} AS n) AS one")
            committed.append(time.monotonic())
    return committed


# Takes the numbers to write and the pause between them. Returns the time from which each one's delay counts.
Write = Callable[[Sequence[int], float], list[float]]


class Probe:
    """Writes from a process of its own, so that the reader's clock never waits for the writer."""

    def __init__(self, arena: Arena, write: Write, topic: str) -> None:
        arena.create_topics([topic])
        self._write = write
        self._writer = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._reader = consumer(arena)
        self._reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        self._written = 0

    def close(self) -> None:
        self._writer.shutdown()
        self._reader.close()

    def delays_ms(self, count: int, pause: float = 0) -> list[float]:
        numbers = range(self._written + 1, self._written + count + 1)
        self._written += count
        commits = self._writer.submit(self._write, numbers, pause)
        arrivals: list[tuple[float, Message]] = []
        while len(arrivals) < count:
            record = self._reader.poll(60)
            if record is None or record.error():
                commits.result()
                raise WrongOutput(f"{len(arrivals)} of {count} records arrived: {record and record.error()}")
            arrivals.append((time.monotonic(), record))
        # Both kinds of key hold the number, and no other digit.
        keys = [int((record.key() or b"").strip(b'{"id:}')) for _, record in arrivals]
        require(keys == list(numbers), "Records were lost, doubled or out of order.")
        committed = commits.result()
        require(
            committed[-1] - committed[0] < count * pause * 1.1 + 1,
            "The writer could not keep its rate. The machine is too busy.",
        )
        return [(arrived - commit) * 1000 for (arrived, _), commit in zip(arrivals, committed, strict=True)]


Side = Callable[[Arena, str], tuple[Probe, AbstractContextManager[Worker]]]


def _inserting(arena: Arena, database: str, insert: str, topic: str) -> Probe:
    return Probe(arena, partial(_write, arena.mysql, database, insert), topic)


def _bare_transactions(arena: Arena, name: str) -> tuple[Probe, AbstractContextManager[Worker]]:
    positions = f"{name}.positions"
    arena.create_topics([positions])
    probe = Probe(arena, partial(floor.write, arena.kafka.bootstrap, name, positions), name)
    return probe, nullcontext(arena.worker())


def _our_outbox(arena: Arena, name: str) -> tuple[Probe, AbstractContextManager[Worker]]:
    events.create_tables(arena, name)
    relay = arena.relay(*events.relay_arguments(arena, name, name))
    return _inserting(arena, name, _OUR_INSERT, events.topic(name)), relay


def _their_outbox(arena: Arena, name: str) -> tuple[Probe, AbstractContextManager[Worker]]:
    events.create_tables(arena, name)
    connector = arena.connector(name, events.router(arena, name, name) | tuning.FOR_DELAY, arena.binlog_end())
    return _inserting(arena, name, f"INSERT INTO routed SELECT {_EVENT}", events.topic(name)), connector


def _captured(arena: Arena, name: str) -> tuple[Probe, Tables]:
    tables = Tables(arena, name, shapes.NARROW, 0)
    return _inserting(
        arena, name, f"INSERT INTO t0 SELECT {tables.shape.values}", tables.topics(name)[0]
    ), tables


def _our_cdc(arena: Arena, name: str) -> tuple[Probe, AbstractContextManager[Worker]]:
    probe, tables = _captured(arena, name)
    return probe, arena.relay(*tables.relay_arguments(name))


def _their_cdc(arena: Arena, name: str) -> tuple[Probe, AbstractContextManager[Worker]]:
    probe, tables = _captured(arena, name)
    return probe, arena.connector(name, tables.connector(name) | tuning.FOR_DELAY, tables.start)


def _count(arena: Arena) -> int:
    return min(20 * RATE, max(RATE, arena.rows // 50))


def _measure(arena: Arena, side: Side) -> dict[str, Sample]:
    with arena.scratch() as name:
        probe, running = side(arena, name)
        with closing(probe), running as worker:
            probe.delays_ms(1)
            probe.delays_ms(int(_count(arena) * WARM_UP_SHARE), 1 / RATE)
            delays = probe.delays_ms(_count(arena), 1 / RATE)
            return {
                "median": worker.sample(median(delays)),
                "p99": worker.sample(quantiles(delays, n=100)[98]),
            }


def _under_load(arena: Arena, ours: Side, theirs: Side) -> list[Figure]:
    arena.debezium()
    if arena.needs_warming("delay"):
        _measure(arena, theirs)
    their_runs, our_runs = arena.alternate(lambda: _measure(arena, theirs), lambda: _measure(arena, ours))
    return [
        Figure(
            f"Delay at {RATE:,}/s, {label}",
            "ms",
            _count(arena),
            [run[label] for run in our_runs],
            "Debezium",
            [run[label] for run in their_runs],
            least_lead=least_lead,
        )
        for label, least_lead in (("median", 0.5), ("p99", 2))
    ]


def outbox(arena: Arena) -> list[Figure]:
    return _under_load(arena, _our_outbox, _their_outbox)


def cdc(arena: Arena) -> list[Figure]:
    return _under_load(arena, _our_cdc, _their_cdc)


def kafka_alone(arena: Arena) -> list[Figure]:
    [runs] = arena.alternate(lambda: _measure(arena, _bare_transactions))
    title = "Delay of bare Kafka transactions, with no relay or MySQL"
    return [
        Figure(f"{title}, {label}", "ms", _count(arena), [run[label] for run in runs]) for label in runs[0]
    ]


def idle(arena: Arena, retained: int = 0) -> list[Figure]:
    with arena.scratch() as name:
        events.create_tables(arena, name)
        arguments = events.relay_arguments(arena, name, name)
        with closing(_inserting(arena, name, _OUR_INSERT, events.topic(name))) as probe:
            if retained:
                # Rows put in below the cursor count as published, which saves publishing them all.
                arena.mysql.query(f"ALTER TABLE {name}.outbox AUTO_INCREMENT = {retained + 1}")
                with arena.relay(*arguments):
                    probe.delays_ms(1)
                    probe.delays_ms(3, PAUSE_SECONDS)
                events.fill(arena, name, events.Events(size=20), retained)
            with arena.relay(*arguments) as worker:
                probe.delays_ms(1)
                before = worker.cpu_seconds
                time.sleep(IDLE_SECONDS)
                share = worker.sample(100 * (worker.cpu_seconds - before) / IDLE_SECONDS)
                slowest = worker.sample(max(probe.delays_ms(PAUSED_EVENTS, PAUSE_SECONDS)))
    label = "Idle with retained rows" if retained else "Idle"
    return [
        Figure(f"{label}, CPU", "% of a core", retained, [share], most=2),
        Figure(f"{label}, slowest of {PAUSED_EVENTS} next events", "ms", retained, [slowest], most=50),
    ]
