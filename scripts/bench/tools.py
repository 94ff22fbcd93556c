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

from scripts.bench import tuning
from scripts.bench.arena import Arena
from scripts.bench.figures import Figure, Sample, WrongOutput, require
from scripts.bench.topics import Output
from scripts.servers.kafka import java
from scripts.servers.process import environment

Command = Sequence[str | Path]
PEER = "Kafka's tools"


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
        worker = arena.worker(*(process.pid for process in processes))
        first = worker.reading()._replace(at=started)

        def exited() -> bool:
            codes = [process.poll() for process in processes]
            if any(codes):
                said = errors.read_text() or stdout.read_text()
                raise WrongOutput(f"A command exited with {codes}: {said[-2000:]}")
            return None not in codes

        return worker.between(first, worker.wait(exited, 0.005))


def relay_command(arena: Arena, *arguments: str) -> Command:
    return [arena.program, *arguments, "--brokers", arena.kafka.bootstrap]


def kafka_tool(arena: Arena, name: str, *arguments: str) -> Command:
    server = ("--bootstrap-server", arena.kafka.bootstrap)
    return java(f"org.apache.kafka.tools.{name}", *server, *arguments, jvm=tuning.TOOL_JVM)


def _console_consumer(arena: Arena, topic: str) -> Command:
    return kafka_tool(
        arena,
        "consumer.ConsoleConsumer",
        *("--topic", topic, "--partition", "0", "--offset", "earliest", "--max-messages", str(arena.rows)),
        *("--formatter-property", "print.key=true", "--isolation-level", "read_committed"),
    )


def _console_producer(arena: Arena, topic: str) -> Command:
    settings = [f"--command-property={setting}" for setting in tuning.CONSOLE_PRODUCER]
    return kafka_tool(
        arena, "ConsoleProducer", "--topic", topic, "--reader-property", "parse.key=true", *settings
    )


def _our_producer(arena: Arena, topic: str) -> Command:
    return relay_command(arena, "produce", topic, "--key-separator", "\t")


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
    figure = Figure("`relay replay`", "records/s", arena.rows, [], PEER, least_lead=2, most_mb=150)
    return [
        arena.contest(
            figure,
            lambda: _fill(arena, lambda to: [relay_command(arena, "replay", "--from", source, "--to", to)]),
            lambda: _fill(arena, lambda to: [_console_consumer(arena, source), _console_producer(arena, to)]),
        )
    ]


def produce(arena: Arena) -> list[Figure]:
    figure = Figure("`relay produce`", "records/s", arena.rows, [], PEER, least_lead=1)
    return [
        arena.contest(
            figure,
            lambda: _fill(arena, lambda to: [_our_producer(arena, to)]),
            lambda: _fill(arena, lambda to: [_console_producer(arena, to)]),
        )
    ]


def consume(arena: Arena) -> list[Figure]:
    lines = _lines(arena)
    printed = arena.directory / "printed.txt"

    def run(command: Command) -> Sample:
        sample = timed(arena, command, stdout=printed)
        require(filecmp.cmp(printed, lines.file, shallow=False), "What was printed differs from the input.")
        return _rate(arena, sample)

    figure = Figure("`relay consume`", "records/s", arena.rows, [], PEER, least_lead=1)
    return [
        arena.contest(
            figure,
            lambda: run(relay_command(arena, "consume", lines.topic, "--drain", "--keys")),
            lambda: run(_console_consumer(arena, lines.topic)),
        )
    ]
