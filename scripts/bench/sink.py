"""Applying changes to a mirror, beside Debezium's JDBC sink; and verifying one."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from scripts.bench import cdc, loading, shapes, tuning
from scripts.bench.arena import Arena
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure, Sample, WrongOutput, require
from scripts.bench.race import FIRST_WARM_UP_SECONDS, LATER_WARM_UP_SECONDS
from scripts.bench.tools import timed
from scripts.bench.topics import Output, consumer
from scripts.bench.workers import STALL_SECONDS, Worker
from scripts.servers.debezium import Config

SHAPE = shapes.NARROW
COLUMNS = [column.name for column in SHAPE.columns]
READY_MADE_ROWS = 5000

Sink = Callable[[str], AbstractContextManager[Worker]]


def checksum(database: str) -> str:
    return f"SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', {', '.join(COLUMNS)}))) FROM {database}.t0"


def _copy(arena: Arena, source: str, target: str, rows: int) -> None:
    """A table like the source's, with its first `rows` rows as they were before any change."""
    loading.create_database(arena, target)
    inserts = (
        f"INSERT INTO t0 SELECT {SHAPE.values} FROM {loading.numbers(*ids)}" for ids in loading.ranges(rows)
    )
    loading.run_in_parallel(arena, target, [f"CREATE TABLE t0 LIKE {source}.t0", *inserts], binlog=False)
    loading.run(arena, target, ["DROP TABLE steps"])


class Mirroring:
    """Each side reads a topic that its own source wrote, into a table that exists already."""

    def __init__(self, tables: Tables, *, mixed: bool) -> None:
        self.arena = tables.arena
        self.tables = tables
        self._mixed = mixed
        self._expected = self.arena.mysql.query(checksum(tables.database))

    @contextmanager
    def ours(self) -> Iterator[Sink]:
        """An earlier commit's sink gets a topic from its own relay, since it may refuse today's formats."""
        arena, topics = self.arena, {}
        with ExitStack() as exits:
            for program in (arena.program, *([arena.earlier.program] if arena.earlier else [])):
                with arena.using(program):
                    topics[program] = exits.enter_context(
                        self._published(lambda name: arena.relay(*self.tables.relay_arguments(name)))
                    )
            yield lambda target: arena.relay(
                "sink", *arena.connection_options(target), "--topic", topics[arena.program], "--group", target
            )

    @contextmanager
    def theirs(self) -> Iterator[Sink]:
        settings = tuning.SINK | self._schemas() | (tuning.FOR_MIXED_CHANGES if self._mixed else {})
        with self._published(self._their_source) as topic:
            debezium = self.arena.debezium()
            yield lambda target: self.arena.connector(
                target, debezium.jdbc_sink(self.arena.mysql, target, topic) | settings
            )

    def run(self, sink: Sink, warm_up_seconds: float = 0) -> Sample:
        """Changes a second, from the first one visible in the mirror to the last."""
        count = self.tables.count
        with self.arena.scratch() as target:
            _copy(self.arena, self.tables.database, target, count if self._mixed else 0)
            with self.arena.mysql.connect(target) as connection, sink(target) as worker:

                def has(condition: str) -> bool:
                    return bool(connection.query(f"SELECT 1 FROM t0 WHERE {condition}"))

                def finished() -> bool:
                    # The last change inserts the last row, or deletes it.
                    return has(f"id = {count}") != self._mixed

                first = worker.wait(
                    lambda: has(f"id = 1 AND revision = {self._mixed:d}"), patience=STALL_SECONDS
                )
                if warm_up_seconds:
                    worker.wait(lambda: finished() or time.monotonic() > first.at + warm_up_seconds)
                    return Sample(0)
                sample = worker.between(first, worker.wait(finished), count)
            found = self.arena.mysql.query(checksum(target))
            require(
                found == self._expected, f"The mirror's rows and checksum are {found}, not {self._expected}."
            )
            return sample

    def _their_source(self, name: str, extra: Config | None = None) -> AbstractContextManager[Worker]:
        config = self.tables.connector(name) | tuning.FOR_RATE | (extra or {})
        return self.arena.connector(name, config, self.tables.start)

    @contextmanager
    def _published(self, source: Callable[[str], AbstractContextManager[Worker]]) -> Iterator[str]:
        with self.arena.scratch() as name, closing(Output(self.arena, self.tables.topics(name))) as output:
            [(left,)] = self.arena.mysql.query(f"SELECT COUNT(*) FROM {self.tables.database}.t0")
            tombstones = self.tables.count - left
            with source(name) as worker:
                output.rate(worker, self.tables.count + tombstones)
            yield output.topics[0]

    def _schemas(self) -> Config:
        """The JDBC sink needs schemas. It is far quicker when it is given them once, not in each record."""
        with self.arena.scratch() as name, closing(consumer(self.arena, "read_uncommitted")) as reader:
            [topic] = self.tables.topics(name)
            self.arena.create_topics([topic])
            reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
            with self._their_source(
                name, {**self.arena.debezium().with_schemas(), "max.batch.size": 10, "max.queue.size": 20}
            ):
                record = reader.poll(180)
        if record is None or record.error():
            raise WrongOutput("Debezium wrote no record to take the schemas from.")
        return {
            f"{part}.converter.schema.content": json.dumps(orjson.loads(data or b"")["schema"])
            for part, data in (("key", record.key()), ("value", record.value()))
        }


