"""Our Kafka commands beside Kafka's own tools. These are timed whole, start-up included."""

import filecmp
import hashlib
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from os import devnull
from pathlib import Path

from scripts.bench import events, tuning
from scripts.bench.arena import Arena
from scripts.bench.figures import Figure, Sample, require
from scripts.bench.topics import Output
from scripts.bench.workers import Worker
from scripts.servers.kafka import java
from scripts.servers.process import RELAY, environment

Command = Sequence[str | Path]
PEER = "Kafka's tools"
SHORT_REPEATS = 5


def timed(
    arena: Arena, *pipeline: Command, stdin: Path = Path(devnull), stdout: Path = Path(devnull)
) -> Sample:
    """Seconds until every command has exited, and their memory and CPU time together."""
    errors = arena.directory / "errors.log"
    processes: list[subprocess.Popen[bytes]] = []
    with (
        stdin.open("rb") as source,
        stdout.open("wb") as sink,
        errors.open("wb") as log,
        ExitStack() as exits,
    ):
        started = time.monotonic()
        for command in pipeline:
            process = subprocess.Popen(
                command,
                stdin=processes[-1].stdout if processes else source,
                stdout=sink if command is pipeline[-1] else subprocess.PIPE,
                stderr=log,
                env=environment(),
            )
            processes.append(exits.enter_context(process))
            exits.callback(process.kill)
        workers = [Worker(process.pid, lambda: None) for process in processes]

        def exited() -> bool:
            for worker in workers:
                worker.observe()
            codes = [process.poll() for process in processes]
            require(
                not any(codes), f"A command exited with {codes}: {any(codes) and errors.read_text()[-2000:]}"
            )
            return None not in codes

        seconds = workers[0].wait(exited, 0.005) - started
    used = [worker.sample(seconds) for worker in workers]
    return Sample(seconds, sum(one.peak_mb or 0 for one in used), sum(one.cpu_seconds or 0 for one in used))


def _relay(arena: Arena, *arguments: str) -> Command:
    return [RELAY, *arguments, "--brokers", arena.kafka.bootstrap]


def _tool(arena: Arena, name: str, *arguments: str) -> Command:
    server = ("--bootstrap-server", arena.kafka.bootstrap)
    return java(f"org.apache.kafka.tools.{name}", *server, *arguments, jvm=tuning.TOOL_JVM)


def _console_consumer(arena: Arena, topic: str) -> Command:
    return _tool(
        arena,
        "consumer.ConsoleConsumer",
        *("--topic", topic, "--partition", "0", "--offset", "earliest", "--max-messages", str(arena.rows)),
        *("--formatter-property", "print.key=true", "--isolation-level", "read_committed"),
    )


def _console_producer(arena: Arena, topic: str) -> Command:
    settings = [f"--command-property={setting}" for setting in tuning.CONSOLE_PRODUCER]
    return _tool(arena, "ConsoleProducer", "--topic", topic, "--reader-property", "parse.key=true", *settings)


def _our_producer(arena: Arena, topic: str) -> Command:
    return _relay(arena, "produce", topic, "--key-separator", "\t")


@dataclass(frozen=True)
class Lines:
    """The same keyed 200-byte records, in a file and in a topic."""

    file: Path
    topic: str
    digest: bytes


def _lines(arena: Arena) -> Lines:
    def make(name: str) -> Lines:
        file = arena.directory / "lines.txt"
        with file.open("w") as lines:
            for number in range(arena.rows):
                text = f"{number:010} {hashlib.sha256(b'%d' % number).hexdigest()[:48]}"
                lines.write(f"order-{number % 100_000}\t{text}{' lorem ipsum dolor' * 8:.141}\n")
        arena.create_topics([name])
        timed(arena, _our_producer(arena, name), stdin=file)
        with file.open("rb") as written:
            return Lines(file, name, hashlib.file_digest(written, "sha1").digest())

    return arena.kept("lines", make)


def _rate(arena: Arena, sample: Sample) -> Sample:
    return replace(sample, value=arena.rows / sample.value)


def _fill(arena: Arena, pipeline: Callable[[str], Sequence[Command]]) -> Sample:
    """Time commands that put the lines into a new topic, and check that topic."""
    lines = _lines(arena)
    with arena.scratch() as name, closing(Output(arena, [name])) as output:
        sample = timed(arena, *pipeline(name), stdin=lines.file)
        digest = hashlib.sha1()
        for batch in output.batches():
            digest.update(b"".join(b"%b\t%b\n" % (one.key() or b"", one.value() or b"") for one in batch))
        require(digest.digest() == lines.digest, "The topic differs from the input.")
    return _rate(arena, sample)


def replay(arena: Arena) -> list[Figure]:
    source = _lines(arena).topic
    theirs, ours = arena.alternate(
        lambda: _fill(arena, lambda to: [_console_consumer(arena, source), _console_producer(arena, to)]),
        lambda: _fill(arena, lambda to: [_relay(arena, "replay", "--from", source, "--to", to)]),
    )
    return [Figure("`relay replay`", "records/s", arena.rows, ours, PEER, theirs, least_lead=2, most_mb=150)]


def produce(arena: Arena) -> list[Figure]:
    theirs, ours = arena.alternate(
        lambda: _fill(arena, lambda to: [_console_producer(arena, to)]),
        lambda: _fill(arena, lambda to: [_our_producer(arena, to)]),
    )
    return [Figure("`relay produce`", "records/s", arena.rows, ours, PEER, theirs, least_lead=1)]


def consume(arena: Arena) -> list[Figure]:
    lines = _lines(arena)
    printed = arena.directory / "printed.txt"

    def run(command: Command) -> Sample:
        sample = timed(arena, command, stdout=printed)
        require(filecmp.cmp(printed, lines.file, shallow=False), "What was printed differs from the input.")
        return _rate(arena, sample)

    theirs, ours = arena.alternate(
        lambda: run(_console_consumer(arena, lines.topic)),
        lambda: run(_relay(arena, "consume", lines.topic, "--drain", "--keys")),
    )
    return [Figure("`relay consume`", "records/s", arena.rows, ours, PEER, theirs, least_lead=1)]


def short_commands(arena: Arena) -> list[Figure]:
    printed = arena.directory / "printed.txt"

    def run(command: Command, expected: str = "") -> Sample:
        sample = timed(arena, command, stdout=printed)
        require(expected in printed.read_text(), f"The output lacks {expected!r}.")
        return replace(sample, value=sample.value * 1000)

    def alone(title: str, command: Command, most: float | None = None) -> Figure:
        [samples] = arena.alternate(lambda: run(command), at_least=SHORT_REPEATS)
        return Figure(f"`relay {title}`", "ms", 0, samples, most=most)

    with arena.scratch() as name:
        arena.create_topics([name])
        theirs, ours = arena.alternate(
            lambda: run(_tool(arena, "TopicCommand", "--list"), name),
            lambda: run(_relay(arena, "topics", "list"), name),
            at_least=SHORT_REPEATS,
        )
        database = ("--db", arena.mysql.url(events.create_tables(arena, name)))
        return [
            alone("--help", [RELAY, "--help"], most=150),
            Figure("`relay topics list`", "ms", 0, ours, PEER, theirs, least_lead=4),
            alone("topics describe", _relay(arena, "topics", "describe", name)),
            alone("groups list", _relay(arena, "groups", "list")),
            alone("migrate", [RELAY, "migrate", *database]),
            alone("outbox --drain", _relay(arena, "outbox", *database, "--name", name, "--drain")),
        ]
