"""How long each short command takes, start-up included, beside a relay and a sink with little to do."""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import orjson

from scripts.bench import events, loading, shapes
from scripts.bench.arena import Arena
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure, Sample, require
from scripts.bench.tools import PEER, Command, kafka_tool, relay_command, timed
from scripts.servers.process import DIRECT, HOST, RELAY, free_port

REPEATS = 3
ROWS = 100


def _milliseconds(arena: Arena, command: Command, expected: str = "") -> Sample:
    printed = arena.directory / "printed.txt"
    sample = timed(arena, command, stdout=printed)
    require(expected in printed.read_text(), f"The output lacks {expected!r}.")
    return replace(sample, value=sample.value * 1000)


def _first_page(arena: Arena) -> Sample:
    address = f"{HOST}:{free_port()}"

    def is_served() -> bool:
        with suppress(OSError), DIRECT.open(f"http://{address}/", timeout=10) as page:
            return b"</html>" in page.read()
        return False

    started = time.monotonic()
    with arena.relay("ui", "--listen", address, "--brokers", arena.kafka.bootstrap) as worker:
        return worker.sample(1000 * (worker.wait(is_served, 0.005, patience=60).at - started))


def _is_leading(arena: Arena, name: str) -> bool:
    status = subprocess.run(relay_command(arena, "status", name, "--json"), capture_output=True)
    return status.returncode == 0 and bool(orjson.loads(status.stdout)["relays"][0]["working"])


def scenario(arena: Arena) -> list[Figure]:
    def repeated(title: str, run: Callable[[], Sample], most: float | None = None) -> Figure:
        return Figure(title, "ms", 0, arena.alternate(run, at_least=REPEATS)[0], most=most)

    def command(title: str, *options: str, expected: str = "", most: float | None = None) -> Figure:
        line: Command = [RELAY, *title.split(), *options]
        return repeated(f"`relay {title}`", lambda: _milliseconds(arena, line, expected), most)

    with arena.scratch() as name:
        source = Tables(arena, f"{name}s", shapes.NARROW, ROWS)
        [topic] = source.topics(name)
        capture = source.insert_in_bulk().relay_arguments(name, snapshot=True)[1:]
        app, mirror = events.create_tables(arena, f"{name}a"), f"{name}m"
        loading.run(arena, app, [*events.Events().inserts(ROWS), f"CREATE DATABASE {mirror}"])
        outbox = events.relay_arguments(arena, app, app)[1:]
        sink = [*arena.connection_options(mirror), "--topic", topic, "--group", mirror]
        for first_run in (["outbox", *outbox], ["cdc", *capture], ["sink", *sink]):
            timed(arena, [RELAY, *first_run, "--drain"])

        brokers = ("--brokers", arena.kafka.bootstrap)
        theirs, ours = arena.alternate(
            lambda: _milliseconds(arena, kafka_tool(arena, "TopicCommand", "--list"), topic),
            lambda: _milliseconds(arena, relay_command(arena, "topics", "list"), topic),
            at_least=REPEATS,
        )
        figures = [
            command("--help", most=150),
            Figure("`relay topics list`", "ms", 0, ours, PEER, theirs, least_lead=4),
            command("topics describe", topic, *brokers, expected=topic),
            command("groups list", *brokers),
            command("migrate", "--db", arena.mysql.url(app)),
            command("doctor outbox", *outbox),
            command("doctor cdc", *capture),
            command("doctor sink", *sink),
            command("outbox --drain", *outbox),
            command("cdc --drain", *capture),
            command("sink --drain", *sink),
            command("republish", *outbox[:-2], "--from-id", "1"),
            command("position show", "--name", name, *brokers),
            command("dead-letters list", "--db", arena.mysql.url(mirror)),
            command("resnapshot", "--name", name, "--table", f"{source.database}.t0", *brokers),
            repeated("`relay ui`, to its first page", lambda: _first_page(arena)),
        ]
        with arena.relay("outbox", *outbox) as worker:
            worker.wait(lambda: _is_leading(arena, app), patience=60)
            return [*figures, command("status", app, *brokers, expected=app)]