def _ready_made(tables: Tables) -> Sample:
    """What MySQL takes on one connection when the upserts need no making."""
    arena = tables.arena
    row = f"CONCAT('(', CONCAT_WS(',', {', '.join(f'QUOTE({name})' for name in COLUMNS)}), ')')"
    updates = ", ".join(f"{name} = VALUES({name})" for name in COLUMNS[1:])
    statements = []
    with arena.mysql.connect(tables.database) as connection, connection.cursor() as cursor:
        cursor.execute("SET group_concat_max_len = 1 << 30")
        for ids in loading.ranges(tables.count, READY_MADE_ROWS):
            cursor.execute(f"SELECT GROUP_CONCAT({row}) FROM t0 WHERE id BETWEEN %s AND %s", ids)
            statements.append(
                f"INSERT INTO t0 VALUES {cursor.fetchall()[0][0]} ON DUPLICATE KEY UPDATE {updates}"
            )
    with arena.scratch() as target:
        _copy(arena, tables.database, target, 0)
        mysql_alone = arena.worker()
        first = mysql_alone.reading()
        loading.run(arena, target, statements)
        return mysql_alone.between(first, mysql_alone.reading(), tables.count)


def _race(tables: Tables, title: str, *, mixed: bool) -> Figure:
    arena = tables.arena
    race = Mirroring(tables, mixed=mixed)
    figure = Figure(title, "records/s", tables.count, [], "Debezium", least_lead=4, most_mb=200)
    with race.ours() as our_sink, nullcontext(our_sink) if arena.earlier else race.theirs() as their_sink:
        race.run(their_sink, FIRST_WARM_UP_SECONDS if arena.needs_warming("sink") else LATER_WARM_UP_SECONDS)
        return arena.contest(figure, lambda: race.run(our_sink), lambda: race.run(their_sink))


def inserts(arena: Arena) -> list[Figure]:
    tables = cdc.inserted(arena, SHAPE, arena.rows)
    figure = _race(tables, "Sink, inserts", mixed=False)
    [ceiling] = arena.alternate(lambda: _ready_made(tables))
    title = "The same, beside MySQL's own limit"
    return [
        figure,
        Figure(title, "records/s", arena.rows, figure.ours, "Ready-made SQL", ceiling, least_lead=0.7),
    ]


def indexed(arena: Arena) -> list[Figure]:
    tables = cdc.inserted(arena, shapes.INDEXED, arena.rows)
    return [_race(tables, "Sink, inserts, three secondary indexes", mixed=False)]


def mixed(arena: Arena) -> list[Figure]:
    tables = cdc.inserted(arena, SHAPE, arena.rows)
    try:
        tables.update(deleting=True)
        return [_race(tables, "Sink, 75% updates and 25% deletes", mixed=True)]
    finally:
        arena.forget()


def verify(arena: Arena) -> list[Figure]:
    source = cdc.inserted(arena, SHAPE, arena.rows).database
    with arena.scratch() as target:
        _copy(arena, source, target, arena.rows)

        def scan() -> Sample:
            started = time.monotonic()
            require(
                arena.mysql.query(checksum(source)) == arena.mysql.query(checksum(target)), "They differ."
            )
            return Sample(time.monotonic() - started)

        urls = ("--source", arena.mysql.url(source), "--target", arena.mysql.url(target))
        scan()
        figure = Figure("`relay verify`", "s", arena.rows, [], "Checksum scan", least_lead=0.5, most_mb=200)
        return [
            arena.contest(
                figure, lambda: timed(arena, [arena.program, "verify", *urls, "--table", "t0"]), scan
            )
        ]
